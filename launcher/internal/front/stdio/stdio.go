// Package stdio connects an MCP client on this process's standard streams to a
// session, and turns the process's signals into the end of a context.
package stdio

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/lowcache/mcp-box/launcher/internal/session"
)

// SignalContext ends on SIGINT, SIGTERM or SIGHUP. If clean-up then takes too
// long the process exits: the guest and the next sweep finish the job.
func SignalContext() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		cause := session.Interrupted{Signal: (<-signals).(syscall.Signal)}
		cancel(cause)
		time.Sleep(cause.Deadline())
		os.Exit(cause.Status())
	}()
	return ctx
}

// CatchBrokenPipe makes a write to a closed stdout an error, so that the log gets its last record.
func CatchBrokenPipe() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
