package mask

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Shells and JSON quote a value by adding quotes and backslashes, in many ways and at times twice over.
// So secrets are looked for in bare text, which lacks those.

func isQuoting(c byte) bool { return c == '\\' || c == '"' || c == '\'' }

func bare(s string) string {
	if !strings.ContainsAny(s, `\"'`) {
		return s
	}
	return string(slices.DeleteFunc([]byte(s), isQuoting))
}

// A cursor turns rising offsets in bare text into offsets in the text.
type cursor struct {
	text     string
	at, bare int
}

func (c *cursor) seek(bare int) int {
	for ; c.at < len(c.text) && (c.bare < bare || isQuoting(c.text[c.at])); c.at++ {
		if !isQuoting(c.text[c.at]) {
			c.bare++
		}
	}
	return c.at
}

// A span is a secret's place in bare text.
type span struct {
	start, end int
	mark       string
}

// find returns the secrets of at least shortest bytes, in order. Those that overlap become one.
func (m *Masker) find(bare string, shortest int) []span {
	var found []span
	for _, w := range m.wholes {
		for end := 0; len(w.bare) >= shortest; {
			i := strings.Index(bare[end:], w.bare)
			if i < 0 {
				break
			}
			end += i + len(w.bare)
			found = append(found, span{end - len(w.bare), end, w.mark})
		}
	}
	for run, least := range m.pieces.runs(bare) {
		if run.end-run.start >= max(least, shortest) {
			found = append(found, run)
		}
	}
	slices.SortStableFunc(found, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	merged := found[:0]
	for _, s := range found {
		if last := len(merged) - 1; last >= 0 && s.start < merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

func (m *Masker) replace(s string, shortest int) string {
	if len(m.marks) == 0 {
		return s
	}
	var out strings.Builder
	copied, c := 0, cursor{text: s}
	for _, found := range m.find(bare(s), shortest) {
		start, end := c.seek(found.start), c.seek(found.end-1)+1
		if end-start < wordLength && end < len(s) && isLowerCase(s[start:end+1]) {
			continue // it is the start of a longer word, as postgres is of postgresql
		}
		// A piece may begin or end inside a character.
		for start > copied && s[start] >= utf8.RuneSelf && !utf8.RuneStart(s[start]) {
			start--
		}
		for end < len(s) && s[end-1] >= utf8.RuneSelf && !utf8.RuneStart(s[end]) {
			end++
		}
		out.WriteString(s[copied:max(start, copied)])
		out.WriteString(found.mark)
		copied = max(end, copied)
	}
	if copied == 0 {
		return s
	}
	out.WriteString(s[copied:])
	return out.String()
}

func isLowerCase(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < 'a' || r > 'z' })
}

// safeCut returns how much of text can be masked without seeing what follows.
func (m *Masker) safeCut(text string) int {
	if len(m.marks) == 0 {
		return len(text)
	}
	bare := bare(text)
	cut := m.pieces.openEnd(bare)
	for _, w := range m.wholes {
		for i := max(len(bare)-len(w.bare)+1, 0); i < cut; i++ {
			if bare[i] == w.bare[0] && strings.HasPrefix(w.bare, bare[i:]) {
				cut = i
			}
		}
	}
	if cut == len(bare) {
		return len(text)
	}
	for _, found := range m.find(bare, 0) {
		if found.start < cut && cut < found.end {
			cut = found.start
		}
	}
	return (&cursor{text: text}).seek(cut)
}
