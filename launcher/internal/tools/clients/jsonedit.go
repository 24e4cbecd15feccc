package clients

import (
	"slices"
	"strings"
)

// jsonSyntax edits JSON, JSON with comments and JSON5. What it adds is plain
// JSON, laid out like the text around it.
type jsonSyntax struct{ json5 bool }

func (s jsonSyntax) decode(text string) (map[string]any, error) {
	root, err := parseJSON(text, s.json5)
	if root == nil {
		return map[string]any{}, err
	}
	return root.value.(map[string]any), nil
}

func (n *node) find(key string) int {
	return slices.IndexFunc(n.members, func(m member) bool { return m.key == key })
}

// A layout says how to break lines. Without a line ending, all is on one line.
type layout struct{ newline, step string }

func layoutOf(text string, root *node) layout {
	if root == nil || len(root.members) == 0 {
		return layout{newline(text), "  "}
	}
	if !strings.ContainsAny(text[root.start:root.end], "\r\n") {
		return layout{}
	}
	last := root.members[len(root.members)-1]
	if !startsLine(text, last.start) {
		return layout{newline(text), "  "}
	}
	return layout{newline(text), strings.TrimPrefix(indentation(text, last.start), indentation(text, root.start))}
}

func startsLine(text string, i int) bool { return lineStart(text, i)+len(indentation(text, i)) == i }

// format spells a value that starts on a line with the given indentation.
func (l layout) format(value any, indent string) string {
	switch value := value.(type) {
	case string:
		return quote(value)
	case []string:
		return quoteList(value)
	}
	var members []string
	for _, f := range value.(object) {
		members = append(members, quote(f.key)+": "+l.format(f.value, indent+l.step))
	}
	if l.newline == "" || len(members) == 0 {
		return "{" + strings.Join(members, ", ") + "}"
	}
	inner := l.newline + indent + l.step
	return "{" + inner + strings.Join(members, ","+inner) + l.newline + indent + "}"
}

func (s jsonSyntax) set(text string, path []string, value any) (string, error) {
	n, err := parseJSON(text, s.json5)
	if err != nil {
		return "", err
	}
	l := layoutOf(text, n)
	if n == nil {
		if lineStart(text, len(text)) != len(text) {
			text += l.newline
		}
		return text + l.format(nest(path, value), "") + l.newline, nil
	}
	for ; len(path) > 0 && text[n.start] == '{'; path = path[1:] {
		i := n.find(path[0])
		if i < 0 {
			return l.insert(text, n, path[0], nest(path[1:], value)), nil
		}
		n = n.members[i].node
	}
	return text[:n.start] + l.format(nest(path, value), indentation(text, n.start)) + text[n.end:], nil
}

// insert adds a member at the end of obj.
func (l layout) insert(text string, obj *node, key string, value any) string {
	inline := quote(key) + ": " + layout{}.format(value, "")
	line := func(indent string) string {
		return l.newline + indent + quote(key) + ": " + l.format(value, indent)
	}
	closing := obj.end - 1
	if len(obj.members) == 0 {
		if l.newline == "" {
			return text[:closing] + inline + text[closing:]
		}
		indent := indentation(text, obj.start)
		if startsLine(text, closing) {
			at := len(trimNewline(text[:lineStart(text, closing)]))
			return text[:at] + line(indent+l.step) + text[at:]
		}
		return text[:closing] + line(indent+l.step) + l.newline + indent + text[closing:]
	}

	last := obj.members[len(obj.members)-1]
	end := last.node.end
	if !startsLine(text, last.start) || !startsLine(text, closing) {
		return text[:end] + ", " + inline + text[end:]
	}
	// The new line goes below any comments, which stay with the last member.
	at := len(strings.TrimRight(text[:closing], " \t\r\n"))
	at = lineEnd(text, at)
	if last.comma >= 0 {
		return text[:at] + line(indentation(text, last.start)) + "," + text[at:]
	}
	return text[:end] + "," + text[end:at] + line(indentation(text, last.start)) + text[at:]
}

func (s jsonSyntax) remove(text string, path []string) (string, error) {
	n, err := parseJSON(text, s.json5)
	if n == nil {
		return text, err
	}
	for depth, key := range path {
		i := n.find(key)
		if i < 0 {
			break
		}
		if depth == len(path)-1 {
			return cut(text, n, i), nil
		}
		n = n.members[i].node
	}
	return text, nil
}

// cut deletes member i of obj and one comma. Comments outside the member stay.
func cut(text string, obj *node, i int) string {
	m := obj.members[i]
	before, after := text[:m.start], text[m.node.end:]
	if m.comma >= 0 {
		after = text[m.node.end:m.comma] + text[m.comma+1:]
	} else if i > 0 {
		comma := obj.members[i-1].comma
		before = text[:comma] + text[comma+1:m.start]
	}
	switch {
	case !startsLine(text, m.start):
		before = strings.TrimRight(before, " \t")
	case strings.Trim(after[:lineEnd(after, 0)], " \t") == "":
		before, after = trimNewline(strings.TrimRight(before, " \t")), after[lineEnd(after, 0):]
	default:
		after = strings.TrimLeft(after, " \t")
	}
	if rest := len(text) - obj.end + 1; len(obj.members) == 1 &&
		strings.TrimSpace(before[obj.start+1:]+after[:len(after)-rest]) == "" {
		return text[:obj.start+1] + text[obj.end-1:]
	}
	return before + after
}
