package web

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

// maxHeld bounds the bytes that wait for a client to open a stream.
const maxHeld = 1 << 20

// A linkKey finds a session. One with a handshake has an id. Modern requests have none,
// and share a session if they have the same token and say the same of their client.
type linkKey struct{ token, server, id, identity string }

// A link is a session: one connection to a server, and the HTTP responses that wait on it.
type link struct {
	linkKey
	owner  *Server
	pipe   *protocol.Pipe
	cancel context.CancelCauseFunc
	done   chan struct{} // closed once the server has ended

	// The owner's lock guards these.
	users    int
	lastUsed time.Time
	expiry   *time.Timer

	mu         sync.Mutex
	byID       map[string]*waiter // by the rpc.IDKey of the id that the server sees
	outlets    []*outlet          // of POSTs, the oldest first
	standalone *outlet
	held       []string
	heldBytes  int
	lastID     int
}

// A waiter is a request that has no answer yet.
type waiter struct {
	outlet       *outlet
	method       string
	id, progress string // the client's own
	sentID       string
	progressKey  string // as the server has it
}

func (l *link) modern() bool { return l.identity != "" }

func (l *link) end(why string) { l.cancel(session.Retired(why)) }

func (l *link) release() {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	l.users, l.lastUsed = l.users-1, time.Now()
	if l.owner.links[l.linkKey] == l {
		l.expiry.Reset(l.owner.SessionIdle)
	}
}

func (l *link) expire() {
	l.owner.mu.Lock()
	defer l.owner.mu.Unlock()
	if l.users == 0 && time.Since(l.lastUsed) >= l.owner.SessionIdle {
		l.owner.remove(l, fmt.Sprintf("its session was idle for %v", l.owner.SessionIdle))
	}
}

// put gives the server a POST's messages, and returns where their answers will come, if any will.
func (l *link) put(b body, events bool) (*outlet, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	out := newOutlet(events, b.batch)
	waiters := map[string]*waiter{}
	for _, m := range b.members {
		cancelled := rpc.IDKey(protocol.Get(m.Params(), "requestId"))
		if m.Method == rpc.MethodCancel && l.byID[cancelled] != nil {
			go l.byID[cancelled].outlet.pass(delivery{answers: true})
			delete(l.byID, cancelled)
		}
		if !m.IsRequest() {
			continue
		}
		id, progress := m.ID, protocol.Get(m.Params(), "_meta", "progressToken")
		w := &waiter{outlet: out, method: m.Method, id: id.Raw, progress: progress.Raw}
		if l.modern() { // whose clients know nothing of each other's ids
			l.lastID++
			id = gjson.Parse(strconv.Itoa(l.lastID))
			progress = id
			b.line = protocol.Line(protocol.Change(protocol.Set(m.Raw, id.Raw, "id"),
				func(gjson.Result) string { return id.Raw }, "params", "_meta", "progressToken"))
		}
		if l.byID[rpc.IDKey(id)] != nil || waiters[rpc.IDKey(id)] != nil {
			return nil, errors.New("a request with that id is still waiting; give each its own")
		}
		w.sentID, w.progressKey, waiters[rpc.IDKey(id)] = id.Raw, rpc.IDKey(progress), w
		out.events = out.events || m.Method == protocol.Listen
		out.listens, out.opens = m.Method == protocol.Listen, m.Method == protocol.Initialize
	}
	l.pipe.Put(b.line)
	out.owed = len(waiters)
	if out.owed == 0 {
		return nil, nil
	}
	for key, w := range waiters {
		l.byID[key] = w
	}
	l.outlets = append(l.outlets, out)
	return out, nil
}

// openStandalone replaces the stream for what belongs to no request.
func (l *link) openStandalone() *outlet {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.standalone != nil {
		go l.standalone.pass(delivery{answers: true})
	}
	l.standalone = newOutlet(true, false)
	l.standalone.owed, l.standalone.listens = 1, true
	l.standalone.first, l.held, l.heldBytes = l.held, nil, 0
	return l.standalone
}

// close forgets an outlet, and returns the client's ids of the requests that it still waited for.
func (l *link) close(out *outlet) (unanswered []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.standalone == out {
		l.standalone = nil
	}
	l.outlets = slices.DeleteFunc(l.outlets, func(o *outlet) bool { return o == out })
	for key, w := range l.byID {
		if w.outlet != out {
			continue
		}
		delete(l.byID, key)
		unanswered = append(unanswered, w.id)
		if l.modern() { // with a handshake, a lost stream cancels nothing
			l.pipe.Put(protocol.Line(protocol.Request("", rpc.MethodCancel, `{"requestId":`+w.sentID+"}")))
		}
	}
	return unanswered
}

// deliver takes a line of the server's. It never fails, since the client may open another stream.
func (l *link) deliver(line rpc.Message) error {
	members, _ := protocol.Read(line)
	for _, m := range members {
		if out, d := l.route(m); out != nil {
			out.pass(d)
		}
	}
	return nil
}

func (l *link) route(m protocol.Member) (*outlet, delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := delivery{text: m.Raw, answers: m.Response}
	if m.Response {
		w := l.byID[rpc.IDKey(m.ID)]
		delete(l.byID, rpc.IDKey(m.ID))
		if w == nil {
			return nil, d
		} else if l.modern() {
			d.text = protocol.Set(m.Raw, w.id, "id")
		}
		if w.method == protocol.Listen {
			d.text = protocol.Change(d.text, func(gjson.Result) string { return w.id }, "result", "_meta",
				protocol.MetaSubscription)
		}
		return w.outlet, d
	}
	if id := protocol.Get(m.Params(), "_meta", protocol.MetaSubscription); id.Exists() && l.modern() {
		if w := l.byID[rpc.IDKey(id)]; w != nil {
			return w.outlet, delivery{text: protocol.Set(m.Raw, w.id, "params", "_meta", protocol.MetaSubscription)}
		}
		return nil, d
	}
	if m.Method == protocol.Progress {
		key := rpc.IDKey(protocol.Get(m.Params(), "progressToken"))
		for _, w := range l.byID {
			if w.progressKey == key && w.progress != "" && w.outlet.events {
				return w.outlet, delivery{text: protocol.Set(m.Raw, w.progress, "params", "progressToken")}
			}
		}
	}
	if l.modern() && m.IsRequest() {
		if l.pipe.Unread() < maxUnread {
			l.pipe.Put(protocol.Line(rpc.ErrorReply(m.ID.Raw, rpc.CodeNoMethod,
				"a client without a handshake takes no requests")))
		}
		return nil, d
	} else if l.modern() && m.Method != "notifications/message" {
		return nil, d
	}
	return l.anyOutlet(m), d
}

// anyOutlet chooses a stream for what names no request. News goes on the one
// that is kept for it; a question or a log line is most likely about the latest call.
func (l *link) anyOutlet(m protocol.Member) *outlet {
	isNews := !m.IsRequest() && m.Method != "notifications/message"
	if isNews && l.standalone != nil {
		return l.standalone
	}
	for _, out := range slices.Backward(l.outlets) {
		if out.events && !out.listens && l.owes(out) {
			return out
		}
	}
	if l.standalone == nil && !l.modern() && l.heldBytes+len(m.Raw) <= maxHeld {
		l.held, l.heldBytes = append(l.held, strings.Clone(m.Raw)), l.heldBytes+len(m.Raw)
	}
	return l.standalone
}

// owes reports whether an outlet stays open for more.
func (l *link) owes(out *outlet) bool {
	for _, w := range l.byID {
		if w.outlet == out {
			return true
		}
	}
	return false
}
