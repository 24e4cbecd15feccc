package lazy

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

const (
	maxListens       = 1000
	handshakeTimeout = 2 * time.Minute
	settleTimeout    = 250 * time.Millisecond // some servers ignore a ping
)

// setup is what the client has told the server, and each new sandbox must hear again.
type setup struct {
	handshake, greeting string // the params and the result of initialize
	initialized         bool
	level               string            // the params of logging/setLevel
	subscribed          map[string]string // and of resources/subscribe, by URI
	identity            string            // the _meta of a modern client's last request
	listens             map[string]*listen
}

// A listen is a modern client's subscription, which stays unanswered while it lives.
type listen struct {
	id, params   string
	acknowledged bool
}

func digest(a protocol.Answer) string { return state.Hash(protocol.Normal(a.Result)) }

// remember notes an answer that the client is given.
func (s *Server) remember(q *request, answer protocol.Answer) {
	if _, lists := protocol.ListOf(q.method); lists && q.client != "" && len(s.told) < maxEntries {
		s.told[q.question] = digest(answer)
	}
	switch uri := protocol.Get(q.sent, "uri").Str; {
	case answer.Error != "":
	case q.method == protocol.Initialize:
		s.setup.handshake, s.setup.greeting = q.sent, strings.Clone(answer.Result)
	case q.method == protocol.SetLevel:
		s.setup.level = q.sent
	case q.method == protocol.Subscribe:
		s.setup.subscribed[uri] = q.sent
	case q.method == protocol.Unsubscribe:
		delete(s.setup.subscribed, uri)
	}
}

// withListChanged promises word of each change to a list, since any may change with a new sandbox.
func withListChanged(greeting string) string {
	for _, list := range protocol.Lists {
		has := protocol.Get(greeting, "capabilities", list.Capability)
		if has.IsObject() && !has.Get("listChanged").Bool() {
			greeting = protocol.Set(greeting, "true", "capabilities", list.Capability, "listChanged")
		}
	}
	return greeting
}

// listenAsleep accepts a subscription to lists, which cannot change while no sandbox runs.
func (s *Server) listenAsleep(m protocol.Member, q *request) bool {
	wanted := protocol.Get(q.sent, "notifications")
	if len(wanted.Get("resourceSubscriptions").Array()) > 0 || len(s.setup.listens) >= maxListens || q.client == "" {
		return false
	}
	for _, e := range s.shelf.read(q.client) {
		if e.Error == "" { // so it speaks this era
			s.setup.listens[rpc.IDKey(m.ID)] = &listen{q.id, q.sent, true}
			params := protocol.Set("", protocol.Set(wanted.Raw, "", "resourceSubscriptions"), "notifications")
			s.tell(protocol.Request("", protocol.Acknowledged,
				protocol.Set(params, q.id, "_meta", protocol.MetaSubscription)))
			return true
		}
	}
	return false
}

// announce tells the client that a list has changed.
func (s *Server) announce(list protocol.List) {
	if protocol.Get(s.setup.greeting, "capabilities", list.Capability).Exists() {
		s.tell(protocol.Request("", list.Changed(), ""))
	}
	for _, l := range s.setup.listens {
		if protocol.Get(l.params, "notifications", list.Topic()).Bool() {
			s.tell(protocol.Request("", list.Changed(), protocol.Set("", l.id, "_meta", protocol.MetaSubscription)))
		}
	}
}

// replay brings a new sandbox to where the client thinks that it is, and then gives it the waiting requests.
func (s *Server) replay(l *life) error {
	var handshake string
	var initialized bool
	s.locked(func() { handshake, initialized = s.setup.handshake, s.setup.initialized })
	if handshake != "" {
		answer, answered := l.await(protocol.Initialize, handshake, handshakeTimeout)
		if !answered {
			return errors.New("the server did not answer the handshake")
		}
		s.locked(func() { s.compareGreeting(l, answer) })
		if answer.Refused() {
			return fmt.Errorf("the server now refuses the handshake (%s); reconnect the client", answer.Complaint())
		} else if answer.Error != "" {
			return errors.New(answer.Complaint())
		}
	}
	if initialized {
		l.pipe.Put(protocol.Line(protocol.Request("", protocol.Initialized, "")))
		l.await(protocol.Ping, "", settleTimeout) // lets it finish what that notification starts
	}
	if why, retired := errors.AsType[session.Retired](context.Cause(l.ctx)); retired {
		return why // and the waiting requests are for the next sandbox
	}
	s.locked(func() { s.resume(l) })
	return nil
}

// resume does not wait for the answers, since a server takes requests in order.
func (s *Server) resume(l *life) {
	if s.setup.level != "" {
		l.ask(protocol.SetLevel, s.setup.level, func(protocol.Answer) {})
	}
	for _, params := range s.setup.subscribed {
		l.ask(protocol.Subscribe, params, func(protocol.Answer) {})
	}
	for _, listen := range s.setup.listens {
		l.pipe.Put(protocol.Line(protocol.Request(listen.id, protocol.Listen, listen.params)))
	}
	s.compareLists(l)
	l.ready = true
	s.forwardWaiting(l)
	l.touch()
}

func (s *Server) compareGreeting(l *life, answer protocol.Answer) {
	answer.Result = withListChanged(answer.Result)
	l.record(clientOf(s.setup.handshake, ""), question{protocol.Initialize, "{}"}, answer)
	terms := func(greeting string) string {
		return protocol.Normal(gjson.Get(greeting, "[protocolVersion,capabilities,instructions]").Raw)
	}
	if answer.Error == "" && terms(answer.Result) != terms(s.setup.greeting) {
		const news = "the server's capabilities or instructions have changed since the client connected; reconnect it to get them"
		s.Label.Warnf(news)
		s.setup.greeting, s.lost = answer.Result, strings.TrimSpace(s.lost+"\nmcp-box: "+news)
	}
}

// compareLists asks again for all that is in the record or that the client has, and announces what differs.
func (s *Server) compareLists(l *life) {
	client, meta := clientOf(s.setup.handshake, s.setup.identity), s.setup.identity
	if s.setup.handshake != "" {
		meta = ""
	}
	questions := map[question]bool{}
	for _, e := range l.shelf.read(client) {
		questions[e.question] = e.method != protocol.Initialize && e.method != protocol.SetLevel
	}
	for q := range s.told {
		questions[q] = true
	}
	for q, wanted := range questions {
		if !wanted {
			continue
		}
		l.ask(q.method, protocol.Set(q.params, meta, "_meta"), func(answer protocol.Answer) {
			if q.method == protocol.Discover {
				answer.Result = withListChanged(answer.Result)
			}
			if answer.Error != "" && !answer.Refused() {
				return // the sandbox is ending
			}
			l.record(client, q, answer)
			list, _ := protocol.ListOf(q.method)
			if had, told := s.told[q]; told && had != digest(answer) {
				delete(s.told, q)
				if l.number == 1 { // so what the client has is the record's
					l.renewed[list.Changed()] = func() { l.shelf.put(client, entry{question: question{q.method, "{}"}}) }
				}
				s.announce(list)
			}
		})
	}
}
