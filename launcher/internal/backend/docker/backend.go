package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/docker/docker/api/types/mount"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

const (
	requestTimeout = 2 * time.Minute // of a request that must not be cancelled
	removeTimeout  = 30 * time.Second
)

// Backend runs sandboxes on an engine, with one guest image as their PID 1.
type Backend struct {
	Engine   *Engine
	Guest    Image
	Rootless bool
}

// Traits implements box.Backend.
func (b Backend) Traits() admit.Traits {
	return admit.Traits{Address: b.Engine.Host, Guest: b.Guest.ID, Rootless: b.Rootless}
}

var errNotStarted = errors.New("the engine could not start the sandbox")

// Start assumes that the guest's volume is filled, as it is on all but the first
// start. Any failure to start may mean that it is not: Podman does not say why.
func (b Backend) Start(ctx context.Context, id string, plan *admit.Plan) (box.Instance, error) {
	l := layout{
		ID: id, Server: plan.Server(), Owner: state.Owner(),
		Policy: plan.Policy(), Image: plan.Image(), Guest: b.Guest, Home: plan.Home(), Dir: plan.Dir(),
		Links: plan.WorkspaceLinks(),
	}
	started, err := b.Engine.run(ctx, l)
	if !errors.Is(err, errNotStarted) || ctx.Err() != nil {
		return started, err
	}
	if err := b.InstallGuest(ctx); err != nil {
		return nil, err
	}
	return b.Engine.run(ctx, l)
}

// run creates a container and starts it, or leaves none.
func (e *Engine) run(ctx context.Context, l layout) (box.Instance, error) {
	i := &instance{engine: e, id: l.ID, status: box.StatusUnknown}
	if err := i.start(ctx, l); err != nil {
		i.Close()
		return nil, err
	}
	return i, nil
}

// An instance is one container. It implements box.Instance.
type instance struct {
	engine   *Engine
	id       string
	warnings []string
	stream   *stream
	removed  <-chan int
	status   int
	closed   sync.Once
}

func (i *instance) start(ctx context.Context, l layout) (err error) {
	// A cancelled request may still take effect after we have cleaned up, so these run to their end.
	uncancelled, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	if i.warnings, err = i.engine.createSandbox(uncancelled, l); err != nil {
		return err
	}
	waiting := make(chan (<-chan int), 1)
	go func() { waiting <- i.engine.removed(context.Background(), i.id) }()
	attached, err := i.engine.attach(uncancelled, i.id)
	if err != nil {
		// Podman prepares the container on attach, and gives its reason for failing only on start.
		return notStarted(cmp.Or(i.engine.start(uncancelled, i.id), err))
	}
	i.stream, i.removed = attached, <-waiting
	defer context.AfterFunc(ctx, func() { _ = attached.Close() })()

	// The guest speaks before the engine's call returns, so a start does not wait for that.
	result := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
		defer cancel()
		err := i.engine.start(ctx, i.id)
		result <- err
		if err != nil {
			_ = attached.Close()
		}
	}()
	if attached.awaitGuest() {
		return nil
	}
	if err := <-result; err != nil {
		return notStarted(err)
	}
	return nil // it started and died, which the box finds when it greets it
}

func notStarted(cause error) error {
	return fmt.Errorf("%w: %w; run mcp-box doctor", errNotStarted, cause)
}

func (i *instance) Stream() io.ReadWriteCloser { return i.stream }

func (i *instance) Warnings() []string { return i.warnings }

func (i *instance) Wait(ctx context.Context) box.Exit {
	if i.removed != nil {
		select {
		case i.status = <-i.removed:
			i.removed = nil
		case <-ctx.Done():
		}
	}
	down := i.status == box.StatusUnknown && !i.engine.alive()
	return box.Exit{Status: i.status, EngineDown: down, Stderr: i.stream.Stderr()}
}

func (i *instance) Close() {
	i.closed.Do(func() {
		if i.stream != nil {
			_ = i.stream.Close()
		}
		if i.status == box.StatusUnknown {
			i.engine.discard(i.id)
		}
	})
}

// discard leaves a container that it cannot remove to the next Sweep.
func (e *Engine) discard(id string) {
	ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
	defer cancel()
	_ = e.remove(ctx, id)
}

// InstallGuest has the guest image copy its program into the volume that every
// sandbox gets its PID 1 from. Any number of these may run at once.
func (b Backend) InstallGuest(ctx context.Context) error {
	claim, err := state.NewClaim()
	if err != nil {
		return err
	}
	defer claim.Release()
	defer b.Engine.discard(claim.ID)
	if err := b.Engine.installGuest(ctx, claim.ID, b.Guest); err != nil {
		return fmt.Errorf("cannot install the guest: %w; try mcp-box build guest", err)
	}
	return nil
}

func (e *Engine) installGuest(ctx context.Context, id string, guest Image) error {
	config, host := floor(layout{ID: id, Server: "guest", Owner: state.Owner(), Policy: policy.Strict()})
	config.Image, config.Cmd = guest.ID, []string{"install", "/volume"}
	host.Mounts = []mount.Mount{guestMount(guest, "/volume", false)}
	if e.Podman { // which gives a new volume to the first user who mounts it
		host.CapAdd = []string{"DAC_OVERRIDE"}
	}
	if _, err := e.create(ctx, id, config, host); err != nil {
		return err
	}
	removed := e.removed(ctx, id)
	if err := e.start(ctx, id); err != nil {
		return err
	}
	if status := <-removed; status > 0 {
		return fmt.Errorf("it ended with status %d", status)
	}
	return ctx.Err()
}
