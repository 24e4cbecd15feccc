package stdio

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// refusePatience is how long a client gets to send the request that will hear of a failed start.
const refusePatience = 500 * time.Millisecond

// Refuse tells a waiting client why there will be no server, since many never show stderr.
func Refuse(cause error) {
	if !IsTerminal(os.Stdin) {
		catchBrokenPipe()
		filter.Refuse(os.Stdin, os.Stdout, cause.Error(), refusePatience)
	}
}

// Serve relays between the client and the server until either is done, ends the
// sandbox, and returns the exit status.
func Serve(ctx context.Context, s *session.Session, pinned filter.Tools) int {
	catchBrokenPipe()
	stdin, restore := pollableStdin()
	defer restore()
	stdout := newOutput(os.Stdout)
	stderr := newQueue(os.Stderr)
	ui.SetOutput(stderr)
	log := NewServerLog(stderr)
	log.Follow(s)
	r := filter.New(filter.Config{
		Audit: s.Audit, Mask: s.Mask, Rules: s.Plan.Policy().Tools, Pinned: pinned, Mounts: s.Plan.Policy().Mounts, Stray: log.Stray(),
	}, stdout, s.Stdio())

	output := background(func() { _ = r.FromServer(s.Stdio()) })
	input := background(func() { _ = r.FromClient(stdin) })
	var waited time.Duration
	drained := background(func() {
		select {
		case <-input:
		case <-hangup(stdin):
		}
		began := time.Now()
		r.Drain(drainPatience)
		waited = time.Since(began)
	})

	why := ""
	select {
	case <-s.Ended():
		select { // its last answers may still be on their way to a slow client
		case <-output:
		case <-drained:
		case <-ctx.Done():
		}
	case <-drained:
		if why = "the client closed its end"; waited < signalGrace {
			wind(s, inputGrace, signalGrace)
		} else {
			wind(s, hurriedGrace, hurriedGrace)
		}
	case <-stdout.broken:
		why = "the client stopped listening"
		wind(s, hurriedGrace, hurriedGrace)
	case <-ctx.Done():
		why = forward(ctx, s)
	}
	o := s.Kill(why, time.Second)
	// The container is gone, so a slow client can have time to take what was answered.
	select {
	case <-output:
	case <-ctx.Done():
		within(hurriedGrace, output)
	case <-time.After(deliveryPatience):
		o.Status, o.Cause, o.Failed = box.StatusFailure, "the client stopped reading, so it lacks some answers; read the output as it comes", true
	}
	o = stdout.judge(o)

	cause := o.Cause
	// A server that exits by itself has died; so has one that fails before its first answer.
	if o.Failed || o.Status != 0 && (why == "" || !r.Answered() && o.Status < 128) {
		cause = log.Diagnose(s, o)
		ui.Error(errors.New(cause))
	}
	tell := r.Fail(cause)
	s.Finish(o)
	within(signalGrace, background(tell))
	if why == "" && !r.Answered() {
		within(refusePatience, drained) // the request that is to hear of this may not have been sent yet
	}
	stderr.flush(hurriedGrace)
	return o.Status
}

// pollableStdin lets the runtime wait for a client's pipe or socket together with
// everything else. A blocking read would hold on to our one thread's turn.
func pollableStdin() (stdin *os.File, restore func()) {
	info, err := os.Stdin.Stat()
	if err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return os.Stdin, func() {}
	}
	// One socket may be both our input and our output, which must go on blocking.
	if out, err := os.Stdout.Stat(); err != nil || os.SameFile(info, out) || unix.SetNonblock(0, true) != nil {
		return os.Stdin, func() {}
	}
	return os.NewFile(0, "stdin"), func() { _ = unix.SetNonblock(0, false) }
}

// hangup is closed when the client closes our input. A read would not show
// that while lines wait behind a server that has stopped reading.
func hangup(stdin *os.File) <-chan struct{} {
	done := make(chan struct{})
	if info, err := stdin.Stat(); err == nil && info.Mode().IsRegular() {
		close(done) // a file has its end from the start
		return done
	}
	go func() {
		for fds := []unix.PollFd{{Fd: 0, Events: pollHangup}}; ; {
			if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
				if fds[0].Revents&(unix.POLLHUP|pollHangup) != 0 {
					close(done)
				}
				return
			}
		}
	}()
	return done
}
