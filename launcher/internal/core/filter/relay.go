// Package filter stands between an MCP client and a sandboxed server.
//
// It passes each JSON-RPC line byte for byte, whatever the protocol revision,
// and rewrites one only to enforce policy: to hide a tool, map a root or mask a
// secret. It records each tool call before the server sees it.
package filter

import (
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

// maxPending bounds the requests that wait for an answer.
const maxPending = 100_000

// Config is what a relay enforces.
type Config struct {
	Audit  audit.Recorder
	Mask   *mask.Masker
	Rules  policy.ToolRules
	Pinned Tools          // the only definitions on offer; nil without a lock
	Mounts []policy.Mount // for roots
	Stray  io.Writer      // gets server output that is not JSON-RPC
}

// Relay is one connection. Run FromClient and FromServer side by side.
type Relay struct {
	Config
	client, server lockedWriter
	progress       atomic.Int64 // counts lines passed on and answers received
	answered       atomic.Bool
	inputEnded     atomic.Bool

	mu      sync.Mutex
	pending map[string][]*request // by key; a client may reuse an id
	waiting int                   // how many there are
	failed  string                // why no more answers will come
	tools   toolMemory
}

// A request waits for the server's answer.
type request struct {
	rawID, method, tool string
	sent                time.Time
	answer              chan message // set if the relay itself asked
}

// New returns a relay that writes to client and to server.
func New(config Config, client, server io.Writer) *Relay {
	return &Relay{Config: config, client: lockedWriter{w: client}, server: lockedWriter{w: server}, pending: map[string][]*request{}}
}

type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) send(text string) error {
	if text == "" {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return write(l.w, text)
}

// expect notes a request that is about to be sent, or says why it cannot be.
func (r *Relay) expect(id gjson.Result, q *request) (refusal string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failed != "" {
		return r.failed
	} else if r.waiting == maxPending {
		return "too many requests are waiting; let the server answer some"
	}
	// These outlive the line, which may be large.
	q.rawID, q.method, q.tool = strings.Clone(id.Raw), strings.Clone(q.method), strings.Clone(q.tool)
	k := key(id)
	r.pending[k] = append(r.pending[k], q)
	r.waiting++
	return ""
}

// take returns the oldest request that waits under id, or nil.
func (r *Relay) take(id gjson.Result) *request {
	r.mu.Lock()
	defer r.mu.Unlock()
	k := key(id)
	queue := r.pending[k]
	if len(queue) == 0 {
		return nil
	}
	if r.pending[k] = queue[1:]; len(queue) == 1 {
		delete(r.pending, k)
	}
	r.waiting--
	return queue[0]
}

// settle records how a tool call ended. It has run by now, so a failure to
// record cannot refuse it; it refuses the next one.
func (r *Relay) settle(q *request, outcome string) {
	if q != nil && q.method == "tools/call" {
		_ = r.Audit.Record(audit.Result, audit.Fields{
			"request": r.brief(q.rawID), "tool": r.brief(q.tool), "outcome": outcome,
			"duration_ms": float64(time.Since(q.sent).Microseconds()) / 1000,
		})
	}
}

// brief fits a name or an id for a record or a message.
func (r *Relay) brief(s string) string { return safetext.Cut(r.Mask.String(s), 200) }

// Answered reports whether the server has ever answered a request.
func (r *Relay) Answered() bool { return r.answered.Load() }

// Drain waits until the client's input is used up and every request has its
// answer, or until nothing has moved for patience.
func (r *Relay) Drain(patience time.Duration) {
	seen, moved := r.progress.Load(), time.Now()
	for time.Since(moved) < patience && (!r.inputEnded.Load() || r.owesAnswers()) {
		time.Sleep(5 * time.Millisecond)
		if now := r.progress.Load(); now != seen {
			seen, moved = now, time.Now()
		}
	}
}

func (r *Relay) owesAnswers() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, queue := range r.pending {
		if queue[0].method != "subscriptions/listen" { // which stays unanswered while it lives
			return true
		}
	}
	return false
}

// Fail records the end of every waiting request, and refuses later ones with
// cause. The function it returns tells the client, and blocks if that does not read.
func (r *Relay) Fail(cause string) (tell func()) {
	r.mu.Lock()
	pending := r.pending
	r.pending, r.waiting, r.failed = map[string][]*request{}, 0, cause
	r.mu.Unlock()
	var replies strings.Builder
	for _, queue := range pending {
		for _, q := range queue {
			if r.settle(q, "unanswered"); q.answer != nil {
				close(q.answer)
			} else {
				replies.WriteString(failure(q.rawID, codeInternal, cause) + "\n")
			}
		}
	}
	return func() { _ = r.client.send(replies.String()) }
}

// Refuse stands in for a sandbox that could not start: it answers each request
// on in with cause, until in ends or has been quiet for patience.
func Refuse(in io.Reader, out io.Writer, cause string, patience time.Duration) {
	r := New(Config{Audit: unrecorded{}, Mask: &mask.Masker{}}, out, io.Discard)
	r.Fail(cause)
	go func() { _ = r.FromClient(in) }()
	done := make(chan struct{})
	go func() { r.Drain(patience); close(done) }()
	select {
	case <-done:
	case <-time.After(4 * patience): // a client that keeps asking
	}
}

type unrecorded struct{}

func (unrecorded) Record(string, audit.Fields) error { return nil }
