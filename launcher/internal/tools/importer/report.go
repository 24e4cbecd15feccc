package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/specedit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
)

// Report is a plan as it is shown. Its JSON form is public.
type Report struct {
	Client    string         `json:"client"`
	Path      string         `json:"path"`
	Spec      string         `json:"spec"`
	Written   bool           `json:"written"`
	Backup    string         `json:"backup,omitempty"`
	Servers   []ServerReport `json:"servers"`
	Skipped   []Skipped      `json:"skipped"`
	Sandboxed []string       `json:"already_sandboxed"`
	Notes     []string       `json:"notes"`
	Proposal  string         `json:"proposal,omitempty"` // a spec of just these servers
	Failed    int            `json:"failed"`             // how many of those skipped were converted, and did not start or were not accepted
}

// ServerReport says what one converted server gets.
type ServerReport struct {
	Entry       string   `json:"entry"`
	Name        string   `json:"name"`
	Server      string   `json:"server"`
	CanReach    []string `json:"can_reach"`
	CannotReach []string `json:"cannot_reach"`
	Secrets     []string `json:"secrets"`          // names
	Withheld    []string `json:"withheld_secrets"` // those of them that stay outside its sandbox
	Login       string   `json:"login,omitempty"`  // the command that it needs, with --write
	Hosts       []string `json:"suggested_hosts"`
	Notes       []string `json:"notes"`
	Missing     bool     `json:"missing_files"`
	Tools       *int     `json:"tools,omitempty"` // how many it listed, with --write

	summary string
}

// Report describes the plan, and what Apply made of it if it was called.
func (p *Plan) Report(r Result) Report {
	report := Report{
		Client: p.Client.Name, Path: p.Path, Spec: p.Spec, Written: r.Backup != "", Backup: r.Backup, Failed: r.Failed,
		Notes: []string{}, Servers: []ServerReport{}, Skipped: append([]Skipped{}, p.Skipped...), Sandboxed: append([]string{}, p.Sandboxed...),
	}
	var written []specedit.Entry
	for _, s := range p.Servers {
		report.Servers, written = append(report.Servers, s.report()), append(written, p.written(s))
	}
	if len(written) > 0 {
		report.Proposal = specedit.Text(written...)
	}
	if _, err := p.edit(); err != nil && !report.Written && len(written) > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("--write will stop: %v", err))
	}
	if p.misplaced != "" {
		report.Notes = append(report.Notes, fmt.Sprintf("the servers in %s are under %q, which is another client's key; "+
			"they stay there, and %s may not read them", p.Path, p.misplaced, p.Client.Title))
	}
	dirs, _ := p.Client.LocalProjects(p.Path)
	for _, dir := range slices.DeleteFunc(dirs, func(dir string) bool { return dir == p.Covered }) {
		report.Notes = append(report.Notes, fmt.Sprintf("the file also has servers for %s alone; import them from that folder, with --scope local", dir))
	}
	return report
}

func (s Server) policy() policy.Policy {
	parsed, _ := kinds.Parse(s.Server) // Convert has checked both
	p, _, _ := policy.Resolve(policy.Request{Spec: s.Grants, URL: parsed.Describe().URL})
	return p
}

func (s Server) report() ServerReport {
	r := ServerReport{
		Entry: s.Entry, Name: s.Name, Server: s.Server, CanReach: []string{}, Secrets: []string{}, Withheld: []string{}, Login: s.Login,
		Hosts: append([]string{}, s.Hosts...), Notes: append([]string{}, s.Notes...), Missing: s.Missing, Tools: s.tools,
	}
	p := s.policy()
	if p.Project.Value != "" {
		r.CanReach = append(r.CanReach, "the project, less its .env files"+
			map[string]string{"rw": " (read and write)", "ro": " (read-only)"}[p.Project.Value])
	}
	if strings.HasPrefix(s.Server, "script:") {
		r.CanReach = append(r.CanReach, "its script's project, less its .env files (read-only)")
	}
	for _, m := range p.Mounts {
		text := m.Source
		if m.Target != m.Source {
			text += " as " + m.Target
		}
		r.CanReach = append(r.CanReach, text+map[bool]string{true: " (read and write)", false: " (read-only)"}[m.Writable])
	}
	if p.State.Value {
		r.CanReach = append(r.CanReach, "a private home folder that lasts between runs")
	}
	var hosts []string
	for _, h := range p.Hosts {
		hosts = append(hosts, h.Grant)
	}
	reach := map[policy.Network]string{
		policy.Public: "the public web", policy.Bridge: "the whole network, unfiltered (bridge)",
	}[p.Network.Value]
	if reach != "" {
		hosts = append([]string{reach}, hosts...)
	}
	r.CanReach = append(r.CanReach, hosts...)
	r.CannotReach = map[policy.Network][]string{
		policy.None: {"the network"}, policy.HostsOnly: {"other hosts"}, policy.Public: {"your local network"},
	}[p.Reach()]
	r.summary = summarise(p, hosts)
	r.CannotReach = append(r.CannotReach, map[bool]string{true: "your files", false: "your other files"}[len(p.Mounts) == 0 && p.Project.Value == ""], "your other variables")
	for _, v := range p.Variables {
		if v.Secret {
			r.Secrets = append(r.Secrets, v.Name)
		}
		if v.Secret && p.Withholds(v.Name) {
			r.Withheld = append(r.Withheld, v.Name)
		}
		if v.Kind != policy.Literal && v.Kind != policy.FromFile {
			r.CanReach = append(r.CanReach, v.Name+", from the client's environment")
		}
	}
	for _, file := range p.EnvFiles {
		r.CanReach = append(r.CanReach, "the variables in "+file.Value)
	}
	return r
}

// summarise says in a few words what a server gets.
func summarise(p policy.Policy, hosts []string) string {
	var parts []string
	add := func(n int, one, many string) {
		if n == 1 {
			parts = append(parts, one)
		} else if n > 1 {
			parts = append(parts, fmt.Sprintf("%d %s", n, many))
		}
	}
	if len(hosts) == 2 {
		hosts = []string{hosts[0] + ", " + hosts[1]}
	}
	add(len(hosts), strings.Join(hosts, ""), "hosts")
	if p.Project.Value != "" {
		parts = append(parts, "the project ("+p.Project.Value+")")
	}
	add(len(p.Mounts), "1 mount", "mounts")
	add(len(p.EnvFiles), "1 file of variables", "files of variables")
	if p.State.Value {
		parts = append(parts, "a private home")
	}
	return cmp.Or(strings.Join(parts, ", "), "no host or folder")
}
