package clients

import (
	"fmt"
	"strings"
)

// A syntax reads and edits one file format. Paths are lists of keys from the
// top of the document. Values to write are strings, []string and objects.
type syntax interface {
	// decode returns the document as maps, []any, strings, bools and nil;
	// numbers and dates have types that print as they were written.
	decode(text string) (map[string]any, error)
	// set replaces or adds the value at path, and the tables above it.
	set(text string, path []string, value any) (string, error)
	// remove deletes the value at path, if there is one.
	remove(text string, path []string) (string, error)
}

// An object is a table whose keys keep their order.
type object []field

type field struct {
	key   string
	value any
}

// duplicate is what decode gives for a key that occurs twice in one object.
// Programs disagree about which one counts.
type duplicate struct{}

// nest wraps value in an object for each key of path.
func nest(path []string, value any) any {
	for i := len(path) - 1; i >= 0; i-- {
		value = object{{path[i], value}}
	}
	return value
}

// plain returns what decode would give for a written value.
func plain(value any) any {
	switch value := value.(type) {
	case []string:
		list := make([]any, len(value))
		for i, s := range value {
			list[i] = s
		}
		return list
	case object:
		table := map[string]any{}
		for _, f := range value {
			table[f.key] = plain(f.value)
		}
		return table
	}
	return value
}

// same compares decoded values. Unlike reflect.DeepEqual, it finds TOML's nan
// equal to itself.
func same(a, b any) bool { return fmt.Sprintf("%#v", a) == fmt.Sprintf("%#v", b) }

// quote writes s as a string that JSON, JSON5 and TOML all read back as s, with
// nothing in it that a terminal would obey.
func quote(s string) string {
	var b strings.Builder
	b.WriteByte('"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case r == '\n':
			b.WriteString(`\n`)
		case r < 0x20 || 0x7f <= r && r < 0xa0 || r == 0x2028 || r == 0x2029:
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteRune(r)
		}
	}
	return b.String() + `"`
}

func quoteList(list []string) string {
	quoted := make([]string, len(list))
	for i, s := range list {
		quoted[i] = quote(s)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// newline returns the line ending that text uses.
func newline(text string) string {
	switch i := strings.IndexAny(text, "\r\n"); {
	case i < 0:
		return "\n"
	case strings.HasPrefix(text[i:], "\r\n"):
		return "\r\n"
	default:
		return text[i : i+1]
	}
}

// lineStart returns the offset of the line that holds offset i.
func lineStart(text string, i int) int { return strings.LastIndexAny(text[:i], "\r\n") + 1 }

// lineEnd returns the offset of the line ending that follows offset i.
func lineEnd(text string, i int) int {
	if n := strings.IndexAny(text[i:], "\r\n"); n >= 0 {
		return i + n
	}
	return len(text)
}

// indentation returns the blanks that start the line that holds offset i.
func indentation(text string, i int) string {
	line := text[lineStart(text, i):i]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// trimNewline drops one line ending from the end of text.
func trimNewline(text string) string {
	return strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\r")
}

func position(text string, i int) string {
	return fmt.Sprintf("line %d, column %d", 1+strings.Count(text[:i], "\n"), 1+len([]rune(text[lineStart(text, i):i])))
}
