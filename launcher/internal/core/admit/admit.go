// Package admit turns what the user asked for into a Plan. It is the only place
// where a grant is accepted, and it sees all of a sandbox's paths, files and
// secrets together.
//
// Check does all that needs no image, so that a mistake costs no build or pull.
// Draft.Admit then adds what the server's source supplies, and freezes the result.
package admit

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// Host is what admit is told of the machine. It looks at files itself, but
// never at the environment.
type Host struct {
	Caller   policy.User // the person behind this process
	Homes    []string    // where ~ leads, then the caller's own if that differs
	WorkDir  string      // where a secret's command runs
	StateDir string      // mcp-box's own, which no sandbox gets
	Places   []Place     // what must not be mounted, besides the usual places
	History  History
	// Moved says where a folder of the home, such as .config, is kept instead.
	Moved map[string]string

	// GitIdentity returns the name and email that git would commit with, given a repository's own files or "".
	GitIdentity func(gitFolder string) (name, email string)
	LookupEnv   func(name string) (value string, set bool)
	// Run runs a secret's command, and returns its output.
	Run func(ctx context.Context, command string) ([]byte, error)

	placesOnce, mountPointsOnce sync.Once
	places                      []Place
	mountPoints                 map[string]bool
}

// Request is what the user asked for. Its paths are absolute.
type Request struct {
	Server      string
	Spec, Flags policy.Grants
	Confined    Confinement
	ProjectDir  string // the folder that the client works in, if that is known
	Code        string // the real folder, or file, that a local server runs from
	URL         string // of a remote server
	StateHome   string // the HOME that --state gives this server
	// Inputs are the files that the host reads for this server besides those of its grants: a spec, an archive.
	Inputs []Input
	// Neighbours lists the inputs of the spec's other servers, which this one must not change either.
	Neighbours func() []Input
	// Hidden are real paths to keep from the sandbox, besides those that its grants name.
	Hidden []string
	// Tools holds the only definitions on offer, by name. It is nil without a lock.
	Tools map[string][]string
}

// Policy resolves the request under a program's labels, and looks at no file.
func (r Request) Policy(program Program) (p policy.Policy, notes []string, err error) {
	return policy.Resolve(r.policyRequest(program))
}

func (r Request) policyRequest(program Program) policy.Request {
	return policy.Request{
		Labels: program.Image.Labels, Bundled: program.Bundled, ServerLabels: program.ServerLabels,
		ProjectDir: r.ProjectDir, Code: r.Code, URL: r.URL, Spec: r.Spec, Flags: r.Flags,
	}
}

// A Draft is a request that has passed every check that needs no image.
type Draft struct {
	host    *Host
	request Request
	policy  policy.Policy // as it would be without labels
	notes   []string
	inputs  []Input
	planned []Exposure       // of its writable mounts, before anything is withheld
	trails  map[string]trail // by the given path, so that every check is of the same file
}

// Check refuses a request that no image could make acceptable. It changes nothing on disk.
func Check(h *Host, req Request) (*Draft, error) {
	d := &Draft{host: h, request: req, trails: map[string]trail{}}
	var err error
	if d.policy, _, err = req.Policy(Program{}); err != nil {
		return nil, err
	}
	if d.notes, err = CheckStandIns(d.policy); err != nil {
		return nil, err
	}
	d.inputs = slices.Concat(req.Inputs, h.Inputs(d.policy))
	if err := req.Confined.check(d.follow); err != nil {
		return nil, err
	}
	if err := d.checkMounts(&d.policy); err != nil {
		return nil, err
	}
	d.planned = h.exposures(d.policy.Mounts, nil)
	return d, d.checkLinks(d.policy.Mounts, d.planned)
}

func (d *Draft) follow(path string) (t trail, err error) {
	t, known := d.trails[path]
	if known {
		return t, nil
	}
	if t, err = follow(path); err == nil {
		d.trails[path] = t
	}
	return t, err
}

// checkLinks looks at the way to every mount and input, with all of them in view.
func (d *Draft) checkLinks(mounts []policy.Mount, planned []Exposure) error {
	for _, m := range mounts {
		if err := d.host.checkLinks(d.trails[m.Given], planned, m.Writable); err != nil {
			return fmt.Errorf("refusing to mount %s: %w", m.Given, err)
		}
	}
	for _, in := range d.inputs {
		t, err := d.follow(in.Path)
		if err != nil || isDescriptor(in.Path) {
			continue // whoever reads it says what is wrong
		}
		if err := d.host.checkLinks(t, planned, false); err != nil {
			return fmt.Errorf("refusing the %s %s: %w", in.Kind, in.Path, err)
		}
	}
	return nil
}

// Hidden returns the real paths that a plan would hide, and those of all secrets' files.
func (d *Draft) Hidden() (paths []string, err error) {
	covering, err := d.cover(d.policy, Image{})
	if err != nil {
		return nil, err
	}
	for _, c := range covering.covers {
		if c.hidden {
			paths = append(paths, c.path)
		}
	}
	for _, in := range d.inputs {
		if t, err := d.follow(in.Path); err == nil && in.holdsSecrets() && inode(t.real) != 0 {
			paths = append(paths, t.real)
		}
	}
	return paths, nil
}

// Admit makes the plan for running program on an engine. It changes nothing on
// disk. secrets may be empty if the server's own code is not going to run.
func (d *Draft) Admit(program Program, engine Traits, secrets []Value) (*Plan, error) {
	p, notes, err := d.request.Policy(program)
	if err != nil {
		return nil, err
	}
	if engine.Cluster {
		p.Mounts = append(p.Mounts, program.Trees...)
		if err := CheckForCluster(p); err != nil {
			return nil, err
		}
	}
	switch {
	case p.User.From != policy.Default, engine.Rootless: // where 0:0 is the engine's own user outside
	case engine.Cluster:
		p.User.Value = podUser
	default:
		p.User.Value = d.host.Caller
	}
	if err := d.checkMounts(&p); err != nil { // again, since the labels choose the workspace's mode
		return nil, err
	}
	git := d.addGitFolders(&p)
	if err := d.addOwnMounts(&p, program.Trees, engine); err != nil {
		return nil, err
	}
	covering, err := d.cover(p, program.Image)
	if err != nil {
		return nil, err
	}
	exposures := d.host.exposures(p.Mounts, covering.covers)
	if err := d.checkLinks(p.Mounts, exposures); err != nil {
		return nil, err
	}
	notes = slices.Concat(notes, d.notes, d.host.mountNotes(p.Mounts), covering.notes, git.notes)
	p.Mounts = slices.Concat(p.Mounts, covering.mounts, git.mounts)
	if err := checkVolumes(p, program.Image); err != nil {
		return nil, err
	}
	var ca []byte
	if p.CAFile.Value != "" {
		if ca, err = d.host.Certificates(p.CAFile.Value); err != nil {
			return nil, err
		}
	}
	given, withheld, err := withhold(p, secrets, program.Command)
	if err != nil {
		return nil, err
	}
	if project, granted := p.ProjectMount(); granted {
		program.Dir = project.Target
	}
	return &Plan{
		asked: d.request.policyRequest(program), files: git.files, bundled: program.Bundled,
		server: d.request.Server, caller: d.host.Caller, policy: p, tools: cloneTools(d.request.Tools),
		image: program.Image.clone(), command: slices.Clone(program.Command), dir: program.Dir,
		values: slices.Concat(program.Env, git.identity, given), withheld: withheld, ca: slices.Concat(program.CA, ca),
		stateHome: d.request.StateHome, notes: notes, covering: covering, exposures: exposures,
	}, nil
}
