package markdown

import (
	"bytes"
	"slices"
	"strings"
)

// A gap is what separates two pieces of text. Of several in a row, the widest is written.
type gap int

const (
	noGap gap = iota
	space
	hardBreak // a new line within a paragraph
	newLine
	blankLine
)

// An indent starts each line of a list item or a quotation.
type indent struct {
	first, rest string
	started     bool
}

// A mark is a pair of signs around inline text, such as ** and **.
type mark struct {
	open, close string
	once        bool // around the first line only
	isOpen      bool
	wasOpen     bool
}

// A writer lays out Markdown. Gaps, indents and marks wait until there is text for them, so an empty element leaves
// no trace, and no mark has a space or the end of a line inside it.
type writer struct {
	out     []byte
	lineEnd string // replaces the end of a line, where the result must be one line
	gap     gap
	indents []indent
	marks   []mark

	lastClose string // the end of the last mark
	closedAt  int    // the size of out after it
}

// pause asks for a gap before the next text.
func (w *writer) pause(g gap) {
	if last := len(w.indents) - 1; last >= 0 && !w.indents[last].started {
		return // an item's text starts on the line of its bullet
	}
	w.gap = max(w.gap, g)
}

func (w *writer) atLineStart() bool { return len(w.out) == 0 || w.gap >= hardBreak }

// write adds Markdown that has no line end in it.
func (w *writer) write(s string) {
	w.writeGap()
	for i := range w.marks {
		m := &w.marks[i]
		if m.isOpen || m.once && m.wasOpen {
			continue
		}
		w.openMark(m.open)
		m.isOpen, m.wasOpen = true, true
	}
	w.out = append(w.out, s...)
}

func (w *writer) openMark(open string) {
	switch {
	case open == w.lastClose && len(w.out) == w.closedAt: // **a****b** is not Markdown for **ab**
		w.out, w.lastClose = w.out[:len(w.out)-len(open)], ""
	case open == "[" && bytes.HasSuffix(w.out, []byte("!")): // which would start an image
		w.out = append(w.out[:len(w.out)-1], `\![`...)
	default:
		w.out = append(w.out, open...)
	}
}

// line adds a whole line, outside any marks.
func (w *writer) line(s string) {
	w.pause(newLine)
	w.writeGap()
	w.out = append(w.out, s...)
	if s == "" {
		w.out = bytes.TrimRight(w.out, " ")
	}
	w.pause(newLine)
}

func (w *writer) writeGap() {
	if w.atLineStart() {
		w.endLine()
		for i := range w.indents {
			in := &w.indents[i]
			if in.started {
				w.out = append(w.out, in.rest...)
			} else {
				w.out = append(w.out, in.first...)
			}
			in.started = true
		}
	} else if w.gap == space {
		w.out = append(w.out, ' ')
	}
	w.gap = noGap
}

func (w *writer) endLine() {
	if len(w.out) == 0 {
		return
	}
	w.closeMarks(0)
	switch {
	case w.lineEnd != "":
		w.out = append(w.out, w.lineEnd...)
	case w.gap == hardBreak:
		w.out = append(w.out, "  \n"...)
	case w.gap == newLine:
		w.out = append(w.out, '\n')
	default:
		w.out = append(w.out, '\n')
		for _, in := range w.indents {
			if in.started {
				w.out = append(w.out, in.rest...)
			}
		}
		w.out = append(bytes.TrimRight(w.out, " "), '\n')
	}
}

// closeMarks ends the marks from position from on, innermost first.
func (w *writer) closeMarks(from int) {
	for i := len(w.marks) - 1; i >= from; i-- {
		if m := &w.marks[i]; m.isOpen {
			w.out = append(w.out, m.close...)
			m.isOpen = false
			w.lastClose, w.closedAt = m.close, len(w.out)
		}
	}
}

// marked puts m around what body writes.
func (w *writer) marked(m mark, body func()) {
	depth := len(w.marks)
	// Emphasis within the same emphasis would cancel it.
	if m.open == m.close && slices.ContainsFunc(w.marks, func(outer mark) bool { return outer.open == m.open }) {
		body()
		return
	}
	w.marks = append(w.marks, m)
	body()
	w.closeMarks(depth)
	w.marks = w.marks[:depth]
}

// indented starts the first line that body writes with first, and the others with rest.
func (w *writer) indented(first, rest string, body func()) {
	w.pause(newLine)
	w.indents = append(w.indents, indent{first: first, rest: rest})
	body()
	w.indents = w.indents[:len(w.indents)-1]
	w.pause(newLine)
}

// text adds a page's words, with white space collapsed as a browser does.
func (w *writer) text(s string) {
	isTeX := looksLikeTeX(s)
	for s != "" {
		end := strings.IndexAny(s, " \t\r\n\f")
		if end < 0 {
			end = len(s)
		}
		switch word := s[:end]; {
		case strings.Trim(word, "\u00a0") == "":
			w.pause(space)
		case word == "*" && len(w.marks) > 0:
			w.write(`\*`)
		case isTeX:
			w.write(word)
		default:
			w.write(escape(word, w.atLineStart() && w.lineEnd == ""))
		}
		s = s[max(end, 1):]
	}
}
