// Package stdio connects a sandbox to this process's standard streams and
// signals, either as an MCP server behind the relay or as a plain command.
package stdio

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/session"
)

// deliveryPatience is how long a client may take to read the last answers.
const deliveryPatience = 10 * time.Second

// Together these keep a promise: no container is left 5 s after a signal, or
// after the end of input and the last answer.
const (
	drainPatience = 3500 * time.Millisecond // for an answer, after the end of input
	inputGrace    = 2 * time.Second         // for the server to exit at the end of its input
	signalGrace   = time.Second             // for it to exit on a signal
	hurriedGrace  = 200 * time.Millisecond  // for each of those, once it has kept us waiting
	exitDeadline  = 4 * time.Second         // for ourselves, after a signal
)

// Interrupted is the cause of a context that a signal ended.
type Interrupted struct{ Signal syscall.Signal }

func (i Interrupted) Error() string { return "the launcher got " + unix.SignalName(i.Signal) }

// Status is what a shell reports for a process that this signal killed.
func (i Interrupted) Status() int { return 128 + int(i.Signal) }

// SignalContext ends on SIGINT, SIGTERM or SIGHUP. If clean-up then takes too
// long the process exits: the guest and the next sweep finish the job.
func SignalContext() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		cause := Interrupted{(<-signals).(syscall.Signal)}
		cancel(cause)
		time.Sleep(exitDeadline)
		os.Exit(cause.Status())
	}()
	return ctx
}

// catchBrokenPipe makes a write to a closed stdout an error, so that the log gets its last record.
func catchBrokenPipe() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// within reports whether done closes within d.
func within(d time.Duration, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(d):
		return false
	}
}

// background runs f, and closes the channel when it returns.
func background(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() { defer close(done); f() }()
	return done
}

// forward passes on the signal that ended ctx, and returns why the sandbox is ending.
func forward(ctx context.Context, s *session.Session) string {
	name := "SIGTERM"
	if cause, ok := context.Cause(ctx).(Interrupted); ok { //nolint:errorlint // SignalContext sets it unwrapped
		name = unix.SignalName(cause.Signal)
	}
	s.Signal(name)
	within(signalGrace, s.Ended())
	return context.Cause(ctx).Error()
}

// wind asks a server to exit as the protocol says: by end of input, then SIGTERM.
func wind(s *session.Session, afterInput, afterSignal time.Duration) {
	go s.Stdio().Close()
	if !within(afterInput, s.Ended()) {
		s.Signal("SIGTERM")
		within(afterSignal, s.Ended())
	}
}

// Shutdown ends a server gently, then for certain.
func Shutdown(s *session.Session, why string) box.Outcome {
	wind(s, inputGrace, signalGrace)
	return s.Kill(why, time.Second)
}
