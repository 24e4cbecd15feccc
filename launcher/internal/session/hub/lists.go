package hub

import (
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

const (
	maxPages       = 1000
	maxListed      = 4 << 20         // bytes of one member's list
	maxPage        = 8 << 20         // and of one of ours
	engineInterval = 3 * time.Second // between two tries of an engine that is down
)

// A listing is one kind of list of one member.
type listing struct {
	items    []string // the last that it gave, as the client sees them
	known    bool
	fetching chan struct{} // closed when the latest request for it is over
	deadline time.Time
	retry    *time.Timer
	failed   bool
	passedBy bool // the client was answered without waiting for that
}

// list answers with every member's items. Its cursor is the name of the member that the next page starts with.
func (h *Hub) list(q *request, list protocol.List) protocol.Answer {
	members := h.all()
	if cursor := protocol.Get(q.params, "cursor").Str; cursor != "" {
		i := slices.IndexFunc(members, func(m *member) bool { return m.name == cursor })
		if i < 0 {
			return protocol.Failure(rpc.CodeInvalidParams, "that cursor is no longer valid; list from the start")
		}
		members = members[i:]
	}
	waits := make([]func() []string, len(members))
	for i, m := range members {
		waits[i] = m.list(q.who, list)
	}
	var page []string
	size, next := 0, ""
	for i, wait := range waits {
		items := strings.Join(wait(), ",")
		size += len(items)
		if size > maxPage {
			next = protocol.Quote(members[i].name)
			break
		} else if items != "" {
			page = append(page, items)
		}
	}
	return protocol.Answer{Result: protocol.Set(`{"`+list.Key+`":[`+strings.Join(page, ",")+"]}", next, "nextCursor")}
}

// list asks the member, unless it is being asked, and returns what waits a while for that and gives its latest items.
func (m *member) list(who caller, list protocol.List) func() []string {
	g := m.greet(who, false)
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	l := m.lists[list]
	if l == nil {
		l = &listing{}
		m.lists[list] = l
	}
	if l.fetching == nil || isClosed(l.fetching) {
		l.fetching, l.passedBy = make(chan struct{}), false
		switch {
		case !isClosed(g.done):
			l.deadline = g.began.Add(patience.list)
		case l.known || m.isOverdue():
			l.deadline = time.Now().Add(patience.listAgain)
		default:
			l.deadline = time.Now().Add(patience.list)
		}
		go m.fetch(g, who, list, l)
	}
	fetching, deadline := l.fetching, l.deadline
	return func() (items []string) {
		session.Within(time.Until(deadline), fetching)
		m.hub.locked(func() {
			l.passedBy = l.passedBy || !isClosed(fetching)
			if m.gone == "" {
				items = l.items
			}
		})
		return items
	}
}

// isOverdue reports whether the member is late with some list already.
func (m *member) isOverdue() bool {
	for _, l := range m.lists {
		if l.passedBy && !isClosed(l.fetching) {
			return true
		}
	}
	return false
}

// fetch keeps the last items if it fails, so that a call can still say why.
func (m *member) fetch(g *greeting, who caller, list protocol.List, l *listing) {
	<-g.done
	items, failure := []string(nil), protocol.Answer{Error: g.Error}
	mayHave := g.has(list.Capability)
	m.hub.locked(func() { mayHave = mayHave || m.changed })
	if g.Error == "" && mayHave {
		items, failure = m.pages(g, who, list)
	}
	news := false
	m.hub.locked(func() {
		if failure.Error == "" {
			news = (l.passedBy || l.failed) && !slices.Equal(items, l.items)
			l.items = items
		} else if failure.LacksEngine() && l.retry == nil { // with no tools, the client has no call to try again
			l.retry = time.AfterFunc(engineInterval, func() { m.listAgain(who, list, l) })
		}
		if list.Key == "tools" && failure.WantsLogin() && !l.failed {
			m.warnf("its tools are left out: %s", failure.Complaint())
		}
		l.known, l.failed = true, failure.Error != ""
		close(l.fetching)
	})
	if news {
		m.hub.announce(list)
	}
}

func (m *member) listAgain(who caller, list protocol.List, l *listing) {
	wanted := false
	m.hub.locked(func() { l.retry, wanted = nil, l.failed && m.gone == "" && !isClosed(m.hub.hungUp) })
	if wanted {
		m.greet(who, true)
		m.list(who, list)
	}
}

func (m *member) pages(g *greeting, who caller, list protocol.List) (items []string, failure protocol.Answer) {
	cursor, size, seen := "", 0, map[string]bool{}
	for range maxPages {
		a := m.own(m.post(list.Method, g.params(protocol.Set("", cursor, "cursor"), who), nil))
		if gjson.Get(a.Error, "code").Int() == rpc.CodeNoMethod {
			return items, failure
		} else if a.Error != "" {
			return nil, a
		}
		for _, item := range protocol.Get(a.Result, list.Key).Array() {
			if item.Get("execution.taskSupport").Str == "required" {
				continue // it cannot be called, since tasks are not routed
			}
			name, shown := m.show(list, item, who)
			size += max(len(item.Raw), len(shown)) + 100
			if size > maxListed {
				m.warnf("its list of %s is over %d MiB; the rest is left out", list.Key, maxListed>>20)
				return items, failure
			} else if shown == "" && !seen[""] {
				m.warnf("%q is left out of its %s: a client could refuse the whole list for it",
					safetext.Cut(item.Get("name").Str, 100), list.Key)
			} else if shown != "" && !seen[name] {
				items = append(items, shown)
			}
			seen[strings.Clone(name)] = true
		}
		// With a handshake, SDKs end a list with "" too; without one, that is a cursor.
		next := protocol.Get(a.Result, "nextCursor")
		cursor = next.Raw
		if next.Type != gjson.String || next.Str == "" && !g.modern {
			return items, failure
		}
	}
	m.warnf("its list of %s has over %d pages; the rest is left out", list.Key, maxPages)
	return items, failure
}

// show returns an item under the member's name, or "" if it is not what the protocol says.
func (m *member) show(list protocol.List, item gjson.Result, who caller) (name, shown string) {
	if _, err := filter.Canonical(item.Raw); err != nil {
		return "", ""
	}
	shown = conform(list, item, who.modern)
	if shown == "" {
		return "", ""
	}
	shown = m.claimText(m.claimText(shown, "title"), "annotations", "title")
	switch own := item.Get("name").Str; list.Key {
	case "resources":
		return item.Get("uri").Str, m.claimText(m.claimURI(shown, "uri"), "name")
	case "resourceTemplates":
		return item.Get("uriTemplate").Str, m.claimText(m.claimURI(shown, "uriTemplate"), "name")
	default:
		name = shownName(m.prefix, own)
		if name != m.prefix+separator+own {
			m.hub.locked(func() {
				if len(m.names) < maxRequests && len(own) < 1<<10 {
					m.names[name] = strings.Clone(own)
				}
			})
		}
		return name, protocol.Set(shown, protocol.Quote(name), "name")
	}
}

// ownName is the reverse of shownName. A client need not have listed anything on this connection.
func (m *member) ownName(q *request, list protocol.List, shown string) (own string) {
	look := func() { own = m.names[shown] }
	m.hub.locked(look)
	if own == "" && hashed().MatchString(shown) {
		m.list(q.who, list)()
		m.hub.locked(look)
	}
	if own == "" {
		return strings.TrimPrefix(shown, m.prefix+separator)
	}
	return own
}
