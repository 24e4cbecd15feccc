package stdio

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Terminal returns the size of the user's terminal, or nil if we are not on one.
func Terminal() *wire.Size {
	cols, rows, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || !IsTerminal(os.Stdin) {
		return nil
	}
	return &wire.Size{Rows: uint16(rows), Cols: uint16(cols)}
}

// Command gives a command our streams until it exits, ends the sandbox, and returns the exit status.
func Command(ctx context.Context, s *session.Session) int {
	catchBrokenPipe()
	deliver, restore := s.Mask.Copy, func() {}
	if s.Terminal != nil {
		// Masking holds back what may start a secret, which would swallow the echo of typing.
		deliver = func(dst io.Writer, src io.Reader) error { _, err := io.Copy(dst, src); return err }
		restore = takeTerminal(s)
	}
	go func() {
		_, _ = io.Copy(s.Stdio(), os.Stdin)
		_ = s.Stdio().Close()
	}()
	stdout := newOutput(os.Stdout)
	stderr := background(func() {
		_ = deliver(os.Stderr, s.Stderr())
		_, _ = io.Copy(io.Discard, s.Stderr())
	})
	finished := background(func() {
		_ = deliver(stdout, s.Stdio())
		_, _ = io.Copy(io.Discard, s.Stdio())
		<-stderr
		<-s.Ended()
	})

	why := ""
	select {
	case <-finished:
	case <-stdout.broken:
		why = "its output was closed"
		s.Signal("SIGPIPE")
		within(signalGrace, s.Ended())
	case <-ctx.Done():
		why = forward(ctx, s)
		within(hurriedGrace, finished)
	}
	restore()
	o := stdout.judge(s.Kill(why, time.Second))
	s.Finish(o)
	if o.Failed {
		ui.Error(errors.New(o.Cause))
	}
	return o.Status
}

// takeTerminal passes keys and size changes straight through, until restore is called.
func takeTerminal(s *session.Session) (restore func()) {
	fd := int(os.Stdin.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return func() {}
	}
	ui.SetOutput(crlf{os.Stderr})
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		for range resized {
			if size := Terminal(); size != nil {
				s.Resize(*size)
			}
		}
	}()
	return func() {
		_ = term.Restore(fd, before)
		ui.SetOutput(os.Stderr)
	}
}

// crlf ends our own messages as a raw terminal needs.
type crlf struct{ io.Writer }

func (c crlf) Write(p []byte) (int, error) {
	_, err := c.Writer.Write(append(p[:len(p):len(p)], '\r'))
	return len(p), err
}
