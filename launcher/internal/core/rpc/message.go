package rpc

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

// Limits of one line. gjson validates by recursion, so depth is checked first.
const (
	maxDepth   = 1000
	maxBatch   = 10_000
	maxMembers = 10_000 // of the objects that are read, not of arguments or results
)

// The methods that policy acts on.
const (
	MethodCall   = "tools/call"
	MethodCancel = "notifications/cancelled"
)

// JSON-RPC error codes.
const (
	CodeParse         = -32700
	CodeInvalid       = -32600
	CodeInvalidParams = -32602
	CodeInternal      = -32603
	CodeNoMethod      = -32601
)

// Split checks that text is one JSON value that every parser reads as one line,
// and returns its messages.
func Split(text string) (members []gjson.Result, batch bool, err error) {
	text = strings.Trim(text, " \t\r\n")
	switch {
	case strings.IndexByte(text, '\r') >= 0: // some readers end a line there
		return nil, false, errors.New("the line has a carriage return inside it")
	case Deeper(text, maxDepth):
		return nil, false, fmt.Errorf("the line is nested more than %d deep", maxDepth)
	case !gjson.Valid(text):
		return nil, false, errors.New("the line is not one JSON value")
	}
	value := gjson.Parse(text)
	if !value.IsArray() {
		return []gjson.Result{value}, false, nil
	}
	value.ForEach(func(_, member gjson.Result) bool {
		members = append(members, member)
		return len(members) <= maxBatch
	})
	if len(members) == 0 || len(members) > maxBatch {
		return nil, false, fmt.Errorf("a batch holds from 1 to %d messages", maxBatch)
	}
	return members, true, nil
}

// Join is the reverse of Split.
func Join(members []string, batch bool) string {
	switch {
	case len(members) == 0:
		return ""
	case batch:
		return "[" + strings.Join(members, ",") + "]\n"
	}
	return members[0] + "\n"
}

// AsLine ends a message, unless there is none.
func AsLine(message string) string {
	if message == "" {
		return ""
	}
	return message + "\n"
}

// Deeper reports whether JSON is nested more than limit deep.
func Deeper(text string, limit int) bool {
	if strings.Count(text, "{")+strings.Count(text, "[") <= limit {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= limit; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > limit
}

type member struct{ key, value gjson.Result }

// An Object is a JSON object whose keys mean the same to every parser.
type Object []member

// Fold is the same for two strings that some parser takes as equal but for case.
func Fold(s string) string { return strings.ToLower(strings.ToUpper(s)) }

// ReadObject refuses keys that repeat or that differ only by case, from each
// other or from one of known: parsers disagree on which of those counts.
// Anything but an object reads as an empty one.
func ReadObject(value gjson.Result, known ...string) (o Object, err error) {
	if !value.IsObject() {
		return nil, nil
	}
	seen := map[string]bool{}
	value.ForEach(func(key, value gjson.Result) bool {
		folded := Fold(key.Str)
		ambiguous := seen[folded] || HasControl(key.Str)
		for _, name := range known {
			ambiguous = ambiguous || key.Str != name && strings.EqualFold(folded, name)
		}
		if ambiguous && err == nil {
			err = fmt.Errorf("the key %q is repeated, or is another key in a different case",
				safetext.Cut(key.Str, 100))
		} else if len(o) == maxMembers {
			err = fmt.Errorf("an object has over %d keys", maxMembers)
			return false
		}
		seen[folded], o = true, append(o, member{key, value})
		return true
	})
	return o, err
}

// HasControl finds characters at which a C parser would stop or a lax one would trim.
func HasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }

// Get returns the value of a key, which may not exist.
func (o Object) Get(key string) gjson.Result {
	for _, m := range o {
		if m.key.Str == key {
			return m.value
		}
	}
	return gjson.Result{}
}

// Edit returns the object that o was read from, with each value replaced by
// what change makes of it. If nothing changes, the bytes stay as they were.
func (o Object) Edit(original string, change func(key string, value gjson.Result) string) string {
	values, changed := make([]string, len(o)), false
	for i, m := range o {
		values[i] = change(m.key.Str, m.value)
		changed = changed || values[i] != m.value.Raw
	}
	if !changed {
		return original
	}
	for i, m := range o {
		values[i] = m.key.Raw + ":" + values[i]
	}
	return "{" + strings.Join(values, ",") + "}"
}

// With is Edit for one key.
func (o Object) With(original, key string, change func(gjson.Result) string) string {
	return o.Edit(original, func(k string, value gjson.Result) string {
		if k == key {
			return change(value)
		}
		return value.Raw
	})
}

// EditArray is Edit for an array; an element that becomes "" is dropped.
func EditArray(array gjson.Result, change func(gjson.Result) string) string {
	if !array.IsArray() {
		return array.Raw
	}
	var kept []string
	changed := false
	array.ForEach(func(_, element gjson.Result) bool {
		raw := change(element)
		changed = changed || raw != element.Raw
		if raw != "" {
			kept = append(kept, raw)
		}
		return true
	})
	if !changed {
		return array.Raw
	}
	return "[" + strings.Join(kept, ",") + "]"
}

// An Envelope is one request, notification or response.
type Envelope struct {
	Raw      string
	Members  Object
	ID       gjson.Result // absent if it is missing or in doubt
	Method   string
	Response bool
}

func isID(v gjson.Result) bool {
	return (v.Type == gjson.String || v.Type == gjson.Number) && len(v.Raw) <= keptEnds
}

// Read returns the id even with an error, so that the sender can be told.
func Read(value gjson.Result) (Envelope, error) {
	o, err := ReadObject(value, "jsonrpc", "id", "method", "params", "result", "error")
	m := Envelope{Raw: value.Raw, Members: o, Method: o.Get("method").Str}
	ids := 0
	for _, member := range o {
		if Fold(member.key.Str) == "id" {
			ids++
		}
	}
	id := o.Get("id")
	if ids == 1 && isID(id) {
		m.ID = id
	}
	hasResult, hasError := o.Get("result").Exists(), o.Get("error").Exists()
	m.Response = !o.Get("method").Exists() && (hasResult || hasError)
	switch {
	case err != nil:
		return m, err
	case o.Get("jsonrpc").Str != "2.0":
		return m, errors.New(`it is not an object with "jsonrpc":"2.0"`)
	case id.Exists() && !m.ID.Exists() && (!m.Response || id.Type != gjson.Null):
		return m, errors.New("its id is not a string or a number of up to 1 KiB")
	case !m.Response && (m.Method == "" || hasResult || hasError || HasControl(m.Method)):
		return m, errors.New("it is not exactly one of a request, a notification and a response")
	}
	return m, nil
}

// IDKey is the same for two spellings of one id.
func IDKey(id gjson.Result) string {
	if id.Type == gjson.String {
		return "s" + id.Str
	} else if strings.ContainsAny(id.Raw, ".eE") {
		return "n" + strconv.FormatFloat(id.Num, 'f', -1, 64)
	}
	return "n" + id.Raw
}

// ErrorReply is an error response. rawID is empty if the request's is unknown.
func ErrorReply(rawID string, code int, text string) string {
	if rawID == "" {
		rawID = "null"
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`,
		rawID, code, mask.Quote("mcp-box: "+text))
}

// ToolErrorReply is the result of a call that failed. Unlike an error, it always reaches the model.
func ToolErrorReply(rawID, text string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","isError":true,`+
		`"content":[{"type":"text","text":%s}]}}`, rawID, mask.Quote("mcp-box: "+text))
}

// WithNote adds text to a result, as one more block, or to an error's message. All else in it stays.
func WithNote(key, raw, note string) string {
	if note == "" || key != "result" && key != "error" {
		return raw
	}
	o, _ := ReadObject(gjson.Parse(raw))
	return o.Edit(raw, func(member string, value gjson.Result) string {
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
