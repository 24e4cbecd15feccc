// Package hub puts many servers behind one connection.
//
// Each is a member, with a connection of its own that passes through its own filter. The hub trusts none of them:
// it gives each its own ids, names all that comes from one after that one, and waits for none on behalf of another.
package hub

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

const (
	// maxMessage is below the size at which the TypeScript SDK drops its connection, and so every server.
	maxMessage  = 10<<20 - 4<<10
	maxRequests = 10_000
)

var tooLarge = protocol.Failure(rpc.CodeInternal,
	"the answer is over the limit of 10 MiB for servers that share a connection; ask for less at once")

// A Server is a member's side of its connection.
type Server interface {
	Serve() (status int)
	// Refresh takes up a change to its entry in the spec.
	Refresh()
}

// A Starter makes the server of that name. It must not block.
type Starter func(ctx context.Context, name string, client session.Client) Server

// A Hub serves one client.
type Hub struct {
	ctx     context.Context
	stop    context.CancelCauseFunc
	client  session.Client
	start   Starter
	hungUp  chan struct{}
	servers sync.WaitGroup

	mu        sync.Mutex // also guards the members
	members   []*member
	handshake string // the params of initialize
	level     string
	requests  map[string]*request              // the client's, by rpc.IDKey
	asked     map[string]func(protocol.Answer) // ours
	lastAsked int
	listens   map[string]*listen
	watched   map[string]bool // the URIs of resources/subscribe
	announced map[string]*announcement
	closing   bool
}

// New returns a hub of the named servers.
func New(ctx context.Context, client session.Client, start Starter, names []string) *Hub {
	h := &Hub{
		client: client, start: start, hungUp: make(chan struct{}), requests: map[string]*request{},
		asked: map[string]func(protocol.Answer){}, listens: map[string]*listen{}, watched: map[string]bool{},
		announced: map[string]*announcement{},
	}
	h.ctx, h.stop = context.WithCancelCause(ctx)
	for _, name := range names {
		h.members = append(h.members, h.join(name))
	}
	return h
}

// Update gives the hub the servers that the spec has now, of which some have changed.
func (h *Hub) Update(names, changed []string) {
	h.mu.Lock()
	if h.closing {
		h.mu.Unlock()
		return
	}
	before := h.members
	h.members = nil
	for _, name := range names {
		i := slices.IndexFunc(before, func(m *member) bool { return m.name == name })
		if i < 0 || before[i].gone != "" && slices.Contains(changed, name) {
			h.members = append(h.members, h.join(name))
			continue
		}
		m := before[i]
		h.members = append(h.members, m)
		if slices.Contains(changed, name) {
			m.forget()
		}
	}
	now := h.members
	h.mu.Unlock()

	var refreshed sync.WaitGroup
	for _, m := range before {
		if !slices.Contains(now, m) {
			m.stop(session.Retired("it was taken out of the spec"))
		} else if slices.Contains(changed, m.name) {
			refreshed.Go(m.server.Refresh)
		}
	}
	session.Within(patience.list, session.Background(refreshed.Wait))
	h.announceAll()
}

func (h *Hub) locked(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *Hub) all() (members []*member) {
	h.locked(func() { members = h.members })
	return members
}

// Serve returns the exit status once the client has left and every sandbox has ended.
func (h *Hub) Serve() int {
	defer h.stop(nil)
	var handlers sync.WaitGroup
	input := session.Background(func() {
		for m, err := h.client.Conn.Receive(); err == nil; m, err = h.client.Conn.Receive() {
			h.receive(m, &handlers)
		}
	})
	select {
	case <-input:
	case <-h.ctx.Done():
	}
	close(h.hungUp) // from now on, a server that is silent for long is ended
	if h.ctx.Err() == nil {
		h.abandonAsked()
		select {
		case <-session.Background(handlers.Wait):
		case <-h.ctx.Done():
		}
	}
	h.locked(func() { h.closing = true })
	for _, m := range h.all() {
		m.pipe.Close()
	}
	h.servers.Wait()
	session.Within(time.Second, session.Background(h.awaitAnswers))
	if signal, ok := errors.AsType[session.Interrupted](context.Cause(h.ctx)); ok {
		return signal.Status()
	}
	return 0
}

// awaitAnswers lets the errors of the requests that were cut off go out.
func (h *Hub) awaitAnswers() {
	for owed := true; owed; time.Sleep(time.Millisecond) {
		h.locked(func() { owed = len(h.requests) > 0 })
	}
}

func (h *Hub) send(message string) {
	if err := h.client.Conn.Send(protocol.Line(validText(message))); err != nil {
		h.stop(session.Retired("the client stopped listening"))
	}
}

// A request is one of the client's.
type request struct {
	ctx            context.Context
	cancel         context.CancelFunc
	id             string
	method, params string
	who            caller
}

// receive waits for no server. It takes each request's place in its server's queue before it reads the next.
func (h *Hub) receive(line rpc.Message, handlers *sync.WaitGroup) {
	members, batch := protocol.ReadClient(line)
	replies := make([]string, len(members))
	var answers sync.WaitGroup
	var accepted []*request
	for i, m := range members {
		switch {
		case m.Malformed != nil && !m.Response:
			replies[i] = rpc.ErrorReply(m.ID.Raw, rpc.CodeInvalid,
				"the message is ambiguous or malformed: "+m.Malformed.Error())
		case m.Response:
			h.answered(m)
		case !m.IsRequest():
			h.notified(m)
		default:
			q, err := h.accept(m)
			if err != (protocol.Answer{}) {
				replies[i] = err.To(m.ID.Raw)
				continue
			}
			answer := h.route(q)
			accepted = append(accepted, q)
			answers.Go(func() { replies[i] = q.reply(answer()) })
		}
	}
	handlers.Go(func() {
		answers.Wait()
		replies = slices.DeleteFunc(replies, func(reply string) bool { return reply == "" })
		if len(replies) > 0 {
			h.send(strings.TrimSpace(rpc.Join(replies, batch)))
		}
		for _, q := range accepted {
			q.cancel()
		}
	})
}

// accept returns a request that can be cancelled, or the error for it.
func (h *Hub) accept(m protocol.Member) (*request, protocol.Answer) {
	q := &request{id: m.ID.Raw, method: m.Method, params: m.Params()}
	if _, err := rpc.ReadObject(m.Members.Get("params"), "name", "uri", "ref", "arguments", "_meta"); err != nil {
		return nil, protocol.Failure(rpc.CodeInvalid, "the message is ambiguous or malformed: "+err.Error())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if m.Method == protocol.Initialize && h.handshake == "" {
		h.handshake = protocol.Set(q.params, "", "_meta")
	}
	var refusal protocol.Answer
	q.who, refusal = callerOf(h.handshake, q)
	if refusal.Error != "" {
		return nil, refusal
	} else if len(h.requests) >= maxRequests {
		return nil, protocol.Failure(rpc.CodeInternal, "too many requests are waiting; let the servers answer some")
	}
	key := rpc.IDKey(m.ID)
	ctx, cancel := context.WithCancel(context.Background())
	q.ctx, h.requests[key] = ctx, q
	q.cancel = func() {
		cancel()
		h.locked(func() {
			if h.requests[key] == q {
				delete(h.requests, key)
			}
		})
	}
	return q, refusal
}

// reply returns the response in the client's era, or "" if the request is to have none.
func (q *request) reply(a protocol.Answer) string {
	if q.ctx.Err() != nil || a == (protocol.Answer{}) {
		return ""
	} else if len(a.Result)+len(a.Error) > maxMessage {
		a = tooLarge
	}
	if q.who.modern && a.Error == "" {
		a.Result = asModern(q.method, a.Result)
	}
	return a.To(q.id)
}

func (h *Hub) notified(m protocol.Member) {
	switch m.Method {
	case rpc.MethodCancel:
		key := rpc.IDKey(protocol.Get(m.Params(), "requestId"))
		var q *request
		h.locked(func() { q = h.requests[key] })
		if q != nil {
			q.cancel()
		}
		h.endListen(key)
	case "notifications/roots/list_changed":
		for _, member := range h.all() {
			if g := member.greeted(); g != nil && !g.modern {
				member.put(protocol.Request("", m.Method, ""))
			}
		}
	}
}
