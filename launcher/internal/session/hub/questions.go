package hub

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

const methodElicit = "elicitation/create"

// A question is a request of a member's.
type question struct{ id, method, params string }

var (
	notRouted  = protocol.Failure(rpc.CodeNoMethod, "that request is not routed to the client")
	clientGone = protocol.Failure(rpc.CodeInternal, "the client has closed its end")
)

func isRouted(method string) bool {
	return slices.Contains([]string{methodElicit, "sampling/createMessage", "roots/list"}, method)
}

// ask returns the request to send to the client, and its id. The caller holds the lock.
func (h *Hub) ask(method, params string, then func(protocol.Answer)) (message, id string) {
	h.lastAsked++
	id = strconv.Itoa(h.lastAsked)
	h.asked[rpc.IDKey(gjson.Parse(id))] = then
	return protocol.Request(id, method, params), id
}

func (h *Hub) takeAsked(id gjson.Result) (then func(protocol.Answer)) {
	h.locked(func() {
		then = h.asked[rpc.IDKey(id)]
		delete(h.asked, rpc.IDKey(id))
	})
	return then
}

func (h *Hub) answered(m protocol.Member) {
	if then := h.takeAsked(m.ID); then != nil && m.Malformed != nil {
		then(protocol.Failure(rpc.CodeInternal, "the client's answer is malformed: "+m.Malformed.Error()))
	} else if then != nil {
		then(protocol.AnswerIn(m.Envelope))
	}
}

// withdraw tells the client that a request needs no answer.
func (h *Hub) withdraw(id string) {
	if h.takeAsked(gjson.Parse(id)) != nil {
		h.send(protocol.Request("", rpc.MethodCancel, `{"requestId":`+id+"}"))
	}
}

func (h *Hub) abandonAsked() {
	var asked map[string]func(protocol.Answer)
	h.locked(func() { asked, h.asked = h.asked, map[string]func(protocol.Answer){} })
	for _, then := range asked {
		then(clientGone)
	}
}

// question passes on a request of the member's.
func (m *member) question(message protocol.Member) {
	h, q := m.hub, question{strings.Clone(message.ID.Raw), strings.Clone(message.Method), strings.Clone(message.Params())}
	refusal, toClient, affordable := protocol.Answer{}, "", m.affords(message)
	h.locked(func() {
		_, again := m.asked[rpc.IDKey(message.ID)]
		switch x := m.oldestModern(); {
		case q.method == protocol.Ping:
			refusal = done
		case !isRouted(q.method):
			refusal = notRouted
		case isClosed(h.hungUp):
			refusal = clientGone
		case !affordable || again || len(m.asked) >= maxQuestions:
			refusal = protocol.Failure(rpc.CodeInternal, "too many requests are waiting for the client")
		case x != nil:
			m.asked[rpc.IDKey(message.ID)] = ""
			x.questions <- q
		case h.handshake == "":
			refusal = protocol.Failure(rpc.CodeNoMethod, "this client can be asked only during one of its own requests")
		default:
			toClient, m.asked[rpc.IDKey(message.ID)] = h.ask(q.method, m.claimQuestion(q.method, q.params),
				func(a protocol.Answer) { m.answerQuestion(q, a) })
		}
	})
	if toClient != "" {
		h.send(toClient)
	} else if refusal != (protocol.Answer{}) {
		m.put(refusal.To(q.id))
	}
}

// oldestModern returns the request that is to carry a question, since a server does not say which one that is for.
// One that waits for the client would not be seen until the client came back.
func (m *member) oldestModern() (oldest *exchange) {
	waits := func(x *exchange) bool { return x.request.ctx.Err() != nil || len(x.questions) > 0 }
	for _, x := range m.open {
		if len(x.questions) < cap(x.questions) &&
			(oldest == nil || waits(oldest) && !waits(x) || waits(oldest) == waits(x) && x.number < oldest.number) {
			oldest = x
		}
	}
	return oldest
}

func (m *member) answerQuestion(q question, a protocol.Answer) {
	key, open := rpc.IDKey(gjson.Parse(q.id)), false
	m.hub.locked(func() {
		_, open = m.asked[key]
		delete(m.asked, key)
	})
	if open {
		m.put(a.To(q.id))
	}
}

// dropQuestions refuses those that an exchange was to carry, once it is over. The caller holds the lock.
func (m *member) dropQuestions(x *exchange) {
	for {
		select {
		case q := <-x.questions:
			delete(m.asked, rpc.IDKey(gjson.Parse(q.id)))
			m.put(protocol.Failure(rpc.CodeInternal, "the request that was to carry this one is over").To(q.id))
		default:
			return
		}
	}
}

// askClient puts one of a modern server's questions to a client with a handshake, and waits.
func (m *member) askClient(q *request, method, params string) protocol.Answer {
	if !isRouted(method) {
		return notRouted
	}
	h, answers := m.hub, make(chan protocol.Answer, 1)
	var message, id string
	h.locked(func() {
		message, id = h.ask(method, m.claimQuestion(method, params), func(a protocol.Answer) { answers <- a })
	})
	if len(message) > maxMessage {
		h.takeAsked(gjson.Parse(id))
		return protocol.Failure(rpc.CodeInternal, "the server's question is too large")
	}
	h.send(message)
	defer h.withdraw(id)
	select {
	case a := <-answers:
		return a
	case <-h.hungUp:
		return clientGone
	case <-q.ctx.Done():
		return protocol.Answer{}
	}
}
