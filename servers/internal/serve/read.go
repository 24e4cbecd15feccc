package serve

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"
)

const (
	// MaxLine is the longest line of input, in bytes, that a server reads.
	MaxLine = 64 << 20
	// maxBusy is how many calls run at once; further lines wait to be read.
	// It is also the largest batch.
	maxBusy = 1024

	methodCancelled = "notifications/cancelled"
	firstModern     = "2026-07-28" // revisions are dates, and sort as text
)

// readLines feeds the SDK until in or ctx ends.
func (c *conn) readLines(ctx context.Context, in io.Reader) error {
	r := bufio.NewReaderSize(in, 64<<10)
	for {
		line, tooLong, err := readLine(r)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // the server is stopping, whatever was read
		}
		if tooLong {
			c.writeLine(errorLine(guessID(line), jsonrpc.CodeInvalidRequest,
				"the message is longer than %d MiB; send the data in parts", MaxLine>>20))
		} else {
			c.acceptLine(ctx, line)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// readLine returns the next line. Of one that is too long it returns the
// start, and skips the rest.
func readLine(r *bufio.Reader) (line []byte, tooLong bool, err error) {
	var parts [][]byte
	size := 0
	for {
		part, err := r.ReadSlice('\n')
		more := errors.Is(err, bufio.ErrBufferFull)
		if !more {
			part = bytes.TrimRight(part, "\r\n")
		}
		if size += len(part); size <= MaxLine {
			parts = append(parts, bytes.Clone(part))
		} else {
			parts = parts[:1:1]
		}
		if !more {
			return bytes.Join(parts, nil), size > MaxLine, err
		}
	}
}

func (c *conn) acceptLine(ctx context.Context, line []byte) {
	line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
	if len(line) == 0 {
		return
	}
	var members []json.RawMessage
	if line[0] != '[' || json.Unmarshal(line, &members) != nil {
		c.accept(ctx, line, nil)
		return
	}
	if len(members) == 0 || len(members) > maxBusy {
		c.writeLine(errorLine(nil, jsonrpc.CodeInvalidRequest, "a batch must hold 1 to %d messages", maxBusy))
		return
	}
	b := &batch{waiting: len(members)}
	for _, m := range members {
		c.accept(ctx, m, b)
	}
}

// accept passes one message to the SDK, or answers it with an error.
func (c *conn) accept(ctx context.Context, raw []byte, b *batch) {
	var fields map[string]json.RawMessage // a map, as struct fields would match in any case
	if err := json.Unmarshal(raw, &fields); errors.As(err, new(*json.SyntaxError)) {
		c.reply(b, errorLine(guessID(raw), jsonrpc.CodeParseError, "not one JSON message on one line: %v", err))
		return
	}
	rawID, hasID := fields["id"]
	id, ok := parseID(rawID)
	if !ok {
		rawID = nil
	}
	invalid := func(why string) { c.reply(b, errorLine(rawID, jsonrpc.CodeInvalidRequest, "%s", why)) }
	req := &jsonrpc.Request{ID: id, Method: gjson.ParseBytes(fields["method"]).Str, Params: fields["params"]}
	switch {
	case fields["method"] == nil && (fields["result"] != nil || fields["error"] != nil):
		c.reply(b, nil) // a response, though these servers ask nothing
	case gjson.ParseBytes(fields["jsonrpc"]).Str != "2.0" || req.Method == "":
		invalid(`a message must be an object with "jsonrpc":"2.0" and a "method"`)
	case hasID && !ok:
		invalid("an id must be a string or an integer")
	case hasID:
		c.waitBelow(ctx, maxBusy)
		if c.register(req, rawID, b) {
			c.startReady()
		} else {
			rawID = nil // or the error would pass for the earlier request's answer
			invalid("the id " + string(fields["id"]) + " belongs to a request that is still running")
		}
	case req.Method == methodCancelled:
		c.acceptCancel(req.Params)
		c.reply(b, nil)
	default:
		c.deliver(req)
		c.reply(b, nil)
	}
}

// register records a call, unless its id is in use.
func (c *conn) register(req *jsonrpc.Request, rawID json.RawMessage, b *batch) bool {
	call := &call{
		rawID:   rawID,
		batch:   b,
		modern:  gjson.GetBytes(req.Params, `_meta.io\.modelcontextprotocol/protocolVersion`).Str >= firstModern,
		listens: req.Method == "subscriptions/listen",
		access:  c.server.accessOf(req),
		queued:  req,
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls[req.ID] != nil {
		return false
	}
	c.calls[req.ID] = call
	if !call.listens {
		c.busy++
	}
	c.turns.queue = append(c.turns.queue, call)
	token := gjson.GetBytes(req.Params, "_meta.progressToken")
	if _, valid := parseID([]byte(token.Raw)); valid && req.Method == "tools/call" {
		began := time.Now()
		call.pulse = time.AfterFunc(c.server.heartbeat, func() { c.sendProgress(req.ID, call, token.Raw, began) })
	}
	return true
}

func (c *conn) acceptCancel(params json.RawMessage) {
	id, _ := parseID([]byte(gjson.GetBytes(params, "requestId").Raw))
	c.starting.Lock()
	defer c.starting.Unlock()
	c.mu.Lock()
	call := c.calls[id]
	if call != nil {
		call.cancelled = true
	}
	c.mu.Unlock()
	if call != nil {
		c.cancel(id)
	}
}

var integer = regexp.MustCompile(`^-?(0|[1-9][0-9]*)$`)

// parseID returns the SDK's form of a string or integer id. The SDK would
// round a large integer, so it gets a string in its place.
func parseID(raw []byte) (id jsonrpc.ID, ok bool) {
	var v any
	var s string
	if integer.Match(raw) {
		if n, err := strconv.ParseInt(string(raw), 10, 53); err == nil {
			v = float64(n)
		} else {
			v = "\x00" + string(raw)
		}
	} else if bytes.HasPrefix(raw, []byte(`"`)) && json.Unmarshal(raw, &s) == nil {
		v = s
	}
	id, err := jsonrpc.MakeID(v)
	return id, err == nil && id.IsValid()
}

// guessID finds the id in the start of an unreadable message, so that the
// client's call fails now and not at its time-out. It returns nil if there is
// none, or if the id may itself be cut short.
func guessID(start []byte) json.RawMessage {
	if !bytes.HasPrefix(start, []byte("{")) {
		return nil
	}
	id := gjson.GetBytes(start, "id")
	if _, ok := parseID([]byte(id.Raw)); !ok || id.Index+len(id.Raw) >= len(start) {
		return nil
	}
	return json.RawMessage(id.Raw)
}
