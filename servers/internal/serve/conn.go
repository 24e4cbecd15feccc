package serve

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// conn is the SDK's transport and its one connection. It stands in for the
// SDK's own stdio transport, which ends the session on the first bad line and
// drops pending replies at the end of input.
type conn struct {
	server    *Server
	incoming  chan jsonrpc.Message
	closed    chan struct{}
	closeOnce sync.Once
	onBroken  func() // called when a write fails

	outMu sync.Mutex
	out   *bufio.Writer

	mu       sync.Mutex
	calls    map[jsonrpc.ID]*call
	busy     int           // calls whose reply is not yet written, subscriptions aside
	progress chan struct{} // closed and replaced whenever busy falls
	writeErr error
	turns    turns

	// starting is held while a call goes from the queue to the SDK, so that its cancellation cannot overtake it.
	starting sync.Mutex
}

// A call is a request that the SDK has not answered yet.
type call struct {
	rawID     json.RawMessage // as the client wrote it
	batch     *batch          // nil for a request on a line of its own
	modern    bool            // of a revision that forbids a reply after a cancel
	listens   bool            // a subscription, which stays unanswered while it lives
	cancelled bool
	access    access
	queued    *jsonrpc.Request // set until it is the call's turn
	pulse     *time.Timer      // sends progress; nil if the client wants none
}

// A batch collects the replies to one line's requests. conn.mu guards it.
type batch struct {
	waiting int
	replies [][]byte
}

func newConn(s *Server, out io.Writer, onBroken func()) *conn {
	return &conn{
		server:   s,
		onBroken: onBroken,
		incoming: make(chan jsonrpc.Message),
		closed:   make(chan struct{}),
		out:      bufio.NewWriterSize(out, 64<<10),
		calls:    map[jsonrpc.ID]*call{},
		progress: make(chan struct{}),
	}
}

func (c *conn) Connect(context.Context) (mcp.Connection, error) { return c, nil }

func (c *conn) SessionID() string { return "" }

func (c *conn) Close() error {
	c.closeOnce.Do(func() { close(c.closed) })
	return nil
}

func (c *conn) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case msg := <-c.incoming:
		return msg, nil
	case <-c.closed:
		return nil, io.EOF
	}
}

// deliver hands msg to the SDK.
func (c *conn) deliver(msg jsonrpc.Message) {
	select {
	case c.incoming <- msg:
	case <-c.closed:
	}
}

// Write does not report a broken stream, as the SDK would then stop telling it
// when calls end. [conn.failure] does.
func (c *conn) Write(_ context.Context, msg jsonrpc.Message) error {
	resp, ok := msg.(*jsonrpc.Response)
	if !ok {
		line, err := jsonrpc.EncodeMessage(msg)
		if err == nil {
			c.writeLine(line)
		}
		return err
	}
	c.mu.Lock()
	call := c.calls[resp.ID]
	if call == nil {
		c.mu.Unlock()
		return nil
	}
	delete(c.calls, resp.ID)
	if call.pulse != nil {
		call.pulse.Stop()
	}
	c.turns.finish(call)
	if len(c.turns.queue) > 0 {
		go c.startReady() // not here: this may be the goroutine with which the SDK reads
	}
	c.mu.Unlock()
	if call.cancelled && call.modern {
		c.reply(call.batch, nil)
	} else {
		c.reply(call.batch, encodeResponse(call.rawID, resp))
	}
	if !call.listens {
		c.mu.Lock()
		c.busy--
		close(c.progress)
		c.progress = make(chan struct{})
		c.mu.Unlock()
	}
	return nil
}

func encodeResponse(id json.RawMessage, resp *jsonrpc.Response) []byte {
	if resp.Error != nil {
		e := &jsonrpc.Error{Code: jsonrpc.CodeInternalError}
		errors.As(resp.Error, &e)
		return encodeError(id, &jsonrpc.Error{Code: e.Code, Message: resp.Error.Error(), Data: e.Data})
	}
	if len(resp.Result) > maxReply {
		return errorLine(id, jsonrpc.CodeInternalError,
			"the result is %d bytes, over the limit of %d; ask for less at a time", len(resp.Result), maxReply)
	}
	return envelope(id, "result", resp.Result)
}

func errorLine(id json.RawMessage, code int64, format string, args ...any) []byte {
	return encodeError(id, &jsonrpc.Error{Code: code, Message: fmt.Sprintf(format, args...)})
}

func encodeError(id json.RawMessage, e *jsonrpc.Error) []byte {
	e.Message = Head(e.Message, MaxText)
	body, _ := json.Marshal(e) // Data, the only part that could fail, is the SDK's own JSON
	return envelope(id, "error", body)
}

func envelope(id json.RawMessage, key string, body []byte) []byte {
	if id == nil {
		id = json.RawMessage("null")
	}
	line := make([]byte, 0, len(id)+len(body)+40)
	line = fmt.Appendf(line, `{"jsonrpc":"2.0","id":%s,"%s":`, id, key)
	return append(append(line, body...), '}')
}

// reply settles one message. line is nil if the message gets no reply. The
// members of a batch are written together when the last one is settled.
func (c *conn) reply(b *batch, line []byte) {
	if b == nil {
		if line != nil {
			c.writeLine(line)
		}
		return
	}
	c.mu.Lock()
	if line != nil {
		b.replies = append(b.replies, []byte(","), line)
	}
	b.waiting--
	complete := b.waiting == 0 && len(b.replies) > 0
	c.mu.Unlock()
	if complete {
		b.replies[0] = []byte("[")
		c.writeLine(append(b.replies, []byte("]"))...)
	}
}

func (c *conn) writeLine(parts ...[]byte) {
	c.outMu.Lock()
	defer c.outMu.Unlock()
	c.writeLocked(parts...)
}

// sendProgress says that a call is alive, so that a client which counts that does not time it out.
// It holds outMu from the check on, because no progress may follow the answer.
func (c *conn) sendProgress(id jsonrpc.ID, call *call, token string, began time.Time) {
	c.outMu.Lock()
	defer c.outMu.Unlock()
	c.mu.Lock()
	alive := c.calls[id] == call && !call.cancelled
	if alive {
		call.pulse.Reset(c.server.heartbeat)
	}
	c.mu.Unlock()
	if alive {
		const line = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":%.3f}}`
		c.writeLocked(fmt.Appendf(nil, line, token, time.Since(began).Seconds()))
	}
}

func (c *conn) writeLocked(parts ...[]byte) {
	// A bufio.Writer keeps its first error for Flush.
	for _, p := range parts {
		_, _ = c.out.Write(p)
	}
	_ = c.out.WriteByte('\n')
	if err := c.out.Flush(); err != nil {
		c.mu.Lock()
		c.writeErr = fmt.Errorf("writing replies: %w", err)
		c.mu.Unlock()
		c.onBroken()
	}
}

// failure returns the error that broke the output, if any.
func (c *conn) failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writeErr
}

// waitBelow returns once fewer than n calls are busy, or ctx ends.
func (c *conn) waitBelow(ctx context.Context, n int) {
	for {
		c.mu.Lock()
		busy, progress := c.busy, c.progress
		c.mu.Unlock()
		if busy < n {
			return
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return
		}
	}
}

func (c *conn) waitIdle(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	c.waitBelow(ctx, 1)
}

// cancelAll ends the context of every pending call. Unlike closing the
// connection, this lets them still answer.
func (c *conn) cancelAll() {
	c.starting.Lock()
	defer c.starting.Unlock()
	c.mu.Lock()
	ids := slices.Collect(maps.Keys(c.calls))
	c.mu.Unlock()
	for _, id := range ids {
		c.cancel(id)
	}
}

// cancel needs c.starting held.
func (c *conn) cancel(id jsonrpc.ID) {
	c.mu.Lock()
	queued := c.calls[id] != nil && c.calls[id].queued != nil
	c.mu.Unlock()
	if queued {
		err := errors.New("the call was cancelled before it began, and did nothing")
		_ = c.Write(context.Background(), &jsonrpc.Response{ID: id, Error: err})
		return
	}
	params, _ := json.Marshal(map[string]any{"requestId": id.Raw()}) // a string or an integer
	c.deliver(&jsonrpc.Request{Method: methodCancelled, Params: params})
}
