// Package terminal gives a plain command this process's streams, and the user's terminal if there is one.
package terminal

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
	"github.com/lowcache/mcp-box/launcher/internal/front/stdio"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Size returns the size of the user's terminal, or nil if we are not on one.
func Size() *wire.Size {
	cols, rows, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || !stdio.IsTerminal(os.Stdin) {
		return nil
	}
	return &wire.Size{Rows: uint16(rows), Cols: uint16(cols)}
}

// Run runs a command until it exits, and returns the exit status.
func Run(ctx context.Context, c session.Config) (int, error) {
	c.Terminal, c.IsCommand = Size(), true
	s, err := session.Start(ctx, c)
	if err != nil {
		return 0, err
	}
	stdio.CatchBrokenPipe()
	restore := func() {}
	if c.Terminal != nil {
		restore = takeTerminal(s)
	}
	o := s.Attach(ctx, session.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
	restore()
	if o.Failed {
		ui.Error(errors.New(o.Cause))
	}
	return o.Status, nil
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
			if size := Size(); size != nil {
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
