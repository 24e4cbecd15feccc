package clients

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// tomlSyntax edits TOML, whether a table is spelt with a header, with dotted
// keys or inline.
type tomlSyntax struct{}

func (tomlSyntax) decode(text string) (map[string]any, error) {
	doc := map[string]any{}
	err := toml.Unmarshal([]byte(text), &doc)
	if syntaxErr, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := syntaxErr.Position()
		// What follows a second colon may quote a value.
		message, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "toml: "), ": ")
		return nil, fmt.Errorf("line %d, column %d: %s", line, column, message)
	}
	return doc, err
}

// A statement is a table header or a key with its value.
type statement struct {
	path       []string // from the top of the document
	base       int      // how many keys of path the enclosing table supplies
	header     bool
	start, end int         // of a header's keys, or from key to value
	value      int         // offset of the value
	members    []statement // of an inline table
}

func parseTOML(text string) ([]statement, error) {
	var (
		p          unstable.Parser
		statements []statement
		table      []string
	)
	p.Reset([]byte(text))
	for p.NextExpression() {
		if n := p.Expression(); n.Kind == unstable.KeyValue {
			statements = append(statements, newStatement(text, table, n))
		} else {
			header := newStatement(text, nil, n)
			statements, table = append(statements, header), header.path
		}
	}
	return statements, p.Error()
}

func newStatement(text string, table []string, n *unstable.Node) statement {
	s := statement{path: slices.Clone(table), base: len(table), header: n.Kind != unstable.KeyValue}
	for keys := n.Key(); keys.Next(); {
		key := keys.Node()
		if len(s.path) == s.base {
			s.start = int(key.Raw.Offset)
		}
		s.path, s.end = append(s.path, string(key.Data)), int(key.Raw.Offset+key.Raw.Length)
	}
	if s.header {
		return s
	}
	s.value = len(text) - len(strings.TrimLeft(text[s.end:], " \t="))
	s.end = int(n.Raw.Offset + n.Raw.Length)
	if n.Value().Kind == unstable.InlineTable {
		for members := n.Value().Children(); members.Next(); {
			s.members = append(s.members, newStatement(text, s.path, members.Node()))
		}
	}
	return s
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

// holder returns the innermost key whose value is, or would hold, path.
func holder(statements []statement, path []string) *statement {
	for i, s := range statements {
		if !s.header && hasPrefix(path, s.path) {
			if inner := holder(s.members, path); inner != nil {
				return inner
			}
			return &statements[i]
		}
	}
	return nil
}

func (t tomlSyntax) set(text string, path []string, value any) (string, error) {
	statements, err := parseTOML(text)
	if err != nil {
		return "", err
	}
	if s := holder(statements, path); s != nil && (len(s.path) == len(path) || len(s.members) == 0) {
		return text[:s.value] + formatTOML(nest(path[len(s.path):], value)) + text[s.end:], nil
	}
	// Drop a table that the new value replaces.
	if without, err := t.remove(text, path); err != nil {
		return "", err
	} else if without != text {
		return t.set(without, path, value)
	}
	pair := func(base int) string { return tomlKey(path[base:]...) + " = " + formatTOML(value) }
	if s := holder(statements, path); s != nil {
		at := s.members[len(s.members)-1].end
		return text[:at] + ", " + pair(len(s.path)) + text[at:], nil
	}

	nl, parent := newline(text), path[:len(path)-1]
	table, isTable := value.(object)
	if !isTable || len(path) > 2 {
		// A key of a server goes below the last one that it has.
		for _, s := range slices.Backward(statements) {
			base := s.base
			if s.header {
				base = len(s.path)
			}
			if hasPrefix(s.path, parent) && base <= len(parent) {
				at := lineEnd(text, s.end)
				return text[:at] + nl + indentation(text, s.start) + pair(base) + text[at:], nil
			}
		}
		path, table = parent, object{{path[len(parent)], value}}
	}
	if text != "" {
		if !strings.HasSuffix(text, "\n") {
			text += nl
		}
		text += nl
	}
	text += "[" + tomlKey(path...) + "]" + nl
	for _, f := range table {
		text += tomlKey(f.key) + " = " + formatTOML(f.value) + nl
	}
	return text, nil
}

func (t tomlSyntax) remove(text string, path []string) (string, error) {
	for {
		statements, err := parseTOML(text)
		if err != nil {
			return "", err
		}
		shorter := cutStatement(text, statements, path, false)
		if shorter == text {
			return text, nil
		}
		text = shorter
	}
}

// cutStatement deletes the first statement at or below path. A header takes its
// keys with it, and the blank line above.
func cutStatement(text string, statements []statement, path []string, inline bool) string {
	for i, s := range statements {
		switch {
		case !hasPrefix(s.path, path):
			if shorter := cutStatement(text, s.members, path, true); len(shorter) != len(text) {
				return shorter
			}
		case inline && i > 0:
			return text[:statements[i-1].end] + text[s.end:]
		case inline:
			after := text[s.end:]
			if rest, ok := strings.CutPrefix(strings.TrimLeft(after, " \t\r\n"), ","); ok {
				after = strings.TrimLeft(rest, " \t")
			}
			return text[:s.start] + after
		default:
			for s.header && i+1 < len(statements) && !statements[i+1].header {
				i++
			}
			before, after := text[:lineStart(text, s.start)], text[lineEnd(text, statements[i].end):]
			if above := trimNewline(before); s.header && strings.HasSuffix(above, "\n") {
				before = above
			}
			return before + strings.TrimPrefix(strings.TrimPrefix(after, "\r"), "\n")
		}
	}
	return text
}

func tomlKey(keys ...string) string {
	spelt := make([]string, len(keys))
	for i, key := range keys {
		if spelt[i] = key; !isBareKey(key) {
			spelt[i] = quote(key)
		}
	}
	return strings.Join(spelt, ".")
}

func isBareKey(key string) bool {
	return key != "" && strings.Trim(key, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-") == ""
}

func formatTOML(value any) string {
	switch value := value.(type) {
	case string:
		return quote(value)
	case []string:
		return quoteList(value)
	}
	var members []string
	for _, f := range value.(object) {
		members = append(members, tomlKey(f.key)+" = "+formatTOML(f.value))
	}
	return "{ " + strings.Join(members, ", ") + " }"
}
