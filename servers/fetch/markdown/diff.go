package markdown

import (
	"slices"
	"strings"

	"golang.org/x/net/html"
)

var (
	// changeWords gives the sign for each word that highlighters use in the class of a changed line.
	changeWords = map[string]byte{
		"remove": '-', "removed": '-', "del": '-', "delete": '-', "deleted": '-', "deletion": '-',
		"add": '+', "added": '+', "ins": '+', "insert": '+', "inserted": '+', "addition": '+',
	}
	changeMarks = map[byte]mark{'-': codeMarks[struck], '+': codeMarks[inserted]}
)

// changeSign returns '-' or '+' if the class of n says that its code was removed or added, and otherwise 0.
func changeSign(n *html.Node) byte {
	if _, marked := markOf(n); marked {
		return 0 // as <del> is
	}
	words := strings.FieldsFunc(attr(n, "class"), func(r rune) bool { return r <= ' ' || r == '-' || r == '_' })
	// The word alone is not enough: "token keyword-delete" is a keyword.
	if !slices.Contains(words, "diff") && !slices.Contains(words, "line") &&
		!hasClass(n, "deleted", "inserted", "hljs-deletion", "hljs-addition") {
		return 0
	}
	for _, word := range words {
		if sign := changeWords[word]; sign != 0 {
			return sign
		}
	}
	return 0
}

// noteChange gives sign to what was written from start on, unless an inner element has given it one.
func (c *codeWriter) noteChange(start int, sign byte) {
	c.signs = append(c.signs, make([]byte, c.Len()-len(c.signs))...)
	for i := start; i < len(c.signs); i++ {
		if c.signs[i] == 0 {
			c.signs[i] = sign
		}
	}
}

// listing returns the code with its changes marked. If any line gains a sign, the others gain a space, as in a
// diff, so that indentation still lines up.
func (c *codeWriter) listing() string {
	if c.signs == nil {
		return c.String()
	}
	c.noteChange(c.Len(), 0)
	var plain, diff strings.Builder
	signs, gainedSign := c.signs, false
	for line := range strings.Lines(c.String()) {
		own := signs[:len(line)]
		signs = signs[len(line):]
		margin := " "
		switch sign := signOfLine(line, own); {
		case strings.TrimSpace(line) == "" || slices.Contains(own, line[0]): // it shows its sign already
			margin = ""
		case sign != 0:
			margin, gainedSign = string(sign), true
		default:
			line = markParts(line, own)
		}
		plain.WriteString(line)
		diff.WriteString(margin + line)
	}
	if gainedSign {
		return diff.String()
	}
	return plain.String()
}

// signOfLine returns the sign that all the words of a line share, or 0.
func signOfLine(line string, signs []byte) (sign byte) {
	for i := range len(line) {
		if line[i] <= ' ' {
			continue
		}
		if signs[i] == 0 || sign != 0 && signs[i] != sign {
			return 0
		}
		sign = signs[i]
	}
	return sign
}

// markParts marks the changes within a line.
func markParts(line string, signs []byte) string {
	var b strings.Builder
	var current byte
	for i := range len(line) {
		sign := signs[i]
		if line[i] == '\n' {
			sign = 0
		}
		if sign != current {
			b.WriteString(changeMarks[current].close + changeMarks[sign].open)
			current = sign
		}
		b.WriteByte(line[i])
	}
	return b.String() + changeMarks[current].close
}
