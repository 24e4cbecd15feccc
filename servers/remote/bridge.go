package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

// noticeTimeout is how long a server has to take a notification, which later messages wait behind.
const noticeTimeout = 30 * time.Second

type bridge struct {
	endpoint  *url.URL
	transport http.RoundTripper
	login     string
	keyHeader string // where the gate puts a key, if it has one
	working   sync.WaitGroup
	turns     chan struct{} // one for each call under way
	schemas   sync.Map      // of each tool's input, by its name

	writing sync.Mutex
	output  io.Writer

	opening sync.Mutex // held while a lost session is replaced
	mu      sync.Mutex
	pending map[string]*call // by key
	lastID  int
	session *session
	setup   setup
}

func newBridge(endpoint *url.URL, transport http.RoundTripper, login string, output io.Writer) *bridge {
	return &bridge{
		endpoint: endpoint, transport: transport, login: login, output: output,
		pending: map[string]*call{}, turns: make(chan struct{}, maxCalls),
	}
}

// A message is one line for the server: a request, a notification, an answer or a batch.
type message struct {
	text   string
	method string
	params gjson.Result
	modern string  // its revision, if that has no handshake
	calls  []*call // the requests in it
	own    bool    // the client knows nothing of it

	ctx    context.Context
	cancel context.CancelFunc
}

// A call is a request that waits for its answer.
type call struct {
	message *message
	id      gjson.Result
	answer  gjson.Result // set before done is closed
	done    chan struct{}
}

// key is the same for every spelling of an id.
func key(id gjson.Result) string { return fmt.Sprint(id.Type, id.String()) }

func members(line gjson.Result) []gjson.Result {
	if line.IsArray() {
		return line.Array()
	}
	return []gjson.Result{line}
}

// expect notes the requests in a line.
func (b *bridge) expect(text string) *message { return b.track(text, false) }

func (b *bridge) track(text string, own bool) *message {
	line := gjson.Parse(text)
	m := &message{text: text, method: line.Get("method").Str, params: line.Get("params"), own: own}
	if revision := m.params.Get(`_meta.io\.modelcontextprotocol/protocolVersion`).Str; revision >= firstModern {
		m.modern = revision
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, member := range members(line) {
		if id := member.Get("id"); id.Exists() && member.Get("method").Exists() {
			c := &call{message: m, id: id, done: make(chan struct{})}
			m.calls, b.pending[key(id)] = append(m.calls, c), c
		}
	}
	return m
}

// ownRequest makes a request of the bridge's own.
func (b *bridge) ownRequest(method, params string) *message {
	b.mu.Lock()
	b.lastID++
	text := fmt.Sprintf(`{"jsonrpc":"2.0","id":"mcp-box-remote-%d","method":%q,"params":%s}`, b.lastID, method, params)
	b.mu.Unlock()
	return b.track(text, true)
}

func (m *message) isAnswered() bool {
	for _, c := range m.calls {
		select {
		case <-c.done:
		default:
			return false
		}
	}
	return true
}

// dispatch keeps the order that matters: nothing overtakes the handshake or a notification.
func (b *bridge) dispatch(m *message) {
	switch {
	case m.method == "notifications/cancelled" && !b.cancel(m.params.Get("requestId")):
	case m.method == "subscriptions/listen": // which is never answered
		go b.carry(m)
	case m.method == "initialize":
		b.carry(m)
	case len(m.calls) == 0:
		defer time.AfterFunc(noticeTimeout, m.cancel).Stop()
		b.carry(m)
	default:
		b.working.Go(func() {
			b.turns <- struct{}{}
			defer func() { <-b.turns }()
			b.carry(m)
		})
	}
}

// cancel stops waiting for a request, and reports whether the server must be told. A modern one sees the stream close.
func (b *bridge) cancel(id gjson.Result) (tell bool) {
	c := b.settle(id, gjson.Result{})
	if c != nil && c.message.isAnswered() {
		c.message.cancel()
	}
	return c != nil && c.message.modern == ""
}

// carry sends a message, and sees to it that each request in it gets one answer.
func (b *bridge) carry(m *message) {
	var err error
	switch {
	case m.modern != "":
		err = b.carryModern(m)
	case m.method == "initialize":
		err = b.begin(m)
	default:
		err = b.carryInSession(m)
	}
	if err != nil && len(m.calls) == 0 {
		log.Printf("a message did not reach %s: %v", b.endpoint.Host, err)
	}
	b.fail(m, err)
}

// fail answers each of a message's requests that the server has not.
func (b *bridge) fail(m *message, err error) {
	if m.isAnswered() {
		return
	} else if err == nil {
		err = errors.New("its reply did not answer the request")
	}
	for _, c := range m.calls {
		b.deliver(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":%s}`, c.id.Raw, b.explain(m, err)))
	}
}

// settle ends the wait for an id, and returns nil if there was none.
func (b *bridge) settle(id, answer gjson.Result) *call {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.pending[key(id)]
	if c != nil {
		delete(b.pending, key(id))
		c.answer = answer
		close(c.done)
	}
	return c
}

var withoutLineBreaks = strings.NewReplacer("\r", "", "\n", "")

// deliver gives the client what the server sent. In JSON a line break is only ever layout, so those alone are dropped.
func (b *bridge) deliver(text string) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	line := gjson.Parse(text)
	if text == "" {
		return
	} else if line.Type != gjson.JSON || !json.Valid([]byte(text)) {
		log.Printf("%s sent something that is not JSON: %.200q", b.endpoint.Host, text)
		return
	}
	b.writing.Lock() // first, so that what follows an answer cannot overtake it
	defer b.writing.Unlock()
	wanted := false
	for _, member := range members(line) {
		if member.Get("method").Exists() {
			wanted = true
		} else if c := b.settle(member.Get("id"), member); c != nil { // a resumed stream may repeat an answer
			b.learn(c)
			wanted = wanted || !c.message.own
		}
	}
	if wanted {
		_, _ = io.WriteString(b.output, withoutLineBreaks.Replace(text)+"\n")
	}
}
