package launch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/image"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/source/npm"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Connect finds the engine, clears up after dead launchers, and returns the
// sandboxes that remain. A start leaves the clearing up until its server runs.
func Connect(ctx context.Context, hostFlag string) (*docker.Engine, []docker.Container, error) {
	e, err := connect(ctx, hostFlag)
	if err != nil {
		return nil, nil, err
	}
	running, err := e.Sweep(ctx)
	return e, running, err
}

func connect(ctx context.Context, hostFlag string) (*docker.Engine, error) {
	endpoints, err := docker.Endpoints(hostFlag)
	if err != nil {
		return nil, err
	}
	return docker.Connect(ctx, endpoints)
}

// sockets lists every engine's socket, in use or not: any of them is the host's root.
func (c Catalog) sockets() (paths []string) {
	named, _ := docker.Endpoints(c.Host)
	for _, e := range append(named, docker.UsualSockets()...) {
		if path, ok := e.Socket(); ok {
			paths = append(paths, host.Absolute(path))
		}
	}
	return paths
}

// Mode says how much of a start Prepare gets ready for.
type Mode int

// The modes.
const (
	ForRun     Mode = iota
	ForProbe        // no secrets are read
	ForDryRun       // nor is anything installed or created
	forFetch        // images and packages only
	forRefetch      // those, afresh
)

// Prepared is a sandbox that is ready to start. Close it when that has ended.
type Prepared struct {
	session.Config
	Engine  *docker.Engine
	Guest   admit.Image
	sweep   func()
	Program admit.Program
	Package *npm.Installed // nil unless the server is from npm
}

// Close lets go of the package.
func (p *Prepared) Close() {
	p.sweep()
	if p.Package != nil {
		_ = p.Package.Close()
	}
}

// Prepare reads secrets, fetches what is missing, and resolves the policy under the image's labels.
func (t *Target) Prepare(ctx context.Context, mode Mode) (_ *Prepared, err error) {
	if err := t.Spec.Approved(); err != nil {
		return nil, err
	}
	p := &Prepared{}
	var values []admit.Value
	if mode == ForRun {
		if values, err = t.values(ctx); err != nil {
			return nil, err
		}
	}
	if p.Engine, err = connect(ctx, t.Host); err != nil {
		return nil, err
	}
	traits, err := t.fetch(ctx, p, mode)
	if err != nil {
		return nil, err
	}
	p.Backend = docker.Backend{Engine: p.Engine, Guest: p.Guest, Rootless: traits.Rootless}
	p.sweep = sync.OnceFunc(func() { _, _ = p.Engine.Sweep(context.Background()) })
	time.AfterFunc(time.Second, p.sweep)
	p.Program.Bundled = t.Source.Image().Kind == image.Bundled && (t.Pin == nil || image.IsBundled(ctx, p.Engine, t.Source, t.Pin.Image))
	if _, _, err := t.request.Policy(p.Program.Image.Labels, p.Program.Bundled); err != nil {
		return nil, err
	}
	if mode == ForRun && !t.Relayed() && t.specRestrictsTools() {
		ui.Warnf("a command is not read as MCP, so the spec's tool rules and the lock's tools do not apply; if it is a server, add --allow-tool '*'")
	}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if t.Source.Kind == image.Package && mode != ForDryRun {
		if err := t.install(ctx, p, mode == forRefetch); err != nil {
			return nil, err
		}
	}
	if mode >= forFetch {
		return p, nil
	}
	if p.Program.Command, err = t.command(p); err != nil && mode != ForProbe {
		return nil, err
	}
	if p.Plan, err = t.draft.Admit(p.Program, traits, values); err != nil {
		return nil, err
	}
	for _, note := range p.Plan.Notes() {
		ui.Warnf("%s", note)
	}
	return p, nil
}

func (t *Target) values(ctx context.Context) ([]admit.Value, error) {
	values, err := t.draft.ReadValues(ctx)
	for _, v := range values {
		named := slices.ContainsFunc(t.policy.Variables, func(granted policy.Variable) bool { return granted.Name == v.Name })
		if v.Secret && named && len(v.Text) < mask.MinLength {
			ui.Warnf("the secret %s is under %d bytes, too short to mask", v.Name, mask.MinLength)
		}
	}
	return values, err
}

// fetch gets both images, and returns the caller as the engine knows them.
func (t *Target) fetch(ctx context.Context, p *Prepared, mode Mode) (traits admit.Traits, err error) {
	caller := host.Caller()
	var rootless bool
	var asking errgroup.Group
	asking.Go(func() (err error) { rootless, err = p.Engine.Rootless(ctx); return err })
	asking.Go(func() error { p.Guest, _ = image.Find(ctx, p.Engine, image.Guest); return nil })
	switch {
	case t.Pin != nil:
		p.Program.Image, err = image.EnsurePinned(ctx, p.Engine, t.Source, t.Pin.Image)
	case mode == forRefetch && t.Source.Kind != image.Package:
		p.Program.Image, err = image.Fetch(ctx, p.Engine, t.Source)
	default:
		p.Program.Image, err = image.Ensure(ctx, p.Engine, t.Source)
	}
	// The guest is fetched second, so that a cause common to both is reported once.
	if err = cmp.Or(err, asking.Wait()); err == nil && p.Guest.ID == "" && mode != ForDryRun {
		p.Guest, err = image.Ensure(ctx, p.Engine, image.Guest)
	}
	if rootless {
		return admit.Traits{Rootless: true}, err
	}
	if err == nil && mode == ForRun && caller.UID == 0 && t.policy.User.From == policy.Default {
		ui.Warnf("running as root, so the server is root in its sandbox and its files are root's; choose another user with --user")
	}
	return traits, err
}

// Find returns the image that t would run, if the engine has it.
func (t *Target) Find(ctx context.Context, e *docker.Engine) (docker.Image, error) {
	if t.Pin != nil {
		return e.Image(ctx, t.Pin.Image.String())
	}
	return image.Find(ctx, e, t.Source)
}

// Package is the install that an npm: server needs.
func (t *Target) Package(node docker.Image) npm.Request {
	return npm.Request{Package: t.Source.Ref, Pinned: t.tree, Node: node, Policy: t.policy}
}

func (t *Target) install(ctx context.Context, p *Prepared, afresh bool) (err error) {
	r := t.Package(p.Program.Image)
	r.Backend, r.Host = p.Backend, t.Machine()
	if p.Package, err = npm.Ensure(ctx, r, afresh); err != nil {
		return err
	}
	p.Program.Trees = []policy.Mount{{Role: policy.RolePackage, Source: p.Package.Path, Target: npm.Dir, From: policy.Default}}
	p.Program.Env = []admit.Value{{Name: "PATH", Text: npm.BinDir + ":" + p.Program.Image.Getenv("PATH")}}
	return nil
}

// Machine describes this host to admit.
func (c Catalog) Machine() *admit.Host { return host.Describe(c.sockets(), clients.UserFiles) }

func (t *Target) command(p *Prepared) ([]string, error) {
	words, isCommand := t.words()
	switch img := p.Program.Image; {
	case isCommand:
		return words, nil
	case t.Source.Kind == image.Package && p.Package == nil:
		return append([]string{npm.BinDir + "/" + t.Source.ShortName()}, words...), nil
	case t.Source.Kind == image.Package:
		program, err := p.Package.Program(t.Source.Name())
		return append([]string{program}, words...), err
	case len(img.Entrypoint) == 0 && len(img.Cmd) == 0:
		return nil, errors.New("the image has no entrypoint and no command; give one with --exec -- COMMAND")
	case len(words) == 0:
		return slices.Concat(img.Entrypoint, img.Cmd), nil
	case len(img.Entrypoint) == 0: // docker run would drop the command, but words are the server's arguments
		return slices.Concat(img.Cmd, words), nil
	default:
		return slices.Concat(img.Entrypoint, words), nil
	}
}
