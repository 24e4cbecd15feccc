package lazy

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	slotTimeout  = time.Minute
	slotInterval = 250 * time.Millisecond
	stuckAfter   = 20 * time.Second // without an answer to a handshake or a listing
)

// Slots bound how many sandboxes some servers have at once. When all are taken, the one that
// has been idle the longest is ended; when all are busy, a start waits its turn.
type Slots struct {
	taken chan struct{}

	mu      sync.Mutex
	holders map[*life]bool // and whether each has been told to end
	waiters int
	opening map[string]chan struct{} // by server
}

// NewSlots returns n of them.
func NewSlots(n int) *Slots {
	return &Slots{taken: make(chan struct{}, n), holders: map[*life]bool{}, opening: map[string]chan struct{}{}}
}

// take waits for a slot. Only a few sandboxes of one server start just to be greeted or to list: the
// first makes the record for the rest, and a server that never answers must not take every slot.
func (s *Slots) take(l *life) (release func(), err error) {
	tooLong := fmt.Errorf("no sandbox became free within %v; try again, or raise --max-sandboxes", slotTimeout)
	ctx, cancel := context.WithTimeoutCause(l.ctx, slotTimeout, tooLong)
	defer cancel()
	opened := func() {}
	if _, work := l.wanted(); !work {
		var opening chan struct{}
		s.change(func() {
			opening = cmp.Or(s.opening[l.server.Name], make(chan struct{}, max(1, cap(s.taken)/8)))
			s.opening[l.server.Name] = opening
		})
		select {
		case opening <- struct{}{}:
			opened = sync.OnceFunc(func() { <-opening })
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	l.server.locked(func() { l.opened = opened })
	if any, _ := l.wanted(); !any {
		err = errUnneeded
	} else {
		err = s.await(ctx, l)
	}
	if err != nil {
		opened()
		return nil, err
	}
	return func() {
		opened()
		s.change(func() { delete(s.holders, l) })
		<-s.taken
	}, nil
}

func (s *Slots) await(ctx context.Context, l *life) error {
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
		if l.dispensable() && (oldest == nil || l.lastUsed.Before(since)) {
			oldest, since = l, l.lastUsed
		}
		l.server.mu.Unlock()
	}
	if oldest == nil || staying+s.waiters <= cap(s.taken) {
		return
	}
	oldest.server.mu.Lock()
	defer oldest.server.mu.Unlock()
	s.holders[oldest] = oldest.dispensable()
	if s.holders[oldest] {
		oldest.retire(fmt.Sprintf("it was idle, and another needed its place among the sandboxes, of which %d may run at once", cap(s.taken)))
	}
}
