package launch

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lowcache/mcp-box/launcher/internal/backend"
	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/backend/kube"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/source/oci"
)

// sweepDelay leaves the clearing up after dead launchers until a server has had a moment to start.
const sweepDelay = time.Second

// A connection is one use of the engine.
type connection struct {
	engine backend.Engine
	env    source.Env
	// asked waits for the answers that every start needs, which are fetched beside the server's image.
	asked    errgroup.Group
	guest    admit.Image
	rootless bool
	sweep    func()
}

// Dial connects to the engine or the cluster that the --host flag names, or else to the user's usual engine.
func Dial(ctx context.Context, host string) (e backend.Engine, err error) {
	if address := kube.Address(host); address != "" {
		e, err = kube.Dial(ctx, address)
	} else {
		e, err = docker.Dial(ctx, host)
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

// DialAndSweep also clears up after dead launchers, and returns the sandboxes that remain.
func DialAndSweep(ctx context.Context, host string) (backend.Engine, []backend.Sandbox, error) {
	e, err := Dial(ctx, host)
	if err != nil {
		return nil, nil, err
	}
	running, err := e.Sweep(ctx)
	return e, running, err
}

// InCluster reports whether sandboxes are pods.
func (s Scope) InCluster() bool { return kube.Address(s.Host) != "" }

func (s Scope) env(e source.Engine) source.Env {
	return source.Env{Engine: e, Host: s.Machine, InRegistries: s.InCluster()}
}

func (s Scope) connect(ctx context.Context) (*connection, error) {
	e, err := Dial(ctx, s.Host)
	if err != nil {
		return nil, session.NoEngine{Err: err}
	}
	c := &connection{engine: e, env: s.env(e), sweep: func() {}} // a cluster sweeps by the clock
	c.env.Run = c.run
	if local, isLocal := e.(*docker.Engine); isLocal {
		c.asked.Go(func() (err error) {
			c.rootless, err = local.Rootless(ctx)
			return err
		})
		c.sweep = sync.OnceFunc(func() { _, _ = e.Sweep(context.Background()) })
		time.AfterFunc(sweepDelay, c.sweep)
	}
	c.asked.Go(func() error {
		c.guest, _ = bundled.Guest.Local(ctx, c.env)
		return nil
	})
	return c, nil
}

func (c *connection) backend() box.Backend {
	if cluster, inCluster := c.engine.(*kube.Cluster); inCluster {
		return kube.Backend{Cluster: cluster, Guest: c.guest}
	}
	return docker.Backend{Engine: c.engine.(*docker.Engine), Guest: c.guest, Rootless: c.rootless}
}

// ensureGuest comes after the server's own image, so that a cause common to both is reported once.
func (c *connection) ensureGuest(ctx context.Context) error {
	err := c.asked.Wait()
	if err == nil && c.guest.ID == "" {
		c.guest, err = oci.Ensure(ctx, c.env, bundled.Guest)
	}
	return err
}

// run is how a source runs a step of an install.
func (c *connection) run(ctx context.Context, r admit.Request, program admit.Program) (string, error) {
	if err := c.ensureGuest(ctx); err != nil {
		return "", err
	}
	draft, err := admit.Check(c.env.Host, r)
	if err != nil {
		return "", err
	}
	plan, err := draft.Admit(program, c.backend().Traits(), nil)
	if err != nil {
		return "", err
	}
	return session.Capture(ctx, session.Config{Plan: plan, Backend: c.backend()})
}

// FetchBase gets a bundled image that is not a server.
func (s Scope) FetchBase(ctx context.Context, name string, afresh bool) (source.Found, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return source.Found{}, err
	}
	defer c.sweep()
	base := bundled.Image{Name: name}
	resolved, err := base.Resolve(ctx, c.env, source.Request{Afresh: afresh})
	if err != nil {
		return source.Found{}, err
	}
	if local, isLocal := c.engine.(*docker.Engine); isLocal && base == bundled.Guest {
		err = docker.Backend{Engine: local, Guest: resolved.Image}.InstallGuest(ctx)
	}
	return source.Found{Image: resolved.Image, Version: resolved.Version}, err
}
