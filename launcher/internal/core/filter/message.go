package filter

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
	maxMembers = 10_000 // of the objects that the filter reads, not of arguments or results
)

// The methods that the filter acts on.
const (
	methodCall   = "tools/call"
	methodCancel = "notifications/cancelled"
)

// JSON-RPC error codes.
const (
	codeParse         = -32700
	codeInvalid       = -32600
	codeInvalidParams = -32602
	codeInternal      = -32603
	codeToolError     = 1 // not JSON-RPC's: the answer is a result with isError
)

// split checks that text is one JSON value that every parser reads as one line,
// and returns its messages.
func split(text string) (members []gjson.Result, batch bool, err error) {
	text = strings.Trim(text, " \t\r\n")
	switch {
	case strings.IndexByte(text, '\r') >= 0: // some readers end a line there
		return nil, false, errors.New("the line has a carriage return inside it")
	case tooDeep(text):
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

// join is the reverse of split.
func join(members []string, batch bool) string {
	switch {
	case len(members) == 0:
		return ""
	case batch:
		return "[" + strings.Join(members, ",") + "]\n"
	}
	return members[0] + "\n"
}

// asLine ends a message, unless there is none.
func asLine(message string) string {
	if message == "" {
		return ""
	}
	return message + "\n"
}

func tooDeep(text string) bool {
	if strings.Count(text, "{")+strings.Count(text, "[") <= maxDepth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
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
	return depth > maxDepth
}

type member struct{ key, value gjson.Result }

// An object is a JSON object whose keys mean the same to every parser.
type object []member

func fold(s string) string { return strings.ToLower(strings.ToUpper(s)) }

// readObject refuses keys that repeat or that differ only by case, from each
// other or from one of known: parsers disagree on which of those counts.
// Anything but an object reads as an empty one.
func readObject(value gjson.Result, known ...string) (o object, err error) {
	if !value.IsObject() {
		return nil, nil
	}
	seen := map[string]bool{}
	value.ForEach(func(key, value gjson.Result) bool {
		folded := fold(key.Str)
		ambiguous := seen[folded] || hasControl(key.Str)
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

// hasControl finds characters at which a C parser would stop or a lax one would trim.
func hasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }

func (o object) get(key string) gjson.Result {
	for _, m := range o {
		if m.key.Str == key {
			return m.value
		}
	}
	return gjson.Result{}
}

// edit returns the object that o was read from, with each value replaced by
// what change makes of it. If nothing changes, the bytes stay as they were.
func (o object) edit(original string, change func(key string, value gjson.Result) string) string {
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

// with is edit for one key.
func (o object) with(original, key string, change func(gjson.Result) string) string {
	return o.edit(original, func(k string, value gjson.Result) string {
		if k == key {
			return change(value)
		}
		return value.Raw
	})
}

// editArray is edit for an array; an element that becomes "" is dropped.
func editArray(array gjson.Result, change func(gjson.Result) string) string {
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

// An envelope is one request, notification or response.
type envelope struct {
	raw      string
	members  object
	id       gjson.Result // absent if it is missing or in doubt
	method   string
	response bool
}

func isID(v gjson.Result) bool {
	return (v.Type == gjson.String || v.Type == gjson.Number) && len(v.Raw) <= keptEnds
}

// readMessage returns the id even with an error, so that the sender can be told.
func readMessage(value gjson.Result) (envelope, error) {
	o, err := readObject(value, "jsonrpc", "id", "method", "params", "result", "error")
	m := envelope{raw: value.Raw, members: o, method: o.get("method").Str}
	ids := 0
	for _, member := range o {
		if fold(member.key.Str) == "id" {
			ids++
		}
	}
	id := o.get("id")
	if ids == 1 && isID(id) {
		m.id = id
	}
	hasResult, hasError := o.get("result").Exists(), o.get("error").Exists()
	m.response = !o.get("method").Exists() && (hasResult || hasError)
	switch {
	case err != nil:
		return m, err
	case o.get("jsonrpc").Str != "2.0":
		return m, errors.New(`it is not an object with "jsonrpc":"2.0"`)
	case id.Exists() && !m.id.Exists() && (!m.response || id.Type != gjson.Null):
		return m, errors.New("its id is not a string or a number of up to 1 KiB")
	case !m.response && (m.method == "" || hasResult || hasError || hasControl(m.method)):
		return m, errors.New("it is not exactly one of a request, a notification and a response")
	}
	return m, nil
}

// idKey is the same for two spellings of one id.
func idKey(id gjson.Result) string {
	if id.Type == gjson.String {
		return "s" + id.Str
	} else if strings.ContainsAny(id.Raw, ".eE") {
		return "n" + strconv.FormatFloat(id.Num, 'f', -1, 64)
	}
	return "n" + id.Raw
}

// errorReply is an error response. rawID is empty if the request's is unknown.
func errorReply(rawID string, code int, text string) string {
	if rawID == "" {
		rawID = "null"
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`,
		rawID, code, mask.Quote("mcp-box: "+text))
}

// toolErrorReply is the result of a call that failed. Unlike an error, it always reaches the model.
func toolErrorReply(rawID, text string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","isError":true,`+
		`"content":[{"type":"text","text":%s}]}}`, rawID, mask.Quote("mcp-box: "+text))
}
