package hub

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

// The client speaks one era, and each server either. With a handshake, a server sends requests of its own.
// In the modern era it returns them in a result, and the client repeats its request with the answers.

const (
	probeTimeout = 5 * time.Second  // some servers with a handshake ignore server/discover
	greetAgain   = 10 * time.Second // how soon a listing tries a server that could not be greeted
	parkTimeout  = 10 * time.Minute // for the client to come back with an answer
	maxRounds    = 100
	statePrefix  = "mcp-box:"
)

// A caller is the client, as each era describes one.
type caller struct {
	modern          bool
	handshake, meta string
}

func versions() string {
	return `["` + protocol.Modern + `","` + strings.Join(protocol.WithHandshake, `","`) + `"]`
}

// callerOf returns who sent a request, or the error for it.
func callerOf(handshake string, q *request) (who caller, refusal protocol.Answer) {
	version := protocol.Get(handshake, "protocolVersion").Str
	can, info := protocol.Get(handshake, "capabilities").Raw, protocol.Get(handshake, "clientInfo").Raw
	if meta := protocol.Identity(q.params); meta != "" && q.method != protocol.Initialize {
		who.modern, version = true, protocol.Get(meta, protocol.MetaVersion).Str
		can, info = protocol.Get(meta, protocol.MetaCapabilities).Raw, protocol.Get(meta, protocol.MetaClient).Raw
		if version != protocol.Modern {
			refusal = protocol.Failure(protocol.CodeVersion, "that version of the protocol is not supported")
			refusal.Error = protocol.Set(refusal.Error,
				`{"supported":`+versions()+`,"requested":`+protocol.Quote(version)+"}", "data")
		}
	} else if handshake == "" && q.method != protocol.Ping {
		refusal = protocol.Failure(rpc.CodeInvalid, "the request has no protocol version; send initialize first")
	}
	if !slices.Contains(protocol.WithHandshake, version) {
		version = protocol.WithHandshake[0]
	}
	// Tasks and extensions are not routed.
	can, info = protocol.Set(protocol.Set(can, "", "tasks"), "", "extensions"), cmp.Or(info, serverInfo())
	who.handshake = fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s,"clientInfo":%s}`, version, can, info)
	who.meta = fmt.Sprintf(`{%q:%q,%q:%s,%q:%s}`,
		protocol.MetaVersion, protocol.Modern, protocol.MetaCapabilities, can, protocol.MetaClient, info)
	return who, refusal
}

// asModern adds what that era requires of a result.
func asModern(method, result string) string {
	defaults := [][2]string{{"resultType", `"complete"`}}
	_, lists := protocol.ListOf(method)
	if (lists || method == protocol.Discover || method == "resources/read") && !needsInput(result) {
		defaults = append(defaults, [2]string{"ttlMs", "0"}, [2]string{"cacheScope", `"private"`})
	}
	for _, d := range defaults {
		if !protocol.Get(result, d[0]).Exists() {
			result = protocol.Set(result, d[1], d[0])
		}
	}
	return protocol.Set(result, serverInfo(), "_meta", protocol.MetaServer)
}

func needsInput(result string) bool {
	return protocol.Get(result, "resultType").Str == "input_required"
}

// A greeting is the opening with a member. The rest may be read once done is closed.
type greeting struct {
	began time.Time
	done  chan struct{}
	who   caller

	protocol.Answer
	modern bool
}

// await counts from the greeting's start, so a server that is stuck delays only the first who wait for it.
func (g *greeting) await(limit time.Duration) bool {
	return isClosed(g.done) || session.Within(time.Until(g.began.Add(limit)), g.done)
}

func (g *greeting) failed() bool { return isClosed(g.done) && g.Error != "" }

func (g *greeting) has(capability ...string) bool {
	found := protocol.Get(protocol.Get(g.Result, "capabilities").Raw, capability...)
	return found.IsObject() || found.Bool()
}

// params returns those of a request in the member's era.
func (g *greeting) params(params string, who caller) string {
	gjson.Parse(who.meta).ForEach(func(key, value gjson.Result) bool {
		if !g.modern {
			value.Raw = ""
		}
		params = protocol.Set(params, value.Raw, "_meta", key.Str)
		return true
	})
	return params
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// greeted returns the greeting if it has succeeded.
func (m *member) greeted() (g *greeting) {
	m.hub.locked(func() { g = m.greeting })
	if g == nil || !isClosed(g.done) || g.Error != "" {
		return nil
	}
	return g
}

// greet starts the opening, unless that is done or under way. insist tries again at once after a failure.
func (m *member) greet(who caller, insist bool) *greeting {
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	if g := m.greeting; g != nil && (!g.failed() || !insist && time.Since(g.began) < greetAgain) {
		return g
	}
	g := &greeting{began: time.Now(), done: make(chan struct{}), who: who}
	again := m.greeting != nil
	m.greeting = g
	go func() {
		g.Answer, g.modern = m.shakeHands(who)
		if g.Refused() {
			m.warnf("the server refuses the handshake: %s", g.Complaint())
		} else if g.Error == "" && g.modern {
			m.hub.locked(func() { m.listenAgain(g) })
		} else if g.Error == "" {
			m.put(protocol.Request("", protocol.Initialized, ""))
		}
		close(g.done)
		if again && g.Error == "" {
			m.hub.announceAll()
		}
	}()
	return g
}

// shakeHands tries the client's era first.
func (m *member) shakeHands(who caller) (a protocol.Answer, modern bool) {
	discover := func() *exchange { return m.post(protocol.Discover, `{"_meta":`+who.meta+"}", nil) }
	speaksModern := func(a protocol.Answer) bool {
		return protocol.Get(a.Result, "supportedVersions").Get(`#(=="` + protocol.Modern + `")`).Exists()
	}
	if !who.modern {
		a = m.own(m.post(protocol.Initialize, who.handshake, nil))
		if a.Refused() {
			if found := m.own(discover()); speaksModern(found) {
				return found, true
			}
		}
		return a, false
	}
	probe := discover()
	defer m.abandon(probe)
	select {
	case found := <-probe.answer:
		if speaksModern(found) {
			return found, true
		}
	case <-time.After(probeTimeout):
	}
	a = m.own(m.post(protocol.Initialize, who.handshake, nil))
	if a.Refused() && len(probe.answer) > 0 { // it was only slow to start
		if found := <-probe.answer; speaksModern(found) {
			return found, true
		}
	}
	return a, false
}

// translate sends a request of the client's in the member's era, and returns what waits for the answer in the client's.
func (m *member) translate(g *greeting, q *request, params string) func() protocol.Answer {
	if token := protocol.Get(params, "requestState").Str; !g.modern && strings.HasPrefix(token, statePrefix) {
		return m.unpark(q, token)
	}
	params = m.withLevel(g, q, g.params(params, q.who))
	x := m.post(q.method, params, q)
	if g.modern && !q.who.modern {
		return func() protocol.Answer { return m.answerRounds(q, params, m.await(q, x)) }
	}
	return func() protocol.Answer { return m.await(q, x) }
}

// await returns the answer, or for a modern client the server's next question.
func (m *member) await(q *request, x *exchange) protocol.Answer {
	select {
	case a := <-x.answer:
		return a
	case <-q.ctx.Done():
		m.abandon(x)
		return protocol.Answer{}
	case next := <-x.questions:
		token := statePrefix + rand.Text()
		m.hub.locked(func() { x.pending, m.parked[token] = next, x })
		time.AfterFunc(parkTimeout, func() {
			if m.takeParked(token) != nil {
				m.answerQuestion(next, protocol.Failure(rpc.CodeInternal, "the client did not answer"))
				m.abandon(x)
			}
		})
		return protocol.Answer{Result: fmt.Sprintf(
			`{"resultType":"input_required","requestState":%q,"inputRequests":{"question":{"method":%s,"params":%s}}}`,
			token, protocol.Quote(next.method), cmp.Or(next.params, "{}"))}
	}
}

func (m *member) takeParked(token string) (x *exchange) {
	m.hub.locked(func() {
		x = m.parked[token]
		delete(m.parked, token)
	})
	return x
}

// unpark goes on with a request that the server still has, so nothing runs twice.
func (m *member) unpark(q *request, token string) func() protocol.Answer {
	x := m.takeParked(token)
	if x == nil {
		return at(protocol.Failure(rpc.CodeInvalidParams,
			"that requestState has expired, or was used; make the request afresh"))
	}
	m.hub.locked(func() { x.request = q })
	answer := protocol.Answer{Result: protocol.Get(q.params, "inputResponses", "question").Raw}
	if answer.Result == "" {
		answer = protocol.Failure(rpc.CodeInternal, "the client did not answer")
	}
	m.answerQuestion(x.pending, answer)
	return func() protocol.Answer { return m.await(q, x) }
}

// answerRounds puts a modern server's questions to a client with a handshake, until the request is complete.
func (m *member) answerRounds(q *request, params string, a protocol.Answer) protocol.Answer {
	for round := 0; needsInput(a.Result); round++ {
		questions, responses := protocol.Get(a.Result, "inputRequests").Map(), ""
		if round == maxRounds || len(questions) > maxQuestions {
			return protocol.Failure(rpc.CodeInternal, "the server asks the client too many questions")
		}
		for name, asked := range questions {
			reply := m.askClient(q, asked.Get("method").Str, asked.Get("params").Raw)
			if reply.Result == "" {
				return reply
			}
			responses = protocol.Set(responses, reply.Result, name)
		}
		params = protocol.Set(protocol.Set(params, responses, "inputResponses"),
			protocol.Get(a.Result, "requestState").Raw, "requestState")
		a = m.await(q, m.post(q.method, params, q))
	}
	return a
}
