package filter

import (
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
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
func (f *Filter) serverLine(line Message) string {
	if line.tooLong() {
		reason := fmt.Sprintf("the server's line is over the limit of %d MiB; ask for less at once", MaxLine>>20)
		f.Warnf("%s", reason)
		return asLine(f.discard(line.remains(), reason))
	}
	values, batch, err := split(line.text)
	if err != nil {
		f.stray(line.text)
		if !strings.Contains(line.text, `"jsonrpc"`) {
			return "" // it is a log line
		}
		return asLine(f.discard(ends(line.text).remains(), "the server's answer is malformed: "+err.Error()))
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
		return join(passed, batch)
	}
	return line.text
}

// discard returns the error that stands in for an answer that cannot be passed on.
func (f *Filter) discard(m envelope, reason string) string {
	if !m.response || !m.id.Exists() {
		return ""
	}
	if q := f.take(m.id); q != nil {
		return f.abandon(q, "error", f.Mask.String(reason))
	}
	return ""
}

func (f *Filter) stray(text string) {
	_, _ = io.WriteString(f.Stray, f.Mask.String(f.Mask.JSON(text, false)))
}

// serverMessage returns what goes on to the client.
func (f *Filter) serverMessage(value gjson.Result) string {
	m, err := readMessage(value)
	result, resultErr := readObject(m.members.get("result"), "tools", "nextCursor")
	if err == nil && f.filtersTools() {
		err = resultErr
	}
	if err != nil {
		f.stray(value.Raw + "\n")
		if m.members.get("jsonrpc").Exists() { // otherwise it is a log line
			return f.discard(m, "the server's answer is ambiguous or malformed: "+err.Error())
		}
		return ""
	}
	if m.method == "notifications/progress" {
		f.progress.Add(1)
	}
	note := ""
	if m.response && m.id.Exists() {
		q := f.take(m.id)
		if q != nil {
			f.progress.Add(1)
			f.answered.Store(true)
		}
		if q != nil && q.answer != nil {
			q.answer <- m
			return ""
		}
		if q != nil && q.method == methodCall && f.Explain != nil {
			note = f.Explain(q.sent, q.arguments, m.raw)
		}
		f.recordResult(q, outcome(m, result))
	}

	definitions := result.get("tools").Exists() || result.get("capabilities").Exists()
	return m.members.edit(m.raw, func(key string, value gjson.Result) string {
		if key == "jsonrpc" || key == "id" || key == "method" {
			return value.Raw
		}
		raw := value.Raw
		// Any list of tools is filtered, whatever its id: clients match ids loosely.
		if key == "result" && f.filtersTools() {
			raw = result.with(raw, "tools",
				func(tools gjson.Result) string { return f.filterPage(tools, isLastPage(result)) })
		}
		return f.Mask.JSON(withNote(key, raw, note), definitions)
	})
}

// withNote adds text to a result, as one more block, or to an error's message. All else in it stays.
func withNote(key, raw, note string) string {
	if note == "" || key != "result" && key != "error" {
		return raw
	}
	o, _ := readObject(gjson.Parse(raw))
	return o.edit(raw, func(member string, value gjson.Result) string {
		switch {
		case key == "error" && member == "message" && value.Type == gjson.String:
			return mask.Quote(value.Str + "\n" + note)
		case key == "result" && member == "content" && value.IsArray():
			blocks := strings.TrimSpace(value.Raw[1 : len(value.Raw)-1])
			return "[" + strings.TrimPrefix(blocks+`,{"type":"text","text":`+mask.Quote(note)+"}]", ",")
		}
		return value.Raw
	})
}

func outcome(m envelope, result object) string {
	switch {
	case !m.members.get("result").Exists():
		return "error"
	case result.get("isError").Type == gjson.True:
		return "tool_error"
	case result.get("resultType").Str == "input_required":
		return "input_required"
	}
	return "ok"
}
