package lazy

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	slotTimeout  = time.Minute
	slotInterval = 250 * time.Millisecond
)

// Slots bound how many sandboxes some servers have at once. When all are taken, the one that
// has been idle the longest is ended; when all are busy, a start waits its turn.
type Slots struct {
	taken chan struct{}

	mu      sync.Mutex
	holders map[*life]bool // and whether each has been told to end
	waiters int
}

// NewSlots returns n of them.
func NewSlots(n int) *Slots { return &Slots{taken: make(chan struct{}, n), holders: map[*life]bool{}} }

func (s *Slots) take(l *life) error {
	tooLong := fmt.Errorf("all %d sandboxes stayed busy for %v; try again, or raise --max-sandboxes", cap(s.taken), slotTimeout)
	ctx, cancel := context.WithTimeoutCause(l.ctx, slotTimeout, tooLong)
	defer cancel()
	s.change(func() { s.waiters++ })
	go func() { // apart from the wait below, which would otherwise lose its place
		for ctx.Err() == nil {
			s.evict()
			time.Sleep(slotInterval)
		}
	}()
	select {
	case s.taken <- struct{}{}:
		s.change(func() { s.waiters--; s.holders[l] = false })
		return nil
	case <-ctx.Done():
		s.change(func() { s.waiters-- })
		return context.Cause(ctx)
	}
}

func (s *Slots) release(l *life) {
	s.change(func() { delete(s.holders, l) })
	<-s.taken
}

func (s *Slots) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// evict ends one idle sandbox, unless enough are free or ending for all who wait.
func (s *Slots) evict() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var oldest *life
	var since time.Time
	staying := 0
	for l, leaving := range s.holders {
		if leaving {
			continue
		}
		staying++
		l.server.mu.Lock()
		if !l.busy() && (oldest == nil || l.lastUsed.Before(since)) {
			oldest, since = l, l.lastUsed
		}
		l.server.mu.Unlock()
	}
	if oldest == nil || staying+s.waiters <= cap(s.taken) {
		return
	}
	oldest.server.mu.Lock()
	defer oldest.server.mu.Unlock()
	if s.holders[oldest] = !oldest.busy(); s.holders[oldest] {
		oldest.retire(fmt.Sprintf("it was idle, and another needed its place among the sandboxes, of which %d may run at once", cap(s.taken)))
	}
}
