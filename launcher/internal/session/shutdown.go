package session

import (
	"context"
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/box"
)

// limits are all the time limits of a shutdown. They keep a promise: no sandbox
// is left 5 s after a signal, or after the end of input and the last answer.
var limits = struct {
	drain, wholeDrain, input, signal, hurried, exit, delivery, firstRequest, process time.Duration
}{
	drain:        3500 * time.Millisecond, // for each answer, after the client's input has ended
	wholeDrain:   time.Hour,               // for them all, since a server can report progress for ever
	input:        2 * time.Second,         // for the server to exit at the end of its input
	signal:       time.Second,             // for it to exit on a signal
	hurried:      200 * time.Millisecond,  // in place of another limit, once someone has kept us waiting
	exit:         time.Second,             // for the guest to exit when its stream closes
	delivery:     10 * time.Second,        // for the client to read the last answers
	firstRequest: 500 * time.Millisecond,  // for it to send the request that will hear of a failed start
	process:      4 * time.Second,         // for the launcher itself to exit, after a signal
}

// A stage is one step of a shutdown. They run in this order, and a sandbox that
// has ended skips those before killing.
type stage int

const (
	endingInput stage = iota // as the protocol says to begin
	signalling
	killing
	delivering // the sandbox is gone, so a slow reader can have time to take its output
	done
)

// A shutdown is one way through the stages.
type shutdown struct {
	why     string // empty if the sandbox ended by itself
	first   stage
	signal  string
	hurried bool
}

// The ways that a sandbox comes to end.
var (
	endedByItself = shutdown{first: killing}
	outputClosed  = shutdown{why: "its output was closed", first: signalling, signal: "SIGPIPE"}
	clientDeaf    = shutdown{why: "the client stopped listening", signal: "SIGTERM", hurried: true}
	toolsUnlisted = shutdown{why: "its tools could not be listed", signal: "SIGTERM"}
	toolsListed   = shutdown{why: "its tools were listed", signal: "SIGTERM"}
)

// clientClosed hurries a server that was slow with its last answers.
func clientClosed(drainTook time.Duration) shutdown {
	return shutdown{why: "the client closed its end", signal: "SIGTERM", hurried: drainTook >= limits.signal}
}

// interrupted passes on the signal that ended ctx.
func interrupted(ctx context.Context) shutdown {
	if why, ok := errors.AsType[Retired](context.Cause(ctx)); ok {
		return shutdown{why: string(why), signal: "SIGTERM"}
	}
	signal := syscall.SIGTERM
	if cause, ok := errors.AsType[Interrupted](context.Cause(ctx)); ok {
		signal = cause.Signal
	}
	return shutdown{why: context.Cause(ctx).Error(), first: signalling, signal: unix.SignalName(signal)}
}

// shutDown ends the sandbox. delivered closes once all of its output has been taken; it is nil if no one reads that.
func (s *Session) shutDown(ctx context.Context, how shutdown, delivered <-chan struct{}) (o box.Outcome) {
	endsWithin := func(limit time.Duration) bool {
		if how.hurried {
			limit = limits.hurried
		}
		return Within(limit, s.box.Ended())
	}
	for now := how.first; now != done; {
		next := now + 1
		switch now {
		case endingInput:
			go s.box.Stdin().Close() // which blocks behind a write to a server that does not read
			if endsWithin(limits.input) {
				next = killing
			}
		case signalling:
			s.box.Signal(how.signal)
			endsWithin(limits.signal)
		case killing:
			o = s.kill(how.why)
			if delivered == nil {
				next = done
			}
		case delivering:
			select {
			case <-delivered:
			case <-ctx.Done():
				Within(limits.hurried, delivered)
			case <-time.After(limits.delivery):
				o = box.Failure("the client stopped reading, so it lacks some answers; read the output as it comes")
			}
		}
		now = next
	}
	return o
}

// Retired is the cause of a context whose sandbox is no longer wanted. Its server gets the end of its input first.
type Retired string

func (r Retired) Error() string { return string(r) }

// Interrupted is the cause of a context that a signal ended.
type Interrupted struct{ Signal syscall.Signal }

func (i Interrupted) Error() string { return "the launcher got " + unix.SignalName(i.Signal) }

// Status is what a shell reports for a process that this signal killed.
func (i Interrupted) Status() int { return 128 + int(i.Signal) }

// Deadline is how long the process may take to exit.
func (Interrupted) Deadline() time.Duration { return limits.process }

// Within reports whether done closes within d.
func Within(d time.Duration, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(d):
		return false
	}
}

// Background runs f, and closes the channel when it returns.
func Background(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() { defer close(done); f() }()
	return done
}
