//go:build linux

package main

import (
	"bufio"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	excerptLength = 500 // characters shown of a line
	excerptLead   = 100 // bytes shown before a match that is far into its line
	longestWord   = 200 // bytes that an excerpt gives up so as not to end inside a word
)

// matches lays out ripgrep's findings as grep does.
type matches struct {
	page
	dir     string
	context int

	lastMatch, lastShown origin
	pending              []shownLine // context, which may belong to the next match
	shortened            bool
}

type shownLine struct {
	origin
	text      string
	shortened bool
}

// collect reads ripgrep's output until it ends or the page is full.
func (m *matches) collect(output *bufio.Reader, source *feed) {
	for !m.full {
		line, err := output.ReadString('\n')
		if err != nil {
			return
		}
		number, column, text, ok := parseGrepLine(line)
		if !ok {
			continue
		}
		at := source.locate(number, column > 0)
		if column > 0 {
			m.addMatch(excerpt(at, text, column-1))
		} else {
			m.addContext(excerpt(at, text, 0))
		}
	}
}

// parseGrepLine reads "NUMBER:COLUMN:TEXT" for a match, and "NUMBER-TEXT" for context, whose column is 0.
func parseGrepLine(line string) (number, column int, text string, ok bool) {
	end := strings.IndexAny(line, ":-")
	if end < 0 {
		return 0, 0, "", false
	}
	number, err := strconv.Atoi(line[:end])
	text = line[end+1:]
	if line[end] == ':' {
		digits, rest, _ := strings.Cut(text, ":")
		// Some versions give no column for an empty match.
		if n, err := strconv.Atoi(digits); err == nil && n > 0 {
			column, text = n, rest
		} else {
			column = 1
		}
	}
	return number, column, strings.TrimRight(text, "\r\n"), err == nil
}

func (m *matches) addMatch(line shownLine) {
	if line.sameLine(m.lastMatch) {
		return
	}
	for _, before := range m.pending {
		if before.path == line.path && before.line < line.line && before.line >= line.line-m.context {
			m.show(before, "-")
		}
	}
	m.show(line, ":")
	m.lastMatch, m.pending = line.origin, m.pending[:0]
}

// addContext drops what ripgrep, which sees one stream, takes from a neighbouring file.
func (m *matches) addContext(line shownLine) {
	switch {
	case line.skipped > 0:
	case line.path == m.lastMatch.path && line.line <= m.lastMatch.line+m.context:
		m.show(line, "-")
	default:
		m.pending = append(m.pending, line)
	}
}

func (m *matches) show(line shownLine, mark string) {
	apart := line.path != m.lastShown.path || line.line > m.lastShown.line+1
	if m.context > 0 && m.lastShown.path != "" && apart {
		m.add("--")
	}
	m.lastShown = line.origin
	fits := m.add(printable(filepath.Join(m.dir, line.path) + mark + strconv.Itoa(line.line) + mark + line.text))
	m.shortened = m.shortened || line.shortened && fits && m.next > m.offset
}

func (m *matches) String() string {
	if m.shortened {
		return m.result(noMatches) + remark("Lines with [...] are shown in part. "+
			"read_text_file with startLine and startColumn shows the rest.")
	}
	return m.result(noMatches)
}

// excerpt returns the part of a line that holds the byte at match.
func excerpt(at origin, text string, match int) shownLine {
	if at.skipped > 0 {
		text, match = strings.TrimPrefix(text, seam), match-len(seam)
	}
	match = max(0, min(match, len(text)))
	start := 0
	if at.skipped > 0 || utf8.RuneCountInString(text) > excerptLength && match > excerptLength-excerptLead {
		start = runeStart(text, max(0, match-excerptLead))
		if i := strings.IndexFunc(text[start:match], endsWord); i >= 0 {
			start += i
		}
	}
	end := start
	for range excerptLength {
		_, size := utf8.DecodeRuneInString(text[end:])
		end += size
	}
	// A cut between words reads better, and leaves no half of a token for masking to recognise.
	i := strings.LastIndexFunc(text[:end], endsWord)
	if end < len(text) && i > match && i >= end-longestWord {
		end = i
	}
	shown := text[start:end]
	if end < len(text) {
		shown += " [...]"
	}
	if skipped := at.skipped + utf8.RuneCountInString(text[:start]); skipped > 0 {
		shown = fmt.Sprintf("[...] (column %d) %s", skipped+1, shown)
	}
	// The clone lets go of the whole line.
	return shownLine{at, strings.Clone(shown), len(shown) != end-start}
}

func endsWord(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"',;()<>[]{}`, r) }
