package filter

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

const (
	maxArguments = 1 << 10 // bytes of a call's arguments in its record
	queuedLines  = 16
)

// FromClient passes the client's lines on until in ends.
func (r *Relay) FromClient(in io.Reader) error {
	defer r.inputEnded.Store(true)
	if r.Pinned == nil {
		return readLines(in, r.clientLine)
	}
	// Under a lock a call waits for the server to list its tools, and the server
	// may first need an answer from the client. So answers go round the queue.
	queue, done := make(chan line, queuedLines), make(chan struct{})
	go func() {
		defer close(done)
		for l := range queue {
			_ = r.clientLine(l)
		}
	}()
	err := readLines(in, func(l line) error {
		if strings.HasPrefix(l.text, "{") && !gjson.Get(l.text, "method").Exists() {
			return r.clientLine(l)
		}
		queue <- l
		return nil
	})
	close(queue)
	<-done
	return err
}

// clientLine fails only if the client cannot be written to. A server that cannot
// is ending, and Fail then answers for it.
func (r *Relay) clientLine(l line) error {
	defer r.progress.Add(1)
	if l.tooLong() {
		m, reason := l.remains(), fmt.Sprintf("the client's line is over the limit of %d MiB; send less at once", MaxLine>>20)
		return r.client.send(r.reject(m, codeInvalid, reason) + "\n")
	}
	values, batch, err := split(l.text)
	if err == nil && !utf8.ValidString(l.text) {
		err = errors.New("the line is not UTF-8")
	}
	if err != nil {
		return r.client.send(r.reject(message{}, codeParse, err.Error()+"; send one JSON-RPC message a line") + "\n")
	}
	var forward, replies []string
	changed := false
	for _, value := range values {
		pass, reply := r.clientMessage(value)
		if changed = changed || pass != value.Raw; pass != "" {
			forward = append(forward, pass)
		}
		if reply != "" {
			replies = append(replies, reply)
		}
	}
	if changed {
		l.text = join(forward, batch)
	}
	_ = r.server.send(l.text)
	return r.client.send(join(replies, batch))
}

// reject records a malformed message and returns the error for the client. If
// it was an answer, its id is the server's, and the server is told too.
func (r *Relay) reject(m message, code int, reason string) string {
	_ = r.Audit.Record(audit.Denied, audit.Fields{"kind": "message", "reason": r.brief(reason)})
	if m.response && m.id.Exists() {
		_ = r.server.send(failure(m.id.Raw, codeInternal, reason) + "\n")
		return failure("", code, reason)
	}
	return failure(m.id.Raw, code, reason)
}

// clientMessage returns what goes on to the server, and what goes back to the client.
func (r *Relay) clientMessage(value gjson.Result) (pass, reply string) {
	m, err := readMessage(value)
	var params object
	if err == nil {
		params, err = readObject(m.members.get("params"), "name", "arguments", "requestId", "inputResponses", "_meta")
	}
	if err == nil && m.method != "tools/call" && fold(strings.TrimSpace(m.method)) == "tools/call" {
		err = errors.New("its method is tools/call in a different spelling")
	}
	if err != nil {
		return "", r.reject(m, codeInvalid, "the message is ambiguous or malformed: "+err.Error())
	}
	if m.response {
		return m.members.with(m.raw, "result", r.mapRoots), ""
	}
	refuse := func(code int, reason string) (string, string) {
		if !m.id.Exists() {
			return "", ""
		}
		return "", failure(m.id.Raw, code, reason)
	}

	q := &request{method: m.method, rawID: m.id.Raw, sent: time.Now()}
	switch m.method {
	case "notifications/cancelled":
		r.settle(r.take(params.get("requestId")), "cancelled")
	case "tools/call":
		q.tool = params.get("name").Str
		if code, reason := r.admit(m, params, q.tool); reason != "" {
			return refuse(code, reason)
		}
	}
	if m.id.Exists() {
		if reason := r.expect(m.id, q); reason != "" {
			r.settle(q, "unanswered")
			return refuse(codeInternal, reason)
		}
	}
	return m.members.with(m.raw, "params", func(original gjson.Result) string {
		return params.with(original.Raw, "inputResponses", r.mapInputResponses)
	}), ""
}

// admit decides on a tool call and records it.
func (r *Relay) admit(m message, params object, tool string) (code int, refusal string) {
	reason := r.Rules.Decide(tool).Reason
	if tool == "" || hasControl(tool) {
		reason = "not a valid name"
	}
	if reason == "" && r.Pinned != nil {
		var err error
		if reason, err = r.drift(tool, params.get("_meta")); err != nil {
			code, refusal = codeInternal, fmt.Sprintf("cannot check the tool %q against the lock: %v", r.brief(tool), err)
			reason = "not checked against the lock"
		}
	}
	fields := audit.Fields{
		"request": r.brief(m.id.Raw), "tool": r.brief(tool),
		"arguments": safetext.Cut(r.Mask.JSON(params.get("arguments").Raw, false), maxArguments),
	}
	if reason != "" {
		fields["kind"], fields["reason"] = "tool", reason
		_ = r.Audit.Record(audit.Denied, fields)
		if refusal == "" { // a hidden tool is an unknown one
			code, refusal = codeInvalidParams, fmt.Sprintf("the tool %q is not available: it is %s", r.brief(tool), reason)
		}
		return code, refusal
	}
	if err := r.Audit.Record(audit.Call, fields); err != nil {
		return codeInternal, "the call was refused because " + err.Error()
	}
	return 0, ""
}
