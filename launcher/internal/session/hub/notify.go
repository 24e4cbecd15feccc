package hub

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

const (
	methodLog     = "notifications/message"
	methodUpdated = "notifications/resources/updated"
	maxWatched    = 1000 // resources, and subscriptions of a modern client
	// announceEvery keeps a server from making the client list all of them without pause.
	announceEvery = 500 * time.Millisecond
)

var levels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// notification passes on what the member may say for itself, and drops the rest.
func (m *member) notification(message protocol.Member) {
	h, params := m.hub, message.Params()
	if i := slices.IndexFunc(protocol.Lists, func(l protocol.List) bool { return l.Changed() == message.Method }); i >= 0 {
		h.announce(protocol.Lists[i])
		return
	}
	if message.Method == rpc.MethodCancel {
		key, id := rpc.IDKey(protocol.Get(params, "requestId")), ""
		h.locked(func() {
			id = m.asked[key]
			delete(m.asked, key)
		})
		h.withdraw(id)
		return
	} else if !m.affords(message) {
		return
	}
	params = protocol.Set(params, "", "_meta")
	switch message.Method {
	case protocol.Progress:
		token := ""
		h.locked(func() {
			x := m.open[rpc.IDKey(protocol.Get(params, "progressToken"))]
			if x != nil && x.request != nil && x.request.ctx.Err() == nil {
				token = protocol.Get(x.request.params, "_meta", "progressToken").Raw
			}
		})
		if token != "" {
			h.send(protocol.Request("", message.Method, protocol.Set(params, token, "progressToken")))
		}
	case methodLog:
		if level := slices.Index(levels, protocol.Get(params, "level").Str); level >= 0 && m.isHeard(level) {
			logger := strings.TrimSuffix(m.name+"/"+protocol.Get(params, "logger").Str, "/")
			h.send(protocol.Request("", message.Method, protocol.Set(params, protocol.Quote(logger), "logger")))
		}
	case methodUpdated:
		params = m.claimURI(params, "uri")
		uri := protocol.Get(params, "uri").Str
		h.broadcast(message.Method, params, func(l *listen) bool {
			return slices.ContainsFunc(l.uris, func(wanted string) bool { return strings.HasPrefix(uri, wanted) })
		})
	case "notifications/elicitation/complete":
		h.broadcast(message.Method, protocol.Change(params, m.claimID, "elicitationId"),
			func(*listen) bool { return false })
	}
}

// broadcast sends a notification to a client with a handshake, and on each subscription that wants it.
func (h *Hub) broadcast(method, params string, wants func(*listen) bool) {
	var messages []string
	h.locked(func() {
		if h.handshake != "" && !h.closing {
			messages = append(messages, protocol.Request("", method, params))
		}
		for _, l := range h.listens {
			if wants(l) && !h.closing {
				messages = append(messages,
					protocol.Request("", method, protocol.Set(params, l.id, "_meta", protocol.MetaSubscription)))
			}
		}
	})
	for _, message := range messages {
		h.send(message)
	}
}

// An announcement is the last word that a list has changed.
type announcement struct {
	at  time.Time
	due bool // another is waiting
}

func (h *Hub) announceAll() {
	for _, list := range protocol.Lists[:3] { // templates share the notification of resources
		h.announce(list)
	}
}

func (h *Hub) announce(list protocol.List) {
	var wait time.Duration
	var last *announcement
	h.locked(func() {
		last = cmp.Or(h.announced[list.Capability], &announcement{})
		if last.due {
			last = nil
			return
		}
		last.due, wait, h.announced[list.Capability] = true, time.Until(last.at.Add(announceEvery)), last
	})
	tell := func() {
		h.locked(func() { last.at, last.due = time.Now(), false })
		h.broadcast(list.Changed(), "", func(l *listen) bool { return protocol.Get(l.topics, list.Topic()).Bool() })
	}
	if last != nil && wait > 0 {
		time.AfterFunc(wait, tell)
	} else if last != nil {
		tell()
	}
}

// setLevel wakes no server: each is told with its next request.
func (h *Hub) setLevel(level string) protocol.Answer {
	if !slices.Contains(levels, level) {
		return protocol.Failure(rpc.CodeInvalidParams, "the level is not one of "+strings.Join(levels, ", "))
	}
	h.locked(func() { h.level = level })
	return done
}

func (q *request) level() string { return protocol.Get(q.params, "_meta", protocol.MetaLevel).Str }

// withLevel tells the member which log messages are wanted, in the params that it returns or in a request before.
func (m *member) withLevel(g *greeting, q *request, params string) string {
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	level := cmp.Or(q.level(), m.hub.level)
	switch {
	case level == "":
	case g.modern:
		return protocol.Set(params, protocol.Quote(level), "_meta", protocol.MetaLevel)
	case level != m.level && g.has("logging"):
		m.level = level
		m.postLocked(protocol.SetLevel, `{"level":`+protocol.Quote(level)+"}", nil)
	}
	return params
}

// isHeard reports whether the client wants a log message. A modern one says so in each request.
func (m *member) isHeard(level int) (heard bool) {
	m.hub.locked(func() {
		heard = m.hub.handshake != "" && level >= slices.Index(levels, m.hub.level)
		for _, x := range m.open {
			heard = heard || x.request != nil && x.request.level() != "" && level >= slices.Index(levels, x.request.level())
		}
	})
	return heard
}

// A listen is a modern client's subscription. The hub keeps it, and subscribes to each member for itself.
type listen struct {
	id, topics string
	uris       []string
	who        caller
}

func (h *Hub) listen(q *request) func() protocol.Answer {
	l := &listen{id: q.id, topics: "{}", who: q.who}
	wanted := protocol.Get(q.params, "notifications")
	for _, list := range protocol.Lists {
		if wanted.Get(list.Topic()).Bool() {
			l.topics = protocol.Set(l.topics, "true", list.Topic())
		}
	}
	for _, uri := range wanted.Get("resourceSubscriptions").Array() {
		if prefix, _ := splitURI(uri.Str); h.member(prefix) != nil && len(l.uris) < maxWatched {
			l.uris = append(l.uris, uri.Str)
		}
	}
	full := false
	h.locked(func() {
		full = len(h.listens) >= maxWatched
		if !full {
			h.listens[rpc.IDKey(gjson.Parse(q.id))] = l
		}
	})
	if full {
		return at(protocol.Failure(rpc.CodeInternal, "too many subscriptions are open; cancel some"))
	}
	granted := l.topics
	if uris, _ := json.Marshal(l.uris); l.uris != nil {
		granted = protocol.Set(granted, string(uris), "resourceSubscriptions")
	}
	h.syncWatched(l)
	h.send(protocol.Request("", protocol.Acknowledged,
		protocol.Set(`{"notifications":`+granted+"}", q.id, "_meta", protocol.MetaSubscription)))
	return at(protocol.Answer{})
}

func (h *Hub) endListen(key string) {
	var l *listen
	h.locked(func() {
		l = h.listens[key]
		delete(h.listens, key)
	})
	if l != nil {
		h.syncWatched(l)
	}
}

// syncWatched brings the members that a subscription names up to date.
func (h *Hub) syncWatched(l *listen) {
	for _, m := range h.all() {
		if slices.ContainsFunc(l.uris, func(uri string) bool { prefix, _ := splitURI(uri); return prefix == m.prefix }) {
			go m.inTurn(&request{ctx: h.ctx, who: l.who}, m.syncWatched)()
		}
	}
}

// watch carries out resources/subscribe and resources/unsubscribe.
func (h *Hub) watch(q *request, m *member, uri string) func() protocol.Answer {
	wait := m.inTurn(q, func(g *greeting) func() protocol.Answer {
		h.locked(func() {
			delete(h.watched, uri)
			if q.method == protocol.Subscribe && len(h.watched) < maxWatched {
				h.watched[uri] = true
			}
		})
		return m.syncWatched(g)
	})
	return func() protocol.Answer {
		a, kept := wait(), false
		h.locked(func() {
			if a.Error != "" {
				_, own := splitURI(uri)
				delete(h.watched, uri)
				delete(m.watched, own)
			}
			kept = h.watched[uri]
		})
		if a.Result != "" && q.method == protocol.Subscribe && !kept {
			return protocol.Failure(rpc.CodeInternal, "too many resources are subscribed to; unsubscribe from some")
		}
		return a
	}
}

// syncWatched subscribes the member to just those of its resources that the client wants.
func (m *member) syncWatched(g *greeting) func() protocol.Answer {
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	before, wanted := m.watched, slices.Collect(maps.Keys(m.hub.watched))
	for _, l := range m.hub.listens {
		wanted = append(wanted, l.uris...)
	}
	m.watched = map[string]bool{}
	for _, uri := range wanted {
		if prefix, own := splitURI(uri); prefix == m.prefix {
			m.watched[own] = true
		}
	}
	if g.modern {
		m.listenAgain(g)
		return at(done)
	}
	wait := at(done)
	change := func(method string, uris, others map[string]bool) {
		for uri := range uris {
			if !others[uri] {
				x := m.postLocked(method, `{"uri":`+protocol.Quote(uri)+"}", nil)
				wait = func() protocol.Answer { return m.own(x) }
			}
		}
	}
	change(protocol.Unsubscribe, before, m.watched)
	change(protocol.Subscribe, m.watched, before)
	return wait
}

// listenAgain replaces the hub's one subscription to a modern member. The caller holds the lock.
func (m *member) listenAgain(g *greeting) {
	topics := ""
	for _, list := range protocol.Lists {
		topics = protocol.Set(topics, "true", list.Topic())
	}
	if uris, _ := json.Marshal(slices.Sorted(maps.Keys(m.watched))); len(m.watched) > 0 {
		topics = protocol.Set(topics, string(uris), "resourceSubscriptions")
	}
	if m.listen != nil {
		m.abandonLocked(m.listen)
	}
	m.listen = m.postLocked(protocol.Listen, g.params(`{"notifications":`+topics+"}", g.who), nil)
}
