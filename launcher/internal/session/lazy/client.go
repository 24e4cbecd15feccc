package lazy

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

const (
	maxWaiting      = 100_000
	maxWaitingBytes = 4 * rpc.MaxLine
	maxUnread       = 1 << 20  // bytes on their way to a sandbox, beyond which the client is not read
	maxQuestion     = 64 << 10 // bytes of a request's params, if they are to be kept
)

// A line is one of the client's.
type line struct {
	rpc.Message
	members []protocol.Member
	batch   bool
}

// single returns the line's message, if it has just one and that is sound.
func (l line) single() (protocol.Member, bool) {
	return l.members[0], !l.batch && l.members[0].Malformed == nil
}

// A backlog holds the lines that wait for a sandbox.
type backlog struct {
	lines []line
	bytes int
}

func (b *backlog) empty() bool { return len(b.lines) == 0 }

func (b *backlog) remove(i int) line {
	l := b.lines[i]
	b.lines[i], b.bytes = (line{}), b.bytes-len(l.Text)
	if i == 0 {
		b.lines = b.lines[1:]
	} else {
		b.lines = slices.Delete(b.lines, i, i+1)
	}
	return l
}

func (s *Server) readClient() {
	for m, err := s.client.Conn.Receive(); err == nil; m, err = s.client.Conn.Receive() {
		l := line{Message: m}
		l.members, l.batch = protocol.ReadClient(m)
		var current *life
		s.locked(func() {
			s.take(l)
			s.advance()
			current = s.life
		})
		if current != nil {
			current.pipe.AwaitUnread(maxUnread)
		}
	}
	s.locked(func() {
		s.inputEnded = true
		s.advance()
	})
}

// take queues a line, unless it is one that must not wait behind a start.
func (s *Server) take(l line) {
	m, single := l.single()
	awake := s.life != nil && s.life.ready && s.life.alive()
	switch {
	case errors.Is(m.Malformed, protocol.ErrNotUTF8) && m.IsRequest():
		s.fail(l, m.Malformed)
	case single && m.Response:
		if s.life != nil {
			s.life.forward(l)
		}
	case single && m.Method == protocol.Ping && m.IsRequest() && !awake:
		s.tell(protocol.Answer{Result: "{}"}.To(m.ID.Raw))
	case single && m.Method == rpc.MethodCancel && s.cancelWaiting(rpc.IDKey(protocol.Get(m.Params(), "requestId"))):
	case len(s.waiting.lines) == maxWaiting || s.waiting.bytes > maxWaitingBytes:
		s.fail(l, errors.New("too much is waiting for the server to start; let it answer first"))
	default:
		s.waiting.lines, s.waiting.bytes = append(s.waiting.lines, l), s.waiting.bytes+len(l.Text)
	}
}

// cancelWaiting keeps a request from ever reaching a server, and reports whether it was still waiting.
func (s *Server) cancelWaiting(id string) bool {
	delete(s.setup.listens, id)
	i := slices.IndexFunc(s.waiting.lines, func(l line) bool {
		m, single := l.single()
		return single && m.IsRequest() && rpc.IDKey(m.ID) == id
	})
	if i >= 0 {
		s.waiting.remove(i)
	}
	return i >= 0
}

func (s *Server) fail(l line, cause error) {
	failure := protocol.Failure(rpc.CodeInternal, cause.Error())
	if errors.As(cause, new(session.NoEngine)) {
		failure = failure.WithoutEngine()
	}
	var replies []string
	for _, m := range l.members {
		if m.IsRequest() {
			replies = append(replies, failure.To(m.ID.Raw))
		}
	}
	if len(replies) > 0 {
		s.tell(strings.TrimSpace(rpc.Join(replies, l.batch)))
	}
}

func (s *Server) failWaiting(cause error) {
	for !s.waiting.empty() {
		s.fail(s.waiting.remove(0), cause)
	}
}

func (s *Server) forwardWaiting(l *life) {
	for !s.waiting.empty() {
		l.forward(s.waiting.remove(0))
	}
	if s.inputEnded {
		l.pipe.Close()
	}
}

// answerAsleep deals with the waiting lines in order, as far as the first that needs a sandbox.
func (s *Server) answerAsleep() {
	for !s.waiting.empty() {
		m, single := s.waiting.lines[0].single()
		if !single || !s.answerFromRecord(m) {
			return
		}
		s.waiting.remove(0)
	}
}

func (s *Server) answerFromRecord(m protocol.Member) bool {
	if !m.IsRequest() {
		s.setup.initialized = s.setup.initialized || m.Method == protocol.Initialized
		return m.Method != rpc.MethodCall // any other notification is news only to a server that runs
	}
	q := s.request(m)
	if m.Method == protocol.Listen {
		return s.listenAsleep(m, q)
	} else if q.client == "" {
		return false
	}
	answer, found := s.shelf.find(q.client, q.question)
	if found {
		s.remember(q, answer)
		s.tell(answer.To(m.ID.Raw))
	}
	return found
}

// A request is what is kept of one of the client's until it has its answer.
type request struct {
	question
	id     string
	sent   string // its params, if they are part of the set-up
	client string // names its record; empty unless its answer can be recorded
	// mayRecord means that it went to a server that was still as it started.
	mayRecord bool
}

// isWork reports whether a method may change what the server lists, or holds in memory.
func isWork(method string) bool {
	_, lists := protocol.ListOf(method)
	return !lists && !slices.Contains([]string{
		protocol.Initialize, protocol.Discover, protocol.Ping, protocol.SetLevel, protocol.Listen,
	}, method)
}

func (s *Server) request(m protocol.Member) *request {
	q := &request{question: question{method: strings.Clone(m.Method)}, id: strings.Clone(m.ID.Raw)}
	params := m.Params()
	identity := protocol.Identity(params)
	if identity != "" && len(identity) < maxQuestion {
		s.setup.identity = identity
	}
	if m.Method == protocol.Subscribe || m.Method == protocol.Unsubscribe || !isWork(m.Method) {
		q.sent = strings.Clone(cmp.Or(params, "{}"))
	}
	if isWork(m.Method) || m.Method == protocol.Ping || m.Malformed != nil || len(params) > maxQuestion {
		return q
	}
	q.params = protocol.Normal(protocol.Set(params, "", "_meta"))
	if m.Method == protocol.Initialize {
		q.params, q.client = "{}", clientOf(params, "")
	} else if identity != "" {
		q.client = clientOf("", identity)
	} else {
		q.client = clientOf(s.setup.handshake, "")
	}
	return q
}

// clientOf names the record for a client, from its handshake or else from the _meta of its requests.
func clientOf(handshake, identity string) string {
	if handshake != "" {
		return state.Hash(protocol.Initialize, protocol.Normal(protocol.Set(handshake, "", "_meta")))[:32]
	} else if identity != "" {
		return state.Hash(protocol.Normal(identity))[:32]
	}
	return ""
}
