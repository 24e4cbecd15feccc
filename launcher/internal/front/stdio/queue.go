package stdio

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"
)

const (
	queuedBytes = 2 << 20
	flushLimit  = 200 * time.Millisecond
)

// queue is a writer that never blocks. Some clients never read our stderr, and
// a full pipe there must not stall the protocol; what does not fit is dropped.
type queue struct {
	pieces chan []byte
	size   atomic.Int64
}

func newQueue(w io.Writer) *queue {
	q := &queue{pieces: make(chan []byte, 8192)}
	go func() {
		for piece := range q.pieces {
			_, _ = w.Write(piece)
			q.size.Add(-int64(len(piece)))
		}
	}()
	return q
}

func (q *queue) Write(p []byte) (int, error) {
	if q.size.Add(int64(len(p))) <= queuedBytes {
		select {
		case q.pieces <- bytes.Clone(p):
			return len(p), nil
		default:
		}
	}
	q.size.Add(-int64(len(p)))
	return len(p), nil
}

func (q *queue) flush() {
	for deadline := time.Now().Add(flushLimit); q.size.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}
