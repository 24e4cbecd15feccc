package session

import (
	"context"
	"io"
	"sync"

	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// Streams are those that a plain command gets.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
	// Unexplained leaves out advice on grants, for a command whose grants are not the user's.
	Unexplained bool
}

// Resize tells the command's terminal its new size.
func (s *Session) Resize(size wire.Size) { s.box.Resize(size) }

// Attach gives the command the streams until it exits, and ends the session.
func (s *Session) Attach(ctx context.Context, streams Streams) box.Outcome {
	said := &tail{}
	deliver := func(dst io.Writer, src io.Reader) {
		src = io.TeeReader(src, said)
		if s.config.Terminal != nil {
			// Masking holds back what may start a secret, which would swallow the echo of typing.
			_, _ = io.Copy(dst, src)
		} else {
			_ = s.mask.Copy(dst, src)
		}
		_, _ = io.Copy(io.Discard, src)
	}
	go func() {
		_, _ = io.Copy(s.box.Stdin(), streams.In)
		_ = s.box.Stdin().Close()
	}()
	output := newSink()
	stderr := Background(func() { deliver(streams.Err, s.box.Stderr()) })
	finished := Background(func() {
		deliver(sinkWriter{output, streams.Out}, s.box.Stdout())
		<-stderr
		<-s.box.Ended()
	})

	how := endedByItself
	select {
	case <-finished:
	case <-output.broken:
		how, finished = outputClosed, nil
	case <-ctx.Done():
		how = interrupted(ctx)
	}
	o := output.failIfLost(s.shutDown(ctx, how, finished))
	if o.Status != 0 && !streams.Unexplained {
		s.explainCommand(said.String())
	}
	s.finish(o)
	return o
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const kept = 4 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p[max(0, len(p)-kept):]...)
	t.text = t.text[max(0, len(t.text)-kept):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
