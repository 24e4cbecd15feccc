package hub

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/time/rate"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

// What one member can take of what all share.
const (
	maxOpen      = 1000     // requests that it has not answered
	maxUnread    = 64 << 20 // bytes that it has not read
	maxQuestions = 32       // requests of its own that the client has not answered
	maxDepth     = 120      // of a message; some clients drop the connection at 128
	// ownTimeout ends the wait for a handshake or a list, which may include an install.
	ownTimeout = 5 * time.Minute
	perSecond  = 1 << 20 // bytes of those and of its notifications, each of which counts as 1 KiB more
)

// A member is one server. The hub's lock guards it.
type member struct {
	hub          *Hub
	name, prefix string
	server       Server
	stop         context.CancelCauseFunc
	pipe         *protocol.Pipe
	ration       *rate.Limiter

	gone     string // why it takes no more requests
	greeting *greeting
	lastTurn chan struct{} // closed once the last request is in the pipe
	lastID   int
	open     map[string]*exchange // by rpc.IDKey
	parked   map[string]*exchange // by the requestState that brings the client back to it
	asked    map[string]string    // the id that the client knows each of its requests by
	lists    map[protocol.List]*listing
	names    map[string]string // its own, by those that had to be changed
	level    string
	watched  map[string]bool // by its own URIs
	listen   *exchange
	flooded  bool
	changed  bool // in the spec, since it said what it can do
	queued   int  // requests that wait for their turn
}

// An exchange is a request to a member.
type exchange struct {
	number    int
	answer    chan protocol.Answer
	request   *request      // the client's, unless the hub asks for itself
	questions chan question // set if the server's own requests are to travel in a result
	pending   question      // the one that did
}

func (h *Hub) join(name string) *member {
	m := &member{
		hub: h, name: name, prefix: prefixOf(name),
		ration: rate.NewLimiter(perSecond, 2*maxMessage), lastTurn: make(chan struct{}),
		open: map[string]*exchange{}, parked: map[string]*exchange{}, asked: map[string]string{},
		lists: map[protocol.List]*listing{}, names: map[string]string{}, watched: map[string]bool{},
	}
	close(m.lastTurn)
	ctx, stop := context.WithCancelCause(h.ctx)
	m.pipe, m.stop = protocol.NewPipe(m.receive), stop
	m.server = h.start(ctx, name, session.Client{Conn: m.pipe, HungUp: h.hungUp, Log: h.client.Log})
	h.servers.Go(func() {
		m.server.Serve()
		m.pipe.Close()
		stop(session.Retired("it was stopped; restart the client to have it back"))
		h.locked(func() {
			m.gone = fmt.Sprintf("the server %s has ended: %v", name, context.Cause(ctx))
			for _, x := range m.open {
				x.answer <- protocol.Failure(rpc.CodeInternal, m.gone)
			}
			clear(m.open)
		})
		go h.announceAll()
	})
	return m
}

// forget drops what the member said under its earlier entry in the spec.
func (m *member) forget() {
	clear(m.lists)
	m.changed = true
	if m.greeting != nil && m.greeting.failed() {
		m.greeting = nil
	}
}

func (m *member) warnf(format string, args ...any) { session.Label(m.name+": ").Warnf(format, args...) }

func (m *member) put(message string) {
	if m.pipe.Unread() <= maxUnread {
		m.pipe.Put(protocol.Line(message))
	}
}

// post sends a request under an id of the hub's, which is its progress token too. q may be nil.
func (m *member) post(method, params string, q *request) *exchange {
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	return m.postLocked(method, params, q)
}

func (m *member) postLocked(method, params string, q *request) *exchange {
	m.lastID++
	x, id := &exchange{number: m.lastID, answer: make(chan protocol.Answer, 1), request: q}, strconv.Itoa(m.lastID)
	if m.gone != "" {
		x.answer <- protocol.Failure(rpc.CodeInternal, m.gone)
		return x
	} else if len(m.open) >= maxOpen || m.pipe.Unread() > maxUnread {
		x.answer <- m.overloaded()
		return x
	}
	if q != nil && q.who.modern && !m.greeting.modern && q.method != "completion/complete" {
		x.questions = make(chan question, maxQuestions)
	}
	m.open[x.key()] = x
	params = protocol.Change(params, func(gjson.Result) string { return id }, "_meta", "progressToken")
	m.pipe.Put(protocol.Line(protocol.Request(id, method, params)))
	return x
}

func (m *member) overloaded() protocol.Answer {
	return protocol.Failure(rpc.CodeInternal, "too much is waiting for the server "+m.name+"; let it answer first")
}

func (x *exchange) key() string { return rpc.IDKey(gjson.Parse(strconv.Itoa(x.number))) }

// own waits for the answer to a request that the hub made for itself.
func (m *member) own(x *exchange) protocol.Answer {
	select {
	case a := <-x.answer:
		return a
	case <-time.After(ownTimeout):
		m.abandon(x)
		return protocol.Failure(rpc.CodeInternal, fmt.Sprintf("the server %s did not answer within %v", m.name, ownTimeout))
	}
}

// abandon cancels an exchange, unless it is over.
func (m *member) abandon(x *exchange) {
	m.hub.locked(func() { m.abandonLocked(x) })
}

func (m *member) abandonLocked(x *exchange) {
	if m.open[x.key()] == x {
		delete(m.open, x.key())
		m.dropQuestions(x)
		m.pipe.Put(protocol.Line(protocol.Request("", rpc.MethodCancel, fmt.Sprintf(`{"requestId":%d}`, x.number))))
	}
}

// inTurn returns what runs send after every earlier one, and then waits as send says.
func (m *member) inTurn(q *request, send func(*greeting) func() protocol.Answer) func() protocol.Answer {
	var before chan struct{}
	turn := make(chan struct{})
	m.hub.locked(func() {
		if m.queued < maxOpen {
			before, m.lastTurn, m.queued = m.lastTurn, turn, m.queued+1
		}
	})
	if before == nil {
		return at(m.overloaded())
	}
	g := m.greet(q.who, true)
	return func() protocol.Answer {
		<-before
		wait := at(protocol.Answer{})
		select {
		case <-q.ctx.Done():
		case <-g.done:
			wait = at(g.Answer)
			if g.Error == "" && q.ctx.Err() == nil {
				wait = send(g)
			}
		}
		m.hub.locked(func() { m.queued-- })
		close(turn)
		return wait()
	}
}

// relay passes on a request of the client's, with the params that own returns.
func (m *member) relay(q *request, own func() string) func() protocol.Answer {
	wait := m.inTurn(q,
		func(g *greeting) func() protocol.Answer { return m.translate(g, q, protocol.Set(own(), "", "task")) })
	return func() protocol.Answer {
		a := wait()
		if a.Result != "" {
			a.Result = m.claimResult(q.method, a.Result)
		} else if a.Error != "" {
			a.Error = m.claimError(a.Error)
		}
		return a
	}
}

// receive takes a line of the member's. It waits for nothing but the client.
func (m *member) receive(line rpc.Message) error {
	members, _ := protocol.Read(line)
	for _, message := range members {
		switch {
		case message.Malformed != nil:
		case message.Response:
			a := wellFormed(protocol.AnswerIn(message.Envelope))
			m.hub.locked(func() {
				if x := m.open[rpc.IDKey(message.ID)]; x != nil {
					delete(m.open, x.key())
					m.dropQuestions(x)
					x.answer <- a
				}
			})
		case message.IsRequest():
			m.question(message)
		default:
			m.notification(message)
		}
	}
	return nil
}

// wellFormed returns an answer that no client drops its connection for. It keeps no more of its line than that.
func wellFormed(a protocol.Answer) protocol.Answer {
	if text := a.Result + a.Error; len(text) > maxMessage {
		return tooLarge
	} else if rpc.Deeper(text, maxDepth) {
		return protocol.Failure(rpc.CodeInternal, fmt.Sprintf("the server's answer is nested more than %d deep", maxDepth))
	} else if a.Error != "" {
		failure := gjson.Parse(a.Error)
		made := fmt.Sprintf(`{"code":%d,"message":%s}`, int32(failure.Get("code").Int()),
			protocol.Quote(failure.Get("message").String()))
		return protocol.Answer{Error: protocol.Set(made, failure.Get("data").Raw, "data")}
	}
	result := gjson.Parse(a.Result)
	_, err := rpc.ReadObject(result, "content", "contents", "messages", "inputRequests", "_meta")
	if err != nil || !result.IsObject() {
		return protocol.Failure(rpc.CodeInternal, "the server's result is ambiguous, or is not an object")
	}
	return protocol.Answer{Result: strings.Clone(a.Result)}
}

// affords reports whether a message that the member sent unasked is within its share.
func (m *member) affords(message protocol.Member) bool {
	if len(message.Raw) <= maxMessage && !rpc.Deeper(message.Raw, maxDepth) &&
		m.ration.AllowN(time.Now(), len(message.Raw)+1<<10) {
		return true
	}
	m.hub.locked(func() {
		if !m.flooded {
			m.warnf("the server sends more than %d MiB a second unasked; the rest is dropped", perSecond>>20)
		}
		m.flooded = true
	})
	return false
}
