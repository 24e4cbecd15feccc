// Package admit turns what the user asked for into a Plan. It is the only place
// where a grant is accepted, and it sees all of a sandbox's paths, files and
// secrets together.
//
// Check does all that needs no image, so that a mistake costs no build or pull.
// Draft.Admit then adds what the server's source supplies, and freezes the result.
package admit

import (
	"context"
	"slices"
	"sync"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// Host is what admit is told of the machine. It looks at files itself, but
// never at the environment.
type Host struct {
	Caller    policy.User // the person behind this process
	Homes     []string    // where ~ leads, then the caller's own if that differs
	Places    []Place     // what must not be mounted, besides the usual places
	LookupEnv func(name string) (value string, set bool)
	// Run runs a secret's command, and returns its output.
	Run func(ctx context.Context, command string) ([]byte, error)

	placesOnce sync.Once
	places     []Place
}

// Request is what the user asked for. Its paths are absolute.
type Request struct {
	Server      string
	Spec, Flags policy.Grants
	Confined    Confinement
	StateDir    string // the HOME that --state gives this server
	// Tools holds the only definitions on offer, by name. It is nil without a lock.
	Tools map[string][]string
}

// Policy resolves the request under an image's labels, and looks at no file.
func (r Request) Policy(labels map[string]string, bundled bool) (p policy.Policy, notes []string, err error) {
	return policy.Resolve(policy.Request{Labels: labels, Bundled: bundled, Spec: r.Spec, Flags: r.Flags})
}

// A Draft is a request that has passed every check that needs no image.
type Draft struct {
	host    *Host
	request Request
	policy  policy.Policy // as it would be without labels
}

// Check refuses a request that no image could make acceptable. It changes nothing on disk.
func Check(h *Host, req Request) (*Draft, error) {
	d := &Draft{host: h, request: req}
	var err error
	if d.policy, _, err = req.Policy(nil, false); err != nil {
		return nil, err
	}
	return d, d.checkMounts(&d.policy)
}

// Admit makes the plan for running program on an engine. It changes nothing on
// disk. secrets may be empty if the server's own code is not going to run.
func (d *Draft) Admit(program Program, engine Traits, secrets []Value) (*Plan, error) {
	p, notes, err := d.request.Policy(program.Image.Labels, program.Bundled)
	if err != nil {
		return nil, err
	}
	if err := d.checkMounts(&p); err != nil {
		return nil, err
	}
	if p.User.From == policy.Default && !engine.Rootless { // where 0:0 is the engine's own user outside
		p.User.Value = d.host.Caller
	}
	if err := d.addOwnMounts(&p, program.Trees); err != nil {
		return nil, err
	}
	for _, link := range protect(&p) {
		notes = append(notes, link+" is a link, so it cannot be made read-only; "+
			"the server can change what the host executes there")
	}
	if err := checkVolumes(p, program.Image); err != nil {
		return nil, err
	}
	ca, err := d.host.Certificates(p.CAFile.Value)
	if err != nil {
		return nil, err
	}
	return &Plan{
		server: d.request.Server, caller: d.host.Caller, policy: p, notes: notes, tools: cloneTools(d.request.Tools),
		image: program.Image.clone(), command: slices.Clone(program.Command),
		values: slices.Concat(program.Env, secrets), ca: slices.Concat(program.CA, ca),
	}, nil
}
