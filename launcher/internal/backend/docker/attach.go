package docker

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/docker/docker/api/types"

	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// stream is a container's standard input and output.
//
// The engine frames output with an 8-byte header that says which stream it came
// from. stdcopy would undo that too, but through a pipe and a further goroutine,
// which every message would pay for.
type stream struct {
	hijacked types.HijackedResponse
	unread   int64 // of the current stdout frame

	mu     sync.Mutex
	stderr []byte
}

const (
	stdoutFrame = 1
	keptStderr  = 2 << 10
)

// attach connects to a created container. Closing the stream closes the container's input.
func (e *Engine) attach(ctx context.Context, id string) (*stream, error) {
	// Podman looks for its detach keys in any stream unless it is sent none, which the client's own call cannot do.
	const query = "stream=1&stdin=1&stdout=1&stderr=1&detachKeys="
	address := fmt.Sprintf("%s/v%s/containers/%s/attach?%s", e.baseURL, e.api.ClientVersion(), Name(id), query)
	conn, err := e.api.DialHijack(ctx, address, "tcp", nil)
	if err != nil {
		return nil, cause(err)
	}
	return &stream{hijacked: types.NewHijackedResponse(conn, "")}, nil
}

// awaitOutput reads up to the next byte of standard output.
func (s *stream) awaitOutput() error {
	for s.unread == 0 {
		var header [8]byte
		if _, err := io.ReadFull(s.hijacked.Reader, header[:]); err != nil {
			return err
		}
		size := int64(binary.BigEndian.Uint32(header[4:]))
		if header[0] == stdoutFrame {
			s.unread = size
		} else if _, err := io.CopyN((*stderrHead)(s), s.hijacked.Reader, size); err != nil {
			return err
		}
	}
	return nil
}

// awaitGuest reports whether the guest has spoken. An engine may also write there why it could not start it.
func (s *stream) awaitGuest() bool {
	if s.awaitOutput() != nil {
		return false
	}
	first, err := s.hijacked.Reader.Peek(1)
	return err == nil && first[0] == wire.FirstByte
}

func (s *stream) Read(p []byte) (int, error) {
	if err := s.awaitOutput(); err != nil {
		return 0, err
	}
	n, err := s.hijacked.Reader.Read(p[:min(int64(len(p)), s.unread)])
	s.unread -= int64(n)
	return n, err
}

func (s *stream) Write(p []byte) (int, error) { return s.hijacked.Conn.Write(p) }

// Close ends both directions.
func (s *stream) Close() error { return s.hijacked.Conn.Close() }

// Stderr returns the start of what PID 1 itself wrote there: why it failed, if it did.
func (s *stream) Stderr() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.stderr)
}

type stderrHead stream

func (s *stderrHead) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stderr = append(s.stderr, p[:min(len(p), keptStderr-len(s.stderr))]...)
	return len(p), nil
}
