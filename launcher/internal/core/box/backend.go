package box

import (
	"context"
	"io"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
)

// A Backend is an engine that runs sandboxes. It applies the floor to every one,
// and what the plan grants on top of that.
type Backend interface {
	// Traits says what the engine is like.
	Traits() admit.Traits
	// Start starts the guest in a sandbox called id. After an error nothing is left running.
	Start(ctx context.Context, id string, plan *admit.Plan) (Instance, error)
}

// An Instance is a sandbox that a Backend has started.
type Instance interface {
	// Stream is the guest's input and output. The guest exits when it is closed.
	Stream() io.ReadWriteCloser
	// Warnings name the limits that the engine ignores.
	Warnings() []string
	// Wait says how the sandbox ended, once it is gone or ctx has ended.
	Wait(ctx context.Context) Exit
	// Close removes the sandbox, whatever it is doing. It may be called twice.
	Close()
}

// StatusUnknown is the status of a sandbox that the engine has not reported gone.
const StatusUnknown = -1

// Exit is the engine's account of how a sandbox ended.
type Exit struct {
	Status     int
	EngineDown bool
	Reason     string // why a cluster ended it, if it did
	Stderr     string // the start of what the guest itself wrote there
}
