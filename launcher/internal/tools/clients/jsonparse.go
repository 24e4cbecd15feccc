package clients

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// maxDepth bounds the nesting of a JSON document.
const maxDepth = 200

// A node is a JSON value and the bytes that spell it.
type node struct {
	start, end int
	value      any      // decoded
	members    []member // of an object, in order
}

type member struct {
	key   string
	start int // of the key
	node  *node
	comma int // offset of the comma that follows, or -1
}

// A jsonParser reads JSON with comments and trailing commas, or JSON5. No
// library for the latter reports where each value is, which editing needs.
type jsonParser struct {
	text  string
	at    int
	json5 bool
}

// parseJSON returns the top object, or nil if text is only blanks and comments.
func parseJSON(text string, json5 bool) (*node, error) {
	p := &jsonParser{text: text, json5: json5}
	if p.skip(); p.at == len(text) {
		return nil, nil
	}
	if text[p.at] != '{' {
		return nil, p.expected("'{'")
	}
	root, err := p.value(0)
	if err != nil {
		return nil, err
	}
	if p.skip(); p.at != len(text) {
		return nil, p.expected("the end of the file")
	}
	return root, nil
}

func (p *jsonParser) expected(what string) error {
	switch rest := p.text[p.at:]; {
	case rest == "":
		what += ", but the file ends"
	case strings.HasPrefix(rest, "/*"):
		what = "'*/' to close this comment"
	case strings.HasPrefix(rest, "“"), strings.HasPrefix(rest, "”"):
		what += ", not a curly quote"
	}
	return fmt.Errorf("%s: expected %s", position(p.text, p.at), what)
}

// skip passes blanks and comments. It stops before a comment that never ends.
func (p *jsonParser) skip() {
	for p.at < len(p.text) {
		rest := p.text[p.at:]
		switch r, size := utf8.DecodeRuneInString(rest); {
		case r == ' ', r == '\t', r == '\r', r == '\n', p.json5 && (unicode.IsSpace(r) || r == 0xfeff):
			p.at += size
		case strings.HasPrefix(rest, "//"):
			p.at = lineEnd(p.text, p.at)
		case strings.HasPrefix(rest, "/*") && strings.Contains(rest[2:], "*/"):
			p.at += strings.Index(rest[2:], "*/") + 4
		default:
			return
		}
	}
}

// take passes c, and the blanks before it, if it comes next.
func (p *jsonParser) take(c byte) bool {
	if p.skip(); p.at < len(p.text) && p.text[p.at] == c {
		p.at++
		return true
	}
	return false
}

func (p *jsonParser) value(depth int) (n *node, err error) {
	if depth > maxDepth {
		return nil, p.expected(fmt.Sprintf("at most %d levels of nesting", maxDepth))
	}
	p.skip()
	n = &node{start: p.at}
	switch {
	case p.take('{'):
		err = p.object(n, depth)
	case p.take('['):
		err = p.array(n, depth)
	case p.atString():
		n.value, err = p.string()
	default:
		n.value, err = p.literal()
	}
	n.end = p.at
	return n, err
}

func (p *jsonParser) object(n *node, depth int) (err error) {
	table := map[string]any{}
	n.value = table
	for !p.take('}') {
		if len(n.members) > 0 && n.members[len(n.members)-1].comma < 0 {
			return p.expected("',' or '}'")
		}
		m := member{start: p.at, comma: -1}
		if m.key, err = p.key(); err != nil {
			return err
		}
		if !p.take(':') {
			return p.expected("':'")
		}
		if m.node, err = p.value(depth + 1); err != nil {
			return err
		}
		if p.take(',') {
			m.comma = p.at - 1
		}
		n.members = append(n.members, m)
		if _, seen := table[m.key]; seen {
			table[m.key] = duplicate{}
		} else {
			table[m.key] = m.node.value
		}
	}
	return nil
}

func (p *jsonParser) array(n *node, depth int) error {
	list := []any{}
	for more := true; !p.take(']'); more = p.take(',') {
		if !more {
			return p.expected("',' or ']'")
		}
		item, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		list = append(list, item.value)
	}
	n.value = list
	return nil
}

func (p *jsonParser) key() (string, error) {
	if p.atString() {
		return p.string()
	}
	if word := p.word("$_"); p.json5 && word != "" && !unicode.IsDigit(rune(word[0])) {
		p.at += len(word)
		return word, nil
	}
	return "", p.expected("a key in double quotes, or '}'")
}

// word returns the letters, digits and characters of extra that come next.
func (p *jsonParser) word(extra string) string {
	rest := p.text[p.at:]
	return rest[:len(rest)-len(strings.TrimLeftFunc(rest, func(r rune) bool {
		return unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) || strings.ContainsRune(extra, r)
	}))]
}

func (p *jsonParser) literal() (value any, err error) {
	switch word := p.word("+-."); {
	case word == "null":
	case word == "true", word == "false":
		value = word == "true"
	case json.Valid([]byte(word)), p.json5 && isJSON5Number(word):
		value = json.Number(word)
	default:
		return nil, p.expected("a value")
	}
	p.at += len(p.word("+-."))
	return value, nil
}

func isJSON5Number(word string) bool {
	if word != "" && (word[0] == '+' || word[0] == '-') {
		word = word[1:]
	}
	if hex, ok := strings.CutPrefix(strings.ToLower(word), "0x"); ok {
		return hex != "" && strings.Trim(hex, "0123456789abcdef") == ""
	}
	_, err := strconv.ParseFloat(word, 64)
	return word == "Infinity" || word == "NaN" || err == nil && strings.Contains("0123456789.", word[:1])
}

func (p *jsonParser) atString() bool {
	return p.at < len(p.text) && (p.text[p.at] == '"' || p.json5 && p.text[p.at] == '\'')
}

func (p *jsonParser) string() (string, error) {
	closing := p.text[p.at]
	var b strings.Builder
	for p.at++; p.at < len(p.text); {
		switch c := p.text[p.at]; {
		case c == closing:
			p.at++
			return b.String(), nil
		case c == '\n', c == '\r', c < ' ' && !p.json5:
			return "", p.expected("a closing quote")
		case c == '\\':
			s, size := p.escape(p.text[p.at+1:])
			if size == 0 {
				return "", p.expected(`a valid escape (a backslash is written \\)`)
			}
			b.WriteString(s)
			p.at += 1 + size
		default:
			b.WriteByte(c)
			p.at++
		}
	}
	return "", p.expected("a closing quote")
}

// escape decodes what follows a backslash. The size is 0 if it is invalid.
func (p *jsonParser) escape(rest string) (s string, size int) {
	hex := func(at, digits int) (rune, bool) {
		if len(rest) < at+digits {
			return 0, false
		}
		n, err := strconv.ParseUint(rest[at:at+digits], 16, 16)
		return rune(n), err == nil
	}
	c, size := utf8.DecodeRuneInString(rest)
	if i := strings.IndexRune(`"\/bfnrt`, c); i >= 0 {
		return "\"\\/\b\f\n\r\t"[i : i+1], 1
	}
	switch {
	case c == 'u':
		r, ok := hex(1, 4)
		if !ok {
			return "", 0
		}
		if low, ok := hex(7, 4); ok && rest[5:7] == `\u` && utf16.DecodeRune(r, low) != unicode.ReplacementChar {
			return string(utf16.DecodeRune(r, low)), 11
		}
		return string(r), 5
	case !p.json5, '1' <= c && c <= '9':
		return "", 0
	case c == 'x':
		if r, ok := hex(1, 2); ok {
			return string(r), 3
		}
		return "", 0
	case c == 'v':
		return "\v", 1
	case c == '0':
		return "\x00", 1
	case strings.HasPrefix(rest, "\r\n"):
		return "", 2
	case c == '\n', c == '\r', c == 0x2028, c == 0x2029:
		return "", size
	}
	return rest[:size], size
}
