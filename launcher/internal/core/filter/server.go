package filter

import (
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// FromServer passes the server's lines on until out ends or the client cannot be written to.
func (r *Relay) FromServer(out io.Reader) error { return readLines(out, r.serverLine) }

func (r *Relay) serverLine(l line) error {
	if l.tooLong() {
		reason := fmt.Sprintf("the server's line is over the limit of %d MiB; ask for less at once", MaxLine>>20)
		ui.Warnf("%s", reason)
		return r.sendIfAny(r.discard(l.remains(), reason))
	}
	values, batch, err := split(l.text)
	if err != nil {
		r.stray(l.text)
		if !strings.Contains(l.text, `"jsonrpc"`) {
			return nil //nolint:nilerr // it is a log line
		}
		return r.sendIfAny(r.discard(ends(l.text).remains(), "the server's answer is malformed: "+err.Error()))
	}
	var forward []string
	changed := false
	for _, value := range values {
		pass := r.serverMessage(value)
		if changed = changed || pass != value.Raw; pass != "" {
			forward = append(forward, pass)
		}
	}
	if changed {
		l.text = join(forward, batch)
	}
	return r.client.send(l.text)
}

func (r *Relay) sendIfAny(text string) error {
	if text == "" {
		return nil
	}
	return r.client.send(text + "\n")
}

func (r *Relay) stray(text string) {
	_ = write(r.Stray, r.Mask.String(r.Mask.JSON(text, false)))
}

// discard returns the error that stands in for an answer that cannot be passed on.
func (r *Relay) discard(m message, reason string) string {
	if !m.response || !m.id.Exists() {
		return ""
	}
	q := r.take(m.id)
	if q == nil {
		return ""
	}
	if r.settle(q, "error"); q.answer != nil {
		close(q.answer)
		return ""
	}
	return failure(q.rawID, codeInternal, r.Mask.String(reason))
}

// serverMessage returns what goes on to the client.
func (r *Relay) serverMessage(value gjson.Result) string {
	m, err := readMessage(value)
	result, resultErr := readObject(m.members.get("result"), "tools", "nextCursor")
	if err == nil && r.filtersTools() {
		err = resultErr
	}
	if err != nil {
		r.stray(value.Raw + "\n")
		if m.members.get("jsonrpc").Exists() { // otherwise it is a log line
			return r.discard(m, "the server's answer is ambiguous or malformed: "+err.Error())
		}
		return ""
	}
	if m.response && m.id.Exists() {
		q := r.take(m.id)
		if q != nil {
			r.progress.Add(1)
			r.answered.Store(true)
		}
		if q != nil && q.answer != nil {
			q.answer <- m
			return ""
		}
		r.settle(q, outcome(m, result))
	}

	definitions := result.get("tools").Exists() || result.get("capabilities").Exists()
	return m.members.edit(m.raw, func(key string, value gjson.Result) string {
		if key == "jsonrpc" || key == "id" || key == "method" {
			return value.Raw
		}
		raw := value.Raw
		// Any list of tools is filtered, whatever its id: clients match ids loosely.
		if key == "result" && r.filtersTools() {
			raw = result.with(raw, "tools", func(tools gjson.Result) string { return r.filter(tools, isLastPage(result)) })
		}
		return r.Mask.JSON(raw, definitions)
	})
}

func outcome(m message, result object) string {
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
