package filter

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
)

const maxArguments = 1 << 10 // bytes of a call's arguments in its record

// codeToolError is not one of JSON-RPC's: the answer is a result with isError.
const codeToolError = 1

// A clientLine is a line from the client that is valid JSON.
type clientLine struct {
	text    string
	batch   bool
	members []*clientMessage
}

// A clientMessage is one member of a clientLine.
type clientMessage struct {
	rpc.Envelope
	params    rpc.Object
	malformed error

	// These are used if it waits; see backlog.
	againstLock policy.Decision
	untracked   error
	cancelled   chan struct{}
	turnedAway  error
}

func (m *clientMessage) is(method string) bool { return m.malformed == nil && m.Method == method }

func (m *clientMessage) tool() string { return m.params.Get("name").Str }

// Send implements rpc.Conn. A message that is refused is answered through Receive.
func (f *Filter) Send(m rpc.Message) error {
	defer f.progress.Add(1)
	if m.TooLong() {
		reason := fmt.Sprintf("the client's %v; send less at once", rpc.ErrTooLong)
		f.tellClient(rpc.AsLine(f.reject(m.Remains(), rpc.CodeInvalid, reason)))
		return nil
	}
	line, err := readClientLine(m.Text)
	switch {
	case err != nil:
		f.tellClient(rpc.AsLine(f.reject(rpc.Envelope{}, rpc.CodeParse, err.Error()+"; send one JSON-RPC message a line")))
	case f.Pinned != nil || f.Tracker != nil:
		f.forwardInTurn(line)
	default:
		f.forward(line)
	}
	return nil
}

func readClientLine(text string) (clientLine, error) {
	values, batch, err := rpc.Split(text)
	if err == nil && !utf8.ValidString(text) {
		err = errors.New("the line is not UTF-8")
	}
	line := clientLine{text: text, batch: batch}
	for _, value := range values {
		line.members = append(line.members, readClientMessage(value))
	}
	return line, err
}

func readClientMessage(value gjson.Result) *clientMessage {
	m := &clientMessage{}
	m.Envelope, m.malformed = rpc.Read(value)
	if m.malformed == nil {
		m.params, m.malformed = rpc.ReadObject(m.Members.Get("params"),
			"name", "arguments", "requestId", "inputResponses", "_meta")
	}
	if m.malformed == nil && m.Method != rpc.MethodCall && rpc.Fold(strings.TrimSpace(m.Method)) == rpc.MethodCall {
		m.malformed = errors.New("its method is tools/call in a different spelling")
	}
	return m
}

// forward gives the server what may pass of a line, and answers the rest.
func (f *Filter) forward(line clientLine) {
	var passed, replies []string
	changed := false
	f.forwarding.Lock()
	for _, m := range line.members {
		pass, reply := f.fromClient(m)
		changed = changed || pass != m.Raw
		if pass != "" {
			passed = append(passed, pass)
		}
		if reply != "" {
			replies = append(replies, reply)
		}
	}
	if changed {
		line.text = rpc.Join(passed, line.batch)
	}
	f.tellServer(line.text)
	f.forwarding.Unlock()
	f.tellClient(rpc.Join(replies, line.batch))
}

// reject records a malformed message and returns the error for the client. If
// it was an answer, its id is the server's, and the server is told too.
func (f *Filter) reject(m rpc.Envelope, code int, reason string) string {
	_ = f.Audit.Record(audit.Denied, audit.Fields{"kind": "message", "reason": f.brief(reason)})
	if m.Response && m.ID.Exists() {
		f.tellServer(rpc.AsLine(rpc.ErrorReply(m.ID.Raw, rpc.CodeInternal, reason)))
		return rpc.ErrorReply("", code, reason)
	}
	return rpc.ErrorReply(m.ID.Raw, code, reason)
}

// fromClient returns what goes on to the server, and what goes back to the client.
func (f *Filter) fromClient(m *clientMessage) (pass, reply string) {
	if m.malformed != nil {
		return "", f.reject(m.Envelope, rpc.CodeInvalid, "the message is ambiguous or malformed: "+m.malformed.Error())
	} else if m.Response {
		return m.Members.With(m.Raw, "result", f.mapRoots), ""
	}
	refuse := func(code int, err error) (string, string) {
		if !m.ID.Exists() {
			return "", ""
		}
		return "", rpc.ErrorReply(m.ID.Raw, code, err.Error())
	}

	q := &request{method: m.Method, rawID: m.ID.Raw, tool: m.tool(), sent: time.Now()}
	switch {
	case m.turnedAway != nil:
		return refuse(rpc.CodeInternal, m.turnedAway)
	case m.wasCancelled():
		if m.is(rpc.MethodCall) {
			_ = f.Audit.Record(audit.Call, f.callFields(m))
			f.recordResult(q, "cancelled")
		}
		return "", ""
	case m.is(rpc.MethodCancel):
		f.backlog.cancel(m.params.Get("requestId"))
		f.recordResult(f.take(m.params.Get("requestId")), "cancelled")
	case m.is(rpc.MethodCall):
		if code, err := f.admitCall(m, q); code == codeToolError && m.ID.Exists() {
			return "", rpc.ToolErrorReply(m.ID.Raw, err.Error())
		} else if err != nil {
			return refuse(code, err)
		}
		arguments := m.params.Get("arguments").Raw
		q.arguments = strings.Clone(arguments[:min(len(arguments), maxArguments)])
	default:
		if err := f.failed(); err != nil {
			return refuse(rpc.CodeInternal, err)
		}
	}
	if m.ID.Exists() {
		if err := f.expect(m.ID, q); err != nil {
			f.recordResult(q, "unanswered")
			return refuse(rpc.CodeInternal, err)
		}
	} else if q.endTracking != nil {
		q.endTracking(false)
	}
	return m.Members.With(m.Raw, "params", func(original gjson.Result) string {
		return m.params.With(original.Raw, "inputResponses", f.mapInputResponses)
	}), ""
}

// admitCall records a tool call, and returns the client's error if it may not go ahead.
func (f *Filter) admitCall(m *clientMessage, q *request) (code int, err error) {
	decision := f.decideByName(m.tool())
	if err := f.failed(); err != nil {
		decision = policy.Refuse(serverGone, err.Error())
	} else if !decision.Refused() && f.Pinned != nil {
		decision = m.againstLock
	}
	if mark := f.Mask.MarkIn(m.params.Get("arguments").Raw); mark != "" && !decision.Refused() {
		decision = policy.Refuse(carriesMask, "its arguments hold the mask "+mark)
	}
	fields := f.callFields(m)
	if f.Tracker != nil && !decision.Refused() {
		decision = f.track(m, q, fields)
	}
	if !decision.Refused() {
		if err := f.Audit.Record(audit.Call, fields); err != nil {
			if q.endTracking != nil {
				q.endTracking(true)
			}
			return rpc.CodeInternal, fmt.Errorf("the call was refused because %w", err)
		}
		return 0, nil
	}
	fields["kind"], fields["reason"] = "tool", decision.Reason
	_ = f.Audit.Record(audit.Denied, fields)
	switch decision.Verdict {
	case serverGone:
		return rpc.CodeInternal, errors.New(decision.Reason)
	case carriesMask:
		return codeToolError, fmt.Errorf("the call was not made: %s, which stands where a secret was hidden from you, "+
			"and would be used in its place. Leave that text as it is: edit other lines, and do not rewrite the "+
			"whole file. A command can read the secret from the variable of that name", decision.Reason)
	case notTracked:
		return codeToolError, fmt.Errorf("the call was not made: %s. Only the user can mend that", decision.Reason)
	case notChecked:
		return rpc.CodeInternal, fmt.Errorf("the tool %q was %s", f.brief(m.tool()), decision.Reason)
	}
	// To the protocol, a hidden tool is an unknown one.
	return rpc.CodeInvalidParams, fmt.Errorf("the tool %q is not available: it is %s", f.brief(m.tool()), decision.Reason)
}

const notTracked policy.Verdict = "not-tracked"

func (f *Filter) track(m *clientMessage, q *request, fields audit.Fields) policy.Decision {
	number, err := 0, m.untracked
	if err == nil {
		number, q.endTracking, err = f.Tracker.Begin(f.brief(m.tool()), fmt.Sprint(fields["arguments"]))
	}
	if err != nil {
		return policy.Refuse(notTracked, err.Error())
	}
	fields["call"] = number
	return policy.Allow()
}

func (f *Filter) callFields(m *clientMessage) audit.Fields {
	return audit.Fields{
		"request": f.brief(m.ID.Raw), "tool": f.brief(m.tool()),
		"arguments": mask.RecordedJSON(f.Mask.JSON(m.params.Get("arguments").Raw, false), maxArguments),
	}
}
