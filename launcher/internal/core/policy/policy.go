package policy

import (
	"slices"
	"time"
)

// Source says where a value came from.
type Source string

// Each of these overrides the ones before it.
const (
	Default Source = "default"
	Label   Source = "label"
	Profile Source = "profile"
	Spec    Source = "spec"
	Flag    Source = "flag"
)

// Setting is a value with its source.
type Setting[T any] struct {
	Value T      `json:"value"`
	From  Source `json:"from"`
}

func (s *Setting[T]) set(value T, from Source) { s.Value, s.From = value, from }

// Network is a sandbox's way out.
type Network string

// The networks. Only Bridge has an interface besides loopback.
const (
	None      Network = "none"
	Public    Network = "public"
	Bridge    Network = "bridge"
	HostsOnly Network = "hosts" // None with an allow-list; only Reach gives it
)

// Places inside every sandbox.
const (
	WorkspaceDir = "/workspace"
	HomeDir      = "/home/sandbox"
)

// Policy is everything that one sandbox may do. Its JSON form is public, in
// audit records and --json output, and never holds a variable's value.
type Policy struct {
	Profile        Setting[string]     `json:"profile"`
	User           Setting[User]       `json:"user"` // by default the caller, whom admit fills in
	Mounts         []Mount             `json:"mounts"`
	Project        Setting[string]     `json:"project"` // "rw", "ro" or empty
	Hide           []Setting[string]   `json:"hide"`
	UnsafeMount    Setting[bool]       `json:"unsafe_mount"`
	Protect        Setting[Protection] `json:"protect"`
	State          Setting[bool]       `json:"state"`
	Network        Setting[Network]    `json:"network"`
	Hosts          []Host              `json:"allow_hosts"`
	CAFile         Setting[string]     `json:"ca_file"`
	Variables      []Variable          `json:"variables"`
	StandIns       []StandIn           `json:"secrets_for"`
	Remote         Remote              `json:"-"` // empty unless the server is a url: one
	Headers        []Header            `json:"headers"`
	EnvFiles       []Setting[string]   `json:"env_files"`
	Tools          ToolRules           `json:"tools"`
	Memory         Setting[int64]      `json:"memory"`
	CPUs           Setting[float64]    `json:"cpus"`
	Pids           Setting[int64]      `json:"pids"`
	TmpSize        Setting[int64]      `json:"tmp_size"`
	TmpExec        Setting[bool]       `json:"tmp_exec"`
	Runtime        Setting[string]     `json:"runtime"`
	InstallScripts Setting[bool]       `json:"install_scripts"`
	// The server's source reads these three. They say what runs, and grant nothing.
	Base    Setting[string]   `json:"base"`
	With    []Setting[string] `json:"with"`
	Program Setting[string]   `json:"program"`
	// The session reads these two. They say when a sandbox runs, and grant nothing.
	Lazy Setting[bool]    `json:"lazy"`
	Idle Setting[float64] `json:"idle_seconds"`
	// The session reads this too.
	Undo Setting[bool] `json:"undo"`
}

// IdleTime is how long a sandbox stays without a request, or 0 if there is no limit.
func (p Policy) IdleTime() time.Duration { return time.Duration(p.Idle.Value * float64(time.Second)) }

// Strict returns the policy of an image with no labels and no grants.
func Strict() Policy {
	return Policy{
		Profile:        Setting[string]{"", Default},
		User:           Setting[User]{From: Default},
		Mounts:         []Mount{},
		Project:        Setting[string]{"", Default},
		Hide:           []Setting[string]{},
		UnsafeMount:    Setting[bool]{false, Default},
		Protect:        Setting[Protection]{ProtectAll, Default},
		State:          Setting[bool]{false, Default},
		Network:        Setting[Network]{None, Default},
		Hosts:          []Host{},
		CAFile:         Setting[string]{"", Default},
		Variables:      []Variable{},
		StandIns:       []StandIn{},
		Headers:        []Header{},
		EnvFiles:       []Setting[string]{},
		Tools:          ToolRules{},
		Memory:         Setting[int64]{512 * MiB, Default},
		CPUs:           Setting[float64]{2, Default},
		Pids:           Setting[int64]{256, Default},
		TmpSize:        Setting[int64]{64 * MiB, Default},
		TmpExec:        Setting[bool]{false, Default},
		Runtime:        Setting[string]{"", Default},
		InstallScripts: Setting[bool]{false, Default},
		Base:           Setting[string]{"", Default},
		With:           []Setting[string]{},
		Program:        Setting[string]{"", Default},
		Lazy:           Setting[bool]{false, Default},
		Idle:           Setting[float64]{0, Default},
		Undo:           Setting[bool]{false, Default},
	}
}

// Workspace returns the mount at /workspace, if one was granted.
func (p Policy) Workspace() (Mount, bool) {
	for _, m := range p.Mounts {
		if m.Target == WorkspaceDir {
			return m, true
		}
	}
	return Mount{}, false
}

// ProjectMount returns the mount of the client's project, if one was granted and there is a project.
func (p Policy) ProjectMount() (Mount, bool) {
	for _, m := range p.Mounts {
		if m.Role == RoleProject && m.From != Default {
			return m, true
		}
	}
	return Mount{}, false
}

// Reach is the network in one word: the mode, or HostsOnly.
func (p Policy) Reach() Network {
	if p.Network.Value == None && len(p.Hosts) > 0 {
		return HostsOnly
	}
	return p.Network.Value
}

// Clone returns a policy that shares no list with p.
func (p Policy) Clone() Policy {
	p.Mounts, p.Hosts, p.Tools = slices.Clone(p.Mounts), slices.Clone(p.Hosts), slices.Clone(p.Tools)
	p.Variables, p.EnvFiles, p.Hide = slices.Clone(p.Variables), slices.Clone(p.EnvFiles), slices.Clone(p.Hide)
	p.With, p.StandIns, p.Headers = slices.Clone(p.With), slices.Clone(p.StandIns), slices.Clone(p.Headers)
	p.Remote.ForLogin = slices.Clone(p.Remote.ForLogin)
	for i := range p.Hosts {
		p.Hosts[i].Ports = slices.Clone(p.Hosts[i].Ports)
	}
	return p
}
