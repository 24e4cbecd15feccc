// Package filter stands between an MCP client and a sandboxed server.
//
// It passes each JSON-RPC line byte for byte, whatever the protocol revision,
// and rewrites one only to enforce policy: to hide a tool, map a root, mask a
// secret or say what was refused. It records each tool call before the server sees it.
package filter

import (
	"errors"
	"io"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
)

// maxPending bounds the requests that wait for an answer.
const maxPending = 100_000

// Config is what a filter enforces.
type Config struct {
	Audit audit.Recorder
	Warnf audit.Warner
	Mask  *mask.Masker
	Rules policy.ToolRules
	// Pinned holds the only definitions on offer, by name and as Canonical gives them. It is nil without a lock.
	Pinned map[string][]string
	Mounts []policy.Mount // for roots
	// Intact is asked before each request passes, and refuses it with an error.
	Intact  func() error
	Stray   io.Writer // gets server output that is not JSON-RPC
	Explain Explainer // may be nil
	Tracker Tracker   // may be nil
}

// A Tracker finds what each tool call changes in files. An error from it refuses the call.
type Tracker interface {
	// Prepare comes before Begin, and may take long.
	Prepare() error
	// Begin numbers a call that is about to pass. end gives what to add to the record of its result.
	Begin(tool, arguments string) (number int, end func(answered bool) audit.Fields, err error)
}

// An Explainer returns a note on what the sandbox refused during a tool call, or "".
// It is given when the call began, the start of its arguments, and the server's whole answer.
type Explainer func(began time.Time, arguments, answer string) string

// A Filter is a Conn to a server, with the policy applied. Send takes the
// client's messages; Receive gives the server's, and the filter's own refusals.
// It goes on answering after the server has gone, until it is closed.
type Filter struct {
	Config
	server     rpc.Conn
	toClient   chan rpc.Message
	serverDone chan struct{}
	closed     chan struct{}
	closeOnce  sync.Once
	progress   atomic.Int64
	answered   atomic.Bool

	// forwarding is held from the decision on a client's line until the server
	// has it, so that a cancellation cannot overtake its own request.
	forwarding sync.Mutex
	backlog    backlog
	listings   listings

	mu      sync.Mutex
	pending map[string][]*request // by rpc.IDKey; a client may reuse an id
	waiting int                   // how many there are
	failure error                 // why no more answers will come
}

// A request waits for the server's answer.
type request struct {
	rawID, method, tool string
	arguments           string
	sent                time.Time
	endTracking         func(answered bool) audit.Fields
	answer              chan rpc.Envelope // set if the filter itself asked
}

// New starts reading from server.
func New(config Config, server rpc.Conn) *Filter {
	f := newFilter(config, server)
	go f.readServer()
	return f
}

func newFilter(config Config, server rpc.Conn) *Filter {
	f := &Filter{
		Config: config, server: server, pending: map[string][]*request{},
		toClient: make(chan rpc.Message), serverDone: make(chan struct{}), closed: make(chan struct{}),
		listings: listings{hidden: map[string]bool{}, twins: map[string]bool{}, matched: map[int]bool{}},
	}
	f.backlog.changed.L = &f.backlog.mu
	return f
}

// Receive implements rpc.Conn. Only one goroutine may call it.
func (f *Filter) Receive() (rpc.Message, error) {
	for {
		select {
		case m := <-f.toClient:
			if m.Text != "" {
				return m, nil
			}
		case <-f.closed:
			return rpc.Message{}, io.EOF
		}
	}
}

// CloseSend implements rpc.Conn.
func (f *Filter) CloseSend() error { return f.server.CloseSend() }

// Close ends Receive, and drops whatever is still on its way to the client.
func (f *Filter) Close() { f.closeOnce.Do(func() { close(f.closed) }) }

func (f *Filter) tellClient(text string) {
	if text != "" {
		f.handOver(rpc.Message{Text: text})
	}
}

func (f *Filter) handOver(m rpc.Message) {
	select {
	case f.toClient <- m:
	case <-f.closed:
	}
}

// tellServer drops errors: a server that cannot be written to is ending, and Fail then answers for it.
func (f *Filter) tellServer(text string) {
	if text != "" {
		_ = f.server.Send(rpc.Message{Text: text})
	}
}

// Flush waits until the server's output has ended, and Receive's caller has dealt with all of it.
func (f *Filter) Flush() {
	<-f.serverDone
	f.handOver(rpc.Message{}) // which is taken only when the caller comes back for more
}

// expect notes a request that is about to be sent, or says why it cannot be.
func (f *Filter) expect(id gjson.Result, q *request) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure != nil {
		return f.failure
	} else if f.waiting == maxPending {
		return errors.New("too many requests are waiting; let the server answer some")
	}
	// These outlive the line, which may be large.
	q.rawID, q.method, q.tool = strings.Clone(id.Raw), strings.Clone(q.method), strings.Clone(q.tool)
	key := rpc.IDKey(id)
	f.pending[key] = append(f.pending[key], q)
	f.waiting++
	return nil
}

// take returns the oldest request that waits under id, or nil.
func (f *Filter) take(id gjson.Result) *request {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := rpc.IDKey(id)
	queue := f.pending[key]
	if len(queue) == 0 {
		return nil
	}
	f.pending[key] = queue[1:]
	if len(queue) == 1 {
		delete(f.pending, key)
	}
	f.waiting--
	return queue[0]
}

// recordResult records how a tool call ended. It has run by now, so a failure to
// record cannot refuse it; it refuses the next one.
func (f *Filter) recordResult(q *request, outcome string) {
	if q == nil || q.method != rpc.MethodCall {
		return
	}
	fields := audit.Fields{
		"request": f.brief(q.rawID), "tool": f.brief(q.tool), "outcome": outcome,
		"duration_ms": float64(time.Since(q.sent).Microseconds()) / 1000,
	}
	if q.endTracking != nil {
		maps.Copy(fields, q.endTracking(outcome != "cancelled"))
	}
	_ = f.Audit.Record(audit.Result, fields)
}

// brief fits a name or an id for a record or a message.
func (f *Filter) brief(s string) string { return mask.Recorded(f.Mask.String(s), 200) }

// Answered reports whether the server has ever answered a request.
func (f *Filter) Answered() bool { return f.answered.Load() }

// Progress counts the client's lines that were dealt with, and the answers and reports of progress received.
func (f *Filter) Progress() int64 { return f.progress.Load() }

// OwesAnswers reports whether any of the client's requests is still waiting.
func (f *Filter) OwesAnswers() bool {
	if !f.backlog.empty() {
		return true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, queue := range f.pending {
		// A subscription stays unanswered while it lives.
		if q := queue[0]; q.method != "subscriptions/listen" && q.answer == nil {
			return true
		}
	}
	return false
}

// Fail records the end of every waiting request, and refuses later ones with
// cause. The function it returns tells the client, and blocks if that does not read.
func (f *Filter) Fail(cause error) (tell func()) {
	f.mu.Lock()
	pending := f.pending
	f.pending, f.waiting, f.failure = map[string][]*request{}, 0, cause
	f.mu.Unlock()
	var replies []string
	for _, queue := range pending {
		for _, q := range queue {
			replies = append(replies, f.abandon(q, "unanswered", cause.Error()))
		}
	}
	return func() {
		for _, reply := range replies {
			f.tellClient(rpc.AsLine(reply))
		}
		f.backlog.awaitEmpty()
		f.handOver(rpc.Message{})
	}
}

// abandon ends a request that will get no answer, and returns the error for the client, if it was the client's.
func (f *Filter) abandon(q *request, outcome, reason string) string {
	f.recordResult(q, outcome)
	if q.answer != nil {
		close(q.answer)
		return ""
	}
	return rpc.ErrorReply(q.rawID, rpc.CodeInternal, reason)
}

func (f *Filter) failed() error {
	f.mu.Lock()
	failure := f.failure
	f.mu.Unlock()
	if failure != nil {
		return failure
	}
	return f.Intact()
}

// Refusing returns a filter with no server, which answers every request with cause.
func Refusing(cause error) *Filter {
	f := New(unrecordedConfig(&mask.Masker{}), rpc.NewConn(strings.NewReader(""), io.Discard))
	f.Fail(cause)
	return f
}

// Screen returns what applies tool rules, a lock and a mask to a response that was stored, as to any from a server.
func Screen(rules policy.ToolRules, pinned map[string][]string, masker *mask.Masker) func(response string) string {
	config := unrecordedConfig(masker)
	config.Rules, config.Pinned = rules, pinned
	return func(response string) string { return newFilter(config, nil).serverLine(rpc.Message{Text: response}) }
}

// unrecordedConfig is for a filter through which no call passes.
func unrecordedConfig(masker *mask.Masker) Config {
	return Config{
		Audit: unrecorded{}, Warnf: func(string, ...any) {}, Mask: masker, Stray: io.Discard,
		Intact: func() error { return nil },
	}
}

type unrecorded struct{}

func (unrecorded) Record(string, audit.Fields) error { return nil }
