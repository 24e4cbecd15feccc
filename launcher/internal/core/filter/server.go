package filter

import (
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
)

func (f *Filter) readServer() {
	defer close(f.serverDone)
	for {
		line, err := f.server.Receive()
		if err != nil {
			return
		}
		f.tellClient(f.serverLine(line))
	}
}

// serverLine returns what goes on to the client.
func (f *Filter) serverLine(line rpc.Message) string {
	if line.TooLong() {
		reason := fmt.Sprintf("the server's %v; ask for less at once", rpc.ErrTooLong)
		f.Warnf("%s", reason)
		return rpc.AsLine(f.discard(line.Remains(), reason))
	}
	values, batch, err := rpc.Split(line.Text)
	if err != nil {
		f.stray(line.Text)
		if !strings.Contains(line.Text, `"jsonrpc"`) {
			return "" // it is a log line
		}
		return rpc.AsLine(f.discard(rpc.Ends(line.Text).Remains(), "the server's answer is malformed: "+err.Error()))
	}
	var passed []string
	changed := false
	for _, value := range values {
		pass := f.serverMessage(value)
		changed = changed || pass != value.Raw
		if pass != "" {
			passed = append(passed, pass)
		}
	}
	if changed {
		return rpc.Join(passed, batch)
	}
	return line.Text
}

// discard returns the error that stands in for an answer that cannot be passed on.
func (f *Filter) discard(m rpc.Envelope, reason string) string {
	if !m.Response || !m.ID.Exists() {
		return ""
	}
	if q := f.take(m.ID); q != nil {
		return f.abandon(q, "error", f.Mask.String(reason))
	}
	return ""
}

func (f *Filter) stray(text string) {
	_, _ = io.WriteString(f.Stray, f.Mask.String(f.Mask.JSON(text, false)))
}

// serverMessage returns what goes on to the client.
func (f *Filter) serverMessage(value gjson.Result) string {
	m, err := rpc.Read(value)
	result, resultErr := rpc.ReadObject(m.Members.Get("result"), "tools", "nextCursor")
	if err == nil && f.filtersTools() {
		err = resultErr
	}
	if err != nil {
		f.stray(value.Raw + "\n")
		if m.Members.Get("jsonrpc").Exists() { // otherwise it is a log line
			return f.discard(m, "the server's answer is ambiguous or malformed: "+err.Error())
		}
		return ""
	}
	if m.Method == "notifications/progress" {
		f.progress.Add(1)
	}
	note := ""
	if m.Response && m.ID.Exists() {
		q := f.take(m.ID)
		if q != nil {
			f.progress.Add(1)
			f.answered.Store(true)
		}
		if q != nil && q.answer != nil {
			q.answer <- m
			return ""
		}
		if q != nil && q.method == rpc.MethodCall && f.Explain != nil {
			note = f.Explain(q.sent, q.arguments, m.Raw)
		}
		f.recordResult(q, outcome(m, result))
	}

	definitions := result.Get("tools").Exists() || result.Get("capabilities").Exists()
	return m.Members.Edit(m.Raw, func(key string, value gjson.Result) string {
		if key == "jsonrpc" || key == "id" || key == "method" {
			return value.Raw
		}
		raw := value.Raw
		// Any list of tools is filtered, whatever its id: clients match ids loosely.
		if key == "result" && f.filtersTools() {
			raw = result.With(raw, "tools",
				func(tools gjson.Result) string { return f.filterPage(tools, isLastPage(result)) })
		}
		return f.Mask.JSON(rpc.WithNote(key, raw, note), definitions)
	})
}

func outcome(m rpc.Envelope, result rpc.Object) string {
	switch {
	case !m.Members.Get("result").Exists():
		return "error"
	case result.Get("isError").Type == gjson.True:
		return "tool_error"
	case result.Get("resultType").Str == "input_required":
		return "input_required"
	}
	return "ok"
}
