package inventory

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/backend"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Sleeping is the state of a session that has no sandbox at the moment.
const Sleeping = "sleeping"

const (
	stopGrace   = 2 * time.Second
	stopTimeout = 20 * time.Second
)

// Sessions lists the engine's sandboxes, and then the caller's sleeping sessions.
// Those need no engine: if there are any and none answers, that is only a warning, and e is nil.
func Sessions(ctx context.Context, host string) (e backend.Engine, all []backend.Sandbox, err error) {
	if e, all, err = launch.DialAndSweep(ctx, host); err != nil {
		logs.CloseAbandoned()
	}
	for _, id := range state.Stoppable() {
		files := logs.Files(id)
		if len(files) == 0 || !state.Claimed(id) {
			continue
		}
		first, _ := files[0].First()
		i := slices.IndexFunc(all, func(c backend.Sandbox) bool { return c.ID == id })
		if i < 0 {
			i, all = len(all), append(all, backend.Sandbox{
				ID: id, Server: first.Get("server").Str, State: Sleeping, Created: first.Get("time").Time(), Owner: state.Owner(),
			})
			if last := files[0].Last(); last.Get("failed").Bool() {
				all[i].Failure = last.Get("cause").Str
			}
		}
		all[i].Token = first.Get("token").Str
	}
	if err != nil && len(all) > 0 {
		ui.Warnf("%v", err)
		return nil, all, nil
	}
	return e, all, err
}

// Stop ends a sandbox, and its session if that would start another.
func Stop(ctx context.Context, e backend.Engine, id string) error {
	if state.AskToStop(id) {
		for deadline := time.Now().Add(stopTimeout); state.Claimed(id) && ctx.Err() == nil; logs.CloseAbandoned() {
			if time.Now().After(deadline) {
				return fmt.Errorf("%s was told to stop, and has not within %v; quit its client", id, stopTimeout)
			}
			time.Sleep(10 * time.Millisecond)
		}
		return context.Cause(ctx)
	} else if e == nil {
		return nil // it has just ended
	}
	if err := e.Stop(ctx, id, stopGrace); err != nil {
		return fmt.Errorf("cannot stop %s: %w; run mcp-box doctor", id, err)
	}
	return nil
}
