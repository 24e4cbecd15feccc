package docker

import (
	"context"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/backend"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// abandonedAge is how long a container may stay unstarted before any launcher removes it.
const abandonedAge = 5 * time.Minute

// Sweep clears up after launchers that died, and returns the sandboxes that remain.
// A started container ends itself; one that was only created does not.
func (e *Engine) Sweep(ctx context.Context) (remaining []backend.Sandbox, err error) {
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	logs.CloseAbandoned()
	all, err := e.containers(ctx)
	remaining = all[:0]
	for _, c := range all {
		if isAbandoned(c) {
			e.discard(c.ID)
		} else {
			remaining = append(remaining, c)
		}
	}
	return remaining, err
}

func isAbandoned(c backend.Sandbox) bool {
	live := c.State == "running" || c.State == "paused"
	return !state.Claimed(c.ID) && c.Ours() || !live && time.Since(c.Created) > abandonedAge
}
