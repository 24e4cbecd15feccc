package session

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/lowcache/mcp-box/launcher/internal/core/box"
)

// A sink remembers the first write to the user that failed.
type sink struct {
	broken chan struct{} // closed once err is set
	once   sync.Once
	err    error
}

func newSink() *sink { return &sink{broken: make(chan struct{})} }

func (s *sink) note(err error) {
	if err != nil {
		s.once.Do(func() { s.err = err; close(s.broken) })
	}
}

// failIfLost makes lost output a failure, unless its reader simply left, as head does.
func (s *sink) failIfLost(outcome box.Outcome) box.Outcome {
	select {
	case <-s.broken:
		if !errors.Is(s.err, syscall.EPIPE) && !errors.Is(s.err, syscall.ECONNRESET) {
			return box.Failure(fmt.Sprintf("output was lost: %v; send it somewhere with room", s.err))
		}
	default:
	}
	return outcome
}

// sinkWriter is a writer whose failures a sink notes.
type sinkWriter struct {
	sink *sink
	w    io.Writer
}

func (s sinkWriter) Write(p []byte) (int, error) {
	n, err := s.w.Write(p)
	s.sink.note(err)
	return n, err
}
