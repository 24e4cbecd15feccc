package docker

import (
	"context"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// abandonedAge is how long a container may stay unstarted before any launcher removes it.
const abandonedAge = 5 * time.Minute

// Sweep clears up after launchers that died, and returns the sandboxes that remain.
// A started container ends itself; one that was only created does not.
func (e *Engine) Sweep(ctx context.Context) (remaining []Container, err error) {
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	logs.CloseAbandoned()
	all, err := e.containers(ctx)
	remaining = all[:0]
	for _, c := range all {
		if c.abandoned() {
			e.discard(c.ID)
		} else {
			remaining = append(remaining, c)
		}
	}
	return remaining, err
}

// Ours reports whether the container was started from this state folder. Its
// label alone cannot say: two environments may share a host name and a path.
func (c Container) Ours() bool { return c.Owner == state.Owner() && len(logs.Files(c.ID)) > 0 }

func (c Container) abandoned() bool {
	live := c.State == "running" || c.State == "paused"
	return !state.Claimed(c.ID) && c.Ours() || !live && time.Since(c.Created) > abandonedAge
}
