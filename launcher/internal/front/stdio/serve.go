package stdio

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Refuse tells a waiting client why there will be no server.
func Refuse(cause error) {
	if !IsTerminal(os.Stdin) {
		CatchBrokenPipe()
		session.Refuse(session.Client{Conn: rpc.NewConn(os.Stdin, os.Stdout)}, cause)
	}
}

// Serve gives serve its client, and returns the exit status.
func Serve(serve func(session.Client) int) int {
	CatchBrokenPipe()
	stdin, restore := pollableStdin()
	defer restore()
	stderr := newQueue(os.Stderr)
	defer stderr.flush()
	ui.SetOutput(stderr)
	return serve(session.Client{Conn: rpc.NewConn(stdin, os.Stdout), HungUp: hangup(stdin), Log: stderr})
}

// pollableStdin lets the runtime wait for a client's pipe or socket together with
// everything else. The launcher runs with GOMAXPROCS(1), and a blocking read would
// keep that one processor until the runtime noticed, which delays every answer.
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
