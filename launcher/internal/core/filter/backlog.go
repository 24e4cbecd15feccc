package filter

import (
	"errors"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
)

const maxBacklog = 4 * rpc.MaxLine // bytes

// A backlog holds the client's lines that wait. Under a lock a call waits for the server to
// list its tools, which a busy server does only once it is free; with a Tracker it waits for
// a snapshot. Later lines keep their place behind that call.
type backlog struct {
	mu       sync.Mutex
	changed  sync.Cond
	lines    []clientLine
	bytes    int
	requests map[string]*clientMessage // by rpc.IDKey
}

// forwardInTurn lets nothing wait that the server may need in order to become
// free: answers to its own requests, and cancellations. Nor does a ping wait.
func (f *Filter) forwardInTurn(line clientLine) {
	hasCall := slices.ContainsFunc(line.members, func(m *clientMessage) bool { return m.is(rpc.MethodCall) })
	isPing := !line.batch && line.members[0].is("ping")
	if isPing || !hasCall && f.backlog.empty() {
		f.forward(line)
		return
	}
	waiting := line.only(func(m *clientMessage) bool { return !m.freesServer() })
	switch {
	case len(waiting.members) == 0:
	case f.backlog.full(): // To stop reading would hold up the cancellations behind it.
		for _, m := range waiting.members {
			m.turnedAway = errors.New("too much is waiting for the server; let it answer first")
		}
		f.forward(waiting)
	case f.backlog.add(waiting):
		go f.workOffBacklog()
	}
	if urgent := line.only((*clientMessage).freesServer); len(urgent.members) > 0 {
		f.forward(urgent)
	}
}

func (m *clientMessage) freesServer() bool {
	return m.Response || m.is(rpc.MethodCancel) || m.is("tasks/cancel")
}

func (m *clientMessage) wasCancelled() bool {
	select {
	case <-m.cancelled:
		return true
	default:
		return false
	}
}

// only returns the line with just some of its members.
func (l clientLine) only(keep func(*clientMessage) bool) clientLine {
	part := clientLine{batch: l.batch}
	var texts []string
	for _, m := range l.members {
		if keep(m) {
			part.members, texts = append(part.members, m), append(texts, m.Raw)
		}
	}
	if len(texts) == len(l.members) {
		return l
	}
	part.text = rpc.Join(texts, l.batch)
	return part
}

// workOffBacklog checks and forwards the waiting lines in order, until there are none.
func (f *Filter) workOffBacklog() {
	for more := true; more; more = f.backlog.dropFirst() {
		line := f.backlog.first()
		for _, m := range line.members {
			if !m.is(rpc.MethodCall) || m.wasCancelled() || f.decideByName(m.tool()).Refused() {
				continue
			}
			if f.Pinned != nil {
				m.againstLock = f.checkDrift(m)
			}
			if f.Tracker != nil {
				m.untracked = f.Tracker.Prepare()
			}
		}
		f.forward(line)
		f.progress.Add(1)
	}
}

// add reports whether line is the only one, so that no one is working on the
// backlog yet.
func (b *backlog) add(line clientLine) (alone bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.requests == nil {
		b.requests = map[string]*clientMessage{}
	}
	for _, m := range line.members {
		if m.ID.Exists() {
			m.cancelled = make(chan struct{})
			b.requests[rpc.IDKey(m.ID)] = m
		}
	}
	b.lines, b.bytes = append(b.lines, line), b.bytes+len(line.text)
	return len(b.lines) == 1
}

func (b *backlog) first() clientLine {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lines[0]
}

func (b *backlog) dropFirst() (more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range b.lines[0].members {
		if key := rpc.IDKey(m.ID); b.requests[key] == m {
			delete(b.requests, key)
		}
	}
	b.bytes -= len(b.lines[0].text)
	b.lines[0] = clientLine{}
	b.lines = b.lines[1:]
	b.changed.Broadcast()
	return len(b.lines) > 0
}

// cancel keeps a request that is still waiting from ever reaching the server.
func (b *backlog) cancel(id gjson.Result) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m := b.requests[rpc.IDKey(id)]; m != nil {
		close(m.cancelled)
		delete(b.requests, rpc.IDKey(id))
	}
}

func (b *backlog) full() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes > maxBacklog || len(b.lines) >= maxPending
}

func (b *backlog) empty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.lines) == 0
}

func (b *backlog) awaitEmpty() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.lines) > 0 {
		b.changed.Wait()
	}
}
