package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/image"
	"github.com/lowcache/mcp-box/launcher/internal/sandbox"
	"github.com/lowcache/mcp-box/launcher/internal/source/npm"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Connect finds the engine, clears up after dead launchers, and returns the
// sandboxes that remain. A start leaves the clearing up until its server runs.
func Connect(ctx context.Context, hostFlag string) (*docker.Engine, []docker.Container, error) {
	e, err := connect(ctx, hostFlag)
	if err != nil {
		return nil, nil, err
	}
	running, err := sandbox.Sweep(ctx, e)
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
	sandbox.Config
	Package *npm.Installed // nil unless the server is from npm
}

// Close lets go of the package.
func (p *Prepared) Close() {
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
	if mode == ForRun {
		if p.Values, err = t.values(ctx); err != nil {
			return nil, err
		}
	}
	if file := t.policy.CAFile.Value; file != "" {
		if p.CA, err = host.Certificates(file); err != nil {
			return nil, err
		}
	}
	if p.Engine, err = connect(ctx, t.Host); err != nil {
		return nil, err
	}
	user, err := t.fetch(ctx, p, mode)
	if err != nil {
		return nil, err
	}

	// A lock may name any image for a bundled server, and is no reason to trust its labels.
	bundled := t.Source.Image().Kind == image.Bundled && (t.Pin == nil || image.IsBundled(ctx, p.Engine, t.Source, t.Pin.Image))
	var notes []string
	if p.Plan.Policy, notes, err = t.resolve(p.Plan.Image.Labels, bundled); err != nil {
		return nil, err
	}
	if mode == ForRun && !t.Relayed() && t.specRestrictsTools() {
		notes = append(notes, "a command is not read as MCP, so the spec's tool rules and the lock's tools do not apply; if it is a server, add --allow-tool '*'")
	}
	for _, note := range notes {
		ui.Warnf("%s", note)
	}
	p.Plan.Server = t.Server
	if p.Plan.Policy.User.From == policy.Default {
		p.Plan.Policy.User.Value = user
	}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if t.Source.Kind == image.Package && mode != ForDryRun {
		if err := t.install(ctx, p, user, mode == forRefetch); err != nil {
			return nil, err
		}
	}
	if mode >= forFetch {
		return p, nil
	}
	if p.Command, err = t.command(p); err != nil && mode != ForProbe {
		return nil, err
	}
	return p, t.addMounts(&p.Plan.Policy, mode != ForDryRun)
}

func (t *Target) values(ctx context.Context) ([]host.Value, error) {
	values, err := host.Values(ctx, t.policy)
	for _, v := range values {
		named := slices.ContainsFunc(t.policy.Variables, func(granted policy.Variable) bool { return granted.Name == v.Name })
		if v.Secret && named && len(v.Text) < mask.MinLength {
			ui.Warnf("the secret %s is under %d bytes, too short to mask", v.Name, mask.MinLength)
		}
	}
	return values, err
}

// fetch gets both images, and returns the caller as the engine knows them.
func (t *Target) fetch(ctx context.Context, p *Prepared, mode Mode) (user policy.User, err error) {
	caller := host.CurrentCaller()
	var rootless bool
	var asking errgroup.Group
	asking.Go(func() (err error) { rootless, err = p.Engine.Rootless(ctx); return err })
	asking.Go(func() error { p.Plan.Guest, _ = image.Find(ctx, p.Engine, image.Guest); return nil })
	switch {
	case t.Pin != nil:
		p.Plan.Image, err = image.EnsurePinned(ctx, p.Engine, t.Source, t.Pin.Image)
	case mode == forRefetch && t.Source.Kind != image.Package:
		p.Plan.Image, err = image.Fetch(ctx, p.Engine, t.Source)
	default:
		p.Plan.Image, err = image.Ensure(ctx, p.Engine, t.Source)
	}
	// The guest is fetched second, so that a cause common to both is reported once.
	if err = cmp.Or(err, asking.Wait()); err == nil && p.Plan.Guest.ID == "" && mode != ForDryRun {
		p.Plan.Guest, err = image.Ensure(ctx, p.Engine, image.Guest)
	}
	if rootless {
		return policy.User{}, err // which is the engine's own user outside
	}
	if err == nil && mode == ForRun && caller.UID == 0 && t.policy.User.From == policy.Default {
		ui.Warnf("running as root, so the server is root in its sandbox and its files are root's; choose another user with --user")
	}
	return policy.User(caller), err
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

func (t *Target) install(ctx context.Context, p *Prepared, user policy.User, afresh bool) (err error) {
	r := t.Package(p.Plan.Image)
	r.Engine, r.Guest, r.User, r.CA = p.Engine, p.Plan.Guest, user.String(), p.CA
	if p.Package, err = npm.Ensure(ctx, r, afresh); err != nil {
		return err
	}
	source, err := host.Resolve(p.Package.Path)
	p.Plan.Policy.Mounts = append(p.Plan.Policy.Mounts, policy.Mount{Role: policy.RolePackage, Source: source, Target: npm.Dir, From: policy.Default})
	p.Values = slices.Insert(p.Values, 0, host.Value{Name: "PATH", Text: npm.BinDir + ":" + p.Plan.Image.Getenv("PATH")})
	return err
}

func (t *Target) command(p *Prepared) ([]string, error) {
	words, isCommand := t.words()
	switch img := p.Plan.Image; {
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

// addMounts adds the state folder and the protected paths, and creates what is missing if create is set.
func (t *Target) addMounts(p *policy.Policy, create bool) error {
	if m, granted := p.Workspace(); granted && create {
		if err := host.CurrentCaller().MakeDir(m.Source, 0o777); err != nil {
			return fmt.Errorf("cannot create the workspace: %w; choose a folder that you can write to", err)
		}
	}
	for _, link := range host.Protect(p) {
		ui.Warnf("%s is a link, so it cannot be made read-only; the server can change what the host executes there", link)
	}
	if !p.State.Value {
		return nil
	}
	dir := state.Path(state.Servers, t.StateName())
	if create {
		owner := host.Caller(p.User.Value)
		if err := errors.Join(os.MkdirAll(state.Path(state.Servers), 0o700), owner.MakeDir(dir, 0o700)); err != nil {
			return state.Unwritable(err)
		}
	}
	source, err := host.Resolve(dir)
	p.Mounts = append(p.Mounts, policy.Mount{Role: policy.RoleState, Source: source, Target: policy.HomeDir, Writable: true, From: p.State.From})
	return err
}
