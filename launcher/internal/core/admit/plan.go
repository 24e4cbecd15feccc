package admit

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// A Plan is everything that one sandbox is granted. Only Admit makes one, and
// nothing can change it: each method returns a copy.
type Plan struct {
	server    string
	caller    policy.User
	policy    policy.Policy
	image     Image
	command   []string
	dir       string
	stateHome string
	values    []Value
	withheld  []Value
	ca        []byte
	tools     map[string][]string

	asked     policy.Request
	bundled   bool
	files     map[string]string // the text of those that it mounts from the state folder, by path
	notes     []string
	covering  *covering
	exposures []Exposure
}

// WithHostsOf returns the plan with the hosts that it would have had if its spec had been this one,
// which the user has approved since. All else stays, as does an interface: those cannot change in a running sandbox.
func (p *Plan) WithHostsOf(spec policy.Grants) (*Plan, error) {
	next := *p
	next.asked.Spec = spec
	now, _, err := policy.Resolve(next.asked)
	if err != nil || now.Network.Value == policy.Bridge || p.policy.Network.Value == policy.Bridge {
		return p, err
	}
	next.policy.Network, next.policy.Hosts = now.Network, now.Hosts
	return &next, nil
}

// WorkspaceLinks are the workspace's paths on the host, where the guest puts links to it. Each needs
// an empty folder at its top, so only an image that is known to have nothing there gets them.
func (p *Plan) WorkspaceLinks() (paths []string) {
	m, granted := p.policy.Workspace()
	for _, path := range []string{m.Source, m.Given} {
		top, _, nested := strings.Cut(strings.TrimPrefix(path, "/"), "/")
		_, mounted := p.policy.MountAt(path)
		taken := imagesTop().MatchString(top) || policy.Within(path, policy.HomeDir)
		if granted && p.bundled && nested && !mounted && !taken {
			paths = append(paths, path)
		}
	}
	return paths
}

var imagesTop = lazily(`^(s?bin|etc|lib.*|hst.*|nix|opt|usr|run|proc|sys|dev|portable|workspace|.*[^\w-].*)$`)

// Server is the name that the user gave.
func (p *Plan) Server() string { return p.server }

// Policy is what the sandbox may do, with every mount that it gets.
func (p *Plan) Policy() policy.Policy { return p.policy.Clone() }

// Image is what the sandbox is made from.
func (p *Plan) Image() Image { return p.image.clone() }

// Command is what the guest runs.
func (p *Plan) Command() []string { return slices.Clone(p.command) }

// Dir is where the command starts. If it is empty, the image says.
func (p *Plan) Dir() string { return p.dir }

// StateName tells this server's state from that of others.
func (p *Plan) StateName() string { return path.Base(p.stateHome) }

// Values are the command's variables, secrets included. A later one overrides an earlier.
func (p *Plan) Values() []Value { return slices.Clone(p.values) }

// Withheld are the variables whose values the sandbox never gets. Only the gate and the mask do.
func (p *Plan) Withheld() []Value { return slices.Clone(p.withheld) }

// RealValues has every variable by name, withheld or not.
func (p *Plan) RealValues() map[string]string {
	values := map[string]string{}
	for _, v := range slices.Concat(p.values, p.withheld) {
		values[v.Name] = v.Text
	}
	return values
}

// CA holds the PEM certificates to trust beside the image's own.
func (p *Plan) CA() []byte { return slices.Clone(p.ca) }

// Tools holds the only definitions on offer, by name. It is nil without a lock.
func (p *Plan) Tools() map[string][]string { return cloneTools(p.tools) }

func cloneTools(tools map[string][]string) map[string][]string {
	tools = maps.Clone(tools)
	for name, definitions := range tools {
		tools[name] = slices.Clone(definitions)
	}
	return tools
}

// Notes tell the user what was asked for and not given, and what is not protected.
func (p *Plan) Notes() []string { return slices.Clone(p.notes) }

// Gaps name what should be protected or hidden and is not. They are among the Notes.
func (p *Plan) Gaps() []string { return slices.Clone(p.covering.gaps) }

// Unmatched are the --hide patterns that match nothing.
func (p *Plan) Unmatched() []string { return slices.Clone(p.covering.unmatched) }

// Pinned are the sandbox's folders that must not be renamed, since a cover lies below them.
func (p *Plan) Pinned() []string { return slices.Clone(p.covering.pinned) }

// Aliases are other spellings of protected and hidden paths, which may go round their covers.
func (p *Plan) Aliases() []string { return slices.Clone(p.covering.aliases) }

// Exposures are what the sandbox can write. They must be in the History before it starts.
func (p *Plan) Exposures() []Exposure {
	all := slices.Clone(p.exposures)
	for i := range all {
		all[i].Withheld = slices.Clone(all[i].Withheld)
	}
	return all
}

// Home is the image's own HOME, unless an empty folder there would hide its programs.
func (p *Plan) Home() string {
	home := strings.TrimSuffix(p.image.Getenv("HOME"), "/")
	usual := (home == "/root" || strings.HasPrefix(home, "/home/")) && !strings.Contains(home, "..")
	used := slices.Concat(p.image.Entrypoint, p.image.Cmd, []string{p.image.WorkingDir, p.image.Getenv("PATH")})
	_, mounted := p.policy.MountAt(home)
	if p.policy.State.Value || !usual || mounted || strings.Contains(strings.Join(used, "\n"), home) {
		return policy.HomeDir
	}
	return home
}
