package lazy

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

// maxAsked bounds the server's requests that wait for the client.
const maxAsked = 1000

// ask sends a request of which the client sees nothing. then runs under the server's lock.
func (l *life) ask(method, params string, then func(protocol.Answer)) {
	id := gjson.Parse(`"mcp-box-` + rand.Text() + `"`)
	l.own[rpc.IDKey(id)] = then
	l.pipe.Put(protocol.Line(protocol.Request(id.Raw, method, params)))
}

// await is ask for a caller that does not hold the lock.
func (l *life) await(method, params string, limit time.Duration) (protocol.Answer, bool) {
	answers := make(chan protocol.Answer, 1)
	l.server.locked(func() { l.ask(method, params, func(a protocol.Answer) { answers <- a }) })
	select {
	case a := <-answers:
		return a, true
	case <-time.After(limit):
	case <-l.ctx.Done():
	}
	select {
	case a := <-answers:
		return a, true
	default:
		return protocol.Answer{}, false
	}
}

// forward gives the sandbox a line of the client's.
func (l *life) forward(sent line) {
	changed := false
	var kept []string
	for _, m := range sent.members {
		raw := l.fromClient(m)
		changed = changed || raw != m.Raw
		if raw != "" {
			kept = append(kept, raw)
		}
	}
	if !changed {
		l.pipe.Put(sent.Message)
	} else if len(kept) > 0 {
		l.pipe.Put(rpc.Message{Text: rpc.Join(kept, sent.batch)})
	}
}

func (l *life) fromClient(m protocol.Member) string {
	s := l.server
	switch key := rpc.IDKey(m.ID); {
	case m.Response && m.Malformed == nil:
		if _, asked := l.asked[key]; !asked {
			return "" // it answers an earlier sandbox, whose ids this one may use again
		}
		delete(l.asked, key)
		if l.number > 1 {
			_, own, _ := strings.Cut(m.ID.Str, ":")
			return protocol.Set(m.Raw, own, "id")
		}
	case m.Method == protocol.Initialized:
		s.setup.initialized = true
	case m.Method == rpc.MethodCancel:
		delete(l.pending, rpc.IDKey(protocol.Get(m.Params(), "requestId")))
		l.touch()
	case !m.IsRequest():
	case m.Method == protocol.Listen && len(s.setup.listens) < maxListens:
		q := s.request(m)
		s.setup.listens[key] = &listen{id: q.id, params: q.sent}
	default:
		q := s.request(m)
		q.mayRecord = q.client != "" && !l.worked
		l.pending[key], l.worked = q, l.worked || isWork(m.Method)
		if l.worked {
			l.opened()
		}
	}
	return m.Raw
}

// receive gives the client a line of the sandbox's.
func (l *life) receive(sent rpc.Message) error {
	edited, any := protocol.Edit(sent, func(m protocol.Member) (raw string) {
		l.server.locked(func() { raw = l.fromServer(m) })
		return raw
	})
	if !any {
		return nil
	}
	return l.server.send(edited)
}

// clientsID returns the id under which the client sees a request of the server's. After the
// first sandbox each has its own, so that no answer reaches a question that it was not meant for.
func (l *life) clientsID(id gjson.Result) gjson.Result {
	if l.number == 1 {
		return id
	}
	return gjson.Parse(protocol.Quote(fmt.Sprintf("mcp-box-%d:%s", l.number, id.Raw)))
}

func (l *life) fromServer(m protocol.Member) string {
	switch {
	case l.over:
		return ""
	case m.Response:
		return l.answered(m)
	case m.IsRequest() && len(l.asked) >= maxAsked:
		if l.pipe.Unread() < maxUnread {
			l.pipe.Put(protocol.Line(rpc.ErrorReply(m.ID.Raw, rpc.CodeInternal,
				"too many requests are waiting for the client")))
		}
		return ""
	case m.IsRequest():
		id := l.clientsID(m.ID)
		l.asked[rpc.IDKey(id)] = strings.Clone(id.Raw)
		if l.number > 1 {
			return protocol.Set(m.Raw, id.Raw, "id")
		}
	case m.Method == rpc.MethodCancel:
		id := l.clientsID(protocol.Get(m.Params(), "requestId"))
		delete(l.asked, rpc.IDKey(id))
		if l.number > 1 {
			return protocol.Set(m.Raw, id.Raw, "params", "requestId")
		}
	case l.renewed[m.Method] != nil:
		// It was still adding to that list when it was asked. The next session is to learn it afresh.
		l.renewed[m.Method]()
		delete(l.renewed, m.Method)
	case m.Method == protocol.Acknowledged:
		listen := l.server.setup.listens[rpc.IDKey(protocol.Get(m.Params(), "_meta", protocol.MetaSubscription))]
		if listen != nil && listen.acknowledged {
			return ""
		} else if listen != nil {
			listen.acknowledged = true
		}
	}
	return m.Raw
}

func (l *life) answered(m protocol.Member) string {
	s, key, answer := l.server, rpc.IDKey(m.ID), protocol.AnswerIn(m.Envelope)
	if then := l.own[key]; then != nil {
		delete(l.own, key)
		then(answer)
		return ""
	}
	if listen := s.setup.listens[key]; listen != nil {
		if listen.acknowledged && (!l.alive() || answer.Refused()) {
			return "" // it is ours to keep, for the next sandbox and for word of what that lists
		}
		delete(s.setup.listens, key)
	}
	q := l.pending[key]
	if q == nil {
		return m.Raw
	}
	delete(l.pending, key)
	if q.method != protocol.Ping {
		l.touch()
	}
	given := answer
	switch {
	case answer.Error != "":
	case q.method == protocol.Initialize || q.method == protocol.Discover:
		answer.Result = withListChanged(answer.Result)
	case q.method == rpc.MethodCall && s.lost != "":
		answer.Result = rpc.WithNote("result", answer.Result, s.lost)
		if answer != given {
			s.lost = ""
		}
	}
	if isWork(q.method) && (answer.Error == "" || answer.Refused()) {
		s.deaths = 0
	}
	if q.mayRecord && (answer.Error == "" || answer.Refused()) {
		l.record(q.client, q.question, answer)
	}
	s.remember(q, answer)
	if answer != given {
		return protocol.Set(m.Raw, answer.Result, "result")
	}
	return m.Raw
}

// record keeps an answer, or forgets the question if the answer may be different the next time.
func (l *life) record(client string, q question, answer protocol.Answer) {
	code := gjson.Get(answer.Error, "code").Int()
	lasting := answer.Refused() &&
		(code == rpc.CodeNoMethod || code == protocol.CodeVersion || q.method == protocol.Discover)
	if answer.Error != "" && !lasting {
		answer = protocol.Answer{}
	}
	l.shelf.put(client, entry{q, answer})
}
