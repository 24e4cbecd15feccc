package launch

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/source/oci"
)

// sweepDelay leaves the clearing up after dead launchers until a server has had a moment to start.
const sweepDelay = time.Second

// A connection is one use of the engine.
type connection struct {
	engine *docker.Engine
	env    source.Env
	// asked waits for the answers that every start needs, which are fetched beside the server's image.
	asked   errgroup.Group
	backend docker.Backend
	sweep   func()
}

func (s Scope) connect(ctx context.Context) (*connection, error) {
	e, err := docker.Dial(ctx, s.Host)
	if err != nil {
		return nil, session.NoEngine{Err: err}
	}
	c := &connection{engine: e, backend: docker.Backend{Engine: e}}
	c.env = source.Env{Engine: e, Host: s.Machine, Run: c.run}
	c.asked.Go(func() (err error) {
		c.backend.Rootless, err = e.Rootless(ctx)
		return err
	})
	c.asked.Go(func() error {
		c.backend.Guest, _ = bundled.Guest.Local(ctx, c.env)
		return nil
	})
	c.sweep = sync.OnceFunc(func() { _, _ = e.Sweep(context.Background()) })
	time.AfterFunc(sweepDelay, c.sweep)
	return c, nil
}

// ensureGuest comes after the server's own image, so that a cause common to both is reported once.
func (c *connection) ensureGuest(ctx context.Context) error {
	err := c.asked.Wait()
	if err == nil && c.backend.Guest.ID == "" {
		c.backend.Guest, err = oci.Ensure(ctx, c.env, bundled.Guest)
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
	plan, err := draft.Admit(program, c.backend.Traits(), nil)
	if err != nil {
		return "", err
	}
	return session.Capture(ctx, session.Config{Plan: plan, Backend: c.backend})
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
	if base == bundled.Guest {
		err = docker.Backend{Engine: c.engine, Guest: resolved.Image}.InstallGuest(ctx)
	}
	return source.Found{Image: resolved.Image, Version: resolved.Version}, err
}
