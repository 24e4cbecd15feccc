// Package backend says what the commands that list and end sandboxes need of an engine.
// Starting one is box.Backend. Each kind of engine is a package below this one.
package backend

import (
	"context"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// An Engine is Docker, Podman or a cluster.
type Engine interface {
	source.Engine
	// Sweep clears up after launchers that died, and returns the sandboxes that remain, newest first.
	Sweep(ctx context.Context) ([]Sandbox, error)
	// Stop signals a sandbox, kills it after about grace, and waits until it is gone.
	Stop(ctx context.Context, id string, grace time.Duration) error
	// Applied returns ErrNoSandbox for one that has ended.
	Applied(ctx context.Context, id string) (*Applied, error)
	// Close drops the connections that are not in use. The engine can still be used.
	Close()
}

// Sandbox is a sandbox as the engine lists it.
type Sandbox struct {
	ID      string    `json:"id"`
	Server  string    `json:"server"`
	State   string    `json:"state"`
	Created time.Time `json:"created"`
	Name    string    `json:"container"`
	Image   string    `json:"image"`
	Owner   string    `json:"-"`
	// These come from a lazy session's log.
	Token   string `json:"token,omitempty"`
	Failure string `json:"failure,omitempty"` // why it sleeps, if its last sandbox died or could not start
}

// Ours reports whether it was started from this state folder. Its
// label alone cannot say: two environments may share a host name and a path.
func (c Sandbox) Ours() bool { return c.Owner == state.Owner() && len(logs.Files(c.ID)) > 0 }
