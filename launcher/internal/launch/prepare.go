package launch

import (
	"cmp"
	"context"
	"slices"

	"github.com/lowcache/mcp-box/launcher/internal/config/catalog"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Prepared is a server that is ready to start. Close it when it has ended.
type Prepared struct {
	session.Config
	Resolved *source.Resolved
	Project  string   // the folder or file that a local server runs from
	Private  []string // from PrepareBare: what is hidden from it, and the files of its secrets

	connection *connection
}

// Close lets go of the server's trees.
func (p *Prepared) Close() {
	p.Resolved.Release()
	p.connection.sweep()
	p.connection.engine.Close()
}

// Prepare reads the secrets, fetches what is missing, and admits the plan.
func (t *Target) Prepare(ctx context.Context) (*Prepared, error) {
	secrets, err := t.ReadValues(ctx)
	if err != nil {
		return nil, err
	}
	return t.prepare(ctx, secrets)
}

// ReadValues returns the server's variables and secrets.
func (t *Target) ReadValues(ctx context.Context) ([]admit.Value, error) {
	if err := t.Spec.Approved(); err != nil { // before a secret's command runs
		return nil, err
	}
	return t.draft.ReadValues(ctx)
}

func (t *Target) prepare(ctx context.Context, secrets []admit.Value) (*Prepared, error) {
	p, err := t.resolve(ctx, source.Request{})
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(p.Resolved.NoCommand, t.admit(p, secrets)); err != nil {
		p.Close()
		return nil, err
	}
	t.advise(p, secrets)
	return p, nil
}

// PrepareProbe is Prepare for a sandbox that will run no command. It reads the secrets only if some are to be kept from it.
func (t *Target) PrepareProbe(ctx context.Context) (p *Prepared, err error) {
	var values []admit.Value
	if len(t.Policy.Needed()) > 0 {
		if values, err = t.ReadValues(ctx); err != nil {
			return nil, err
		}
	}
	if p, err = t.resolve(ctx, source.Request{}); err != nil {
		return nil, err
	}
	p.Resolved.Command = nil
	if err := t.admit(p, values); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Preview returns what a run would start. It reads no secret and installs nothing.
func (t *Target) Preview(ctx context.Context) (session.Config, error) {
	p, err := t.resolve(ctx, source.Request{DryRun: true})
	if err != nil {
		return session.Config{}, err
	}
	defer p.Close()
	err = cmp.Or(p.Resolved.NoCommand, t.admit(p, nil))
	return p.Config, err
}

// PrepareBare is Prepare for the server without its arguments and secrets, which is what an image of it holds.
func (t *Target) PrepareBare(ctx context.Context, afresh bool) (*Prepared, error) {
	t.Entry.Args, t.Entry.Exec = nil, false
	p, err := t.resolve(ctx, source.Request{Afresh: afresh, Fetching: true})
	if err != nil {
		return nil, err
	}
	if p.Private, err = t.draft.Hidden(); err == nil {
		p.Plan, err = t.draft.Admit(p.Resolved.Program, p.Backend.Traits(), nil)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Fetch gets all that a first start would wait for.
func (t *Target) Fetch(ctx context.Context, afresh bool) (source.Found, error) {
	p, err := t.resolve(ctx, source.Request{Afresh: afresh, Fetching: true})
	if err != nil {
		return source.Found{}, err
	}
	defer p.Close()
	_, notes, err := t.asked.Policy(p.Resolved.Program)
	warn(notes)
	if _, isCommand := t.words(); p.Resolved.NoCommand != nil && !isCommand && t.Source.Describe().Installed {
		ui.Warnf("%v", p.Resolved.NoCommand)
	}
	return source.Found{Image: p.Resolved.Image, Version: p.Resolved.Version}, err
}

// Find returns what the engine and the state folder already have of the server.
func (t *Target) Find(ctx context.Context, e source.Engine) (source.Found, error) {
	if err := t.findProject(); err != nil {
		return source.Found{}, err
	}
	return t.Source.Find(ctx, t.env(e), t.complete(source.Request{}))
}

// complete adds to a request what is the same for every use of the server.
func (t *Target) complete(r source.Request) source.Request {
	r.Pin, r.Relocking, r.Policy, r.Base, r.Project = t.Pin, t.relocking, t.Policy, t.Base, t.asked.Code
	r.Args, _ = t.words()
	r.LoginCommand = t.LoginCommand()
	r.Hidden = func() ([]string, error) {
		draft, err := admit.Check(t.Machine, t.asked)
		if err != nil {
			return nil, err
		}
		return draft.Hidden()
	}
	return r
}

// resolve returns all of a Prepared but its plan.
func (t *Target) resolve(ctx context.Context, r source.Request) (*Prepared, error) {
	if err := t.Spec.Approved(); err != nil {
		return nil, err
	}
	if err := cmp.Or(t.checkForCluster(), t.findProject()); err != nil {
		return nil, err
	}
	c, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	resolved, err := t.Source.Resolve(ctx, c.env, t.complete(r))
	if err != nil {
		return nil, err
	}
	if words, isCommand := t.words(); isCommand {
		resolved.Command, resolved.NoCommand = words, nil
	}
	if r.DryRun && !t.InCluster() {
		err = c.asked.Wait()
	} else {
		err = c.ensureGuest(ctx)
	}
	if err != nil {
		resolved.Release()
		return nil, err
	}
	known, _ := catalog.Of(t.Source)
	config := session.Config{Backend: c.backend(), Spec: t.declaration(), Unneeded: known.Telemetry}
	return &Prepared{Config: config, Resolved: resolved, Project: t.asked.Code, connection: c}, nil
}

func (t *Target) admit(p *Prepared, secrets []admit.Value) (err error) {
	if p.Plan, err = t.draft.Admit(p.Resolved.Program, p.Backend.Traits(), secrets); err != nil {
		return err
	}
	if t.Policy.Remote.URL != "" {
		p.Login = t.Account(p.Plan.CA())
	}
	warn(p.Plan.Notes())
	return nil
}

func warn(notes []string) {
	for _, note := range notes {
		ui.Warnf("%s", note)
	}
}

// advise names what a run will do that its user may not expect.
func (t *Target) advise(p *Prepared, values []admit.Value) {
	for _, v := range values {
		named := slices.ContainsFunc(t.Policy.Variables,
			func(granted policy.Variable) bool { return granted.Name == v.Name })
		if v.Secret && named && mask.TooShort(v.Text) {
			ui.Warnf("the secret %s is under %d bytes, too short to mask", v.Name, mask.MinLength)
		}
	}
	if t.Machine.Caller.UID == 0 && t.Policy.User.From == policy.Default && !p.Backend.Traits().Rootless && !t.InCluster() {
		ui.Warnf("running as root, so the server is root in its sandbox and its files are root's; " +
			"choose another user with --user")
	}
	if len(t.Entry.Grants.AllowTools) > 0 && slices.Contains(t.Grants.AllowTools, "*") {
		ui.Warnf("--allow-tool '*' cancels the spec's allow-tools; to treat a command as a server, use --mcp instead")
	}
	_, isCommand := t.words()
	if isCommand && !t.SpeaksMCP() && !t.specRestrictsTools() && t.Source.Describe().Installed {
		ui.Warnf("a command is not read as MCP, so its tool calls are not audited; if it is a server, add --mcp")
	}
	if !t.SpeaksMCP() && t.specRestrictsTools() {
		ui.Warnf("a command is not read as MCP, so the spec's tool rules and the lock's tools do not apply; " +
			"if it is a server, add --mcp")
	}
}
