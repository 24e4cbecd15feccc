package main

import (
	"bytes"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"
)

const (
	redrawable  = 16 << 10 // bytes at the end of the output that can still be drawn over
	maxSequence = 2 << 10
	escape      = 0x1b
)

// A screen passes on what a terminal would show of its input: the last frame of a progress
// bar, and text without its colours. It is as wide as its longest line. CRLF stays as it is.
type screen struct {
	out     io.Writer
	changed bool // something was left out

	text     []byte // not passed on yet
	at       int    // the cursor, in text
	returned bool   // the last byte was a carriage return, which may be half of a line's end
	sequence []byte // an unfinished escape sequence
}

func (s *screen) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		plain := 0
		if s.at == len(s.text) && !s.returned && s.sequence == nil {
			plain = plainPrefix(rest)
		}
		if plain == 0 {
			s.take(rest[0])
			rest = rest[1:]
		} else {
			s.text, s.at, rest = append(s.text, rest[:plain]...), s.at+plain, rest[plain:]
		}
	}
	if done := len(s.text) - redrawable; done > redrawable {
		_, _ = s.out.Write(s.text[:done]) // a capture cannot fail
		s.text, s.at = slices.Delete(s.text, 0, done), max(s.at-done, 0)
	}
	return len(p), nil
}

func plainPrefix(p []byte) int {
	for i, c := range p {
		if c == '\r' || c == '\b' || c == escape {
			return i
		}
	}
	return len(p)
}

// flush passes on the rest, at the end of the output.
func (s *screen) flush() {
	if s.returned && !s.changed {
		s.text = append(s.text, '\r')
	}
	_, _ = s.out.Write(append(s.text, s.sequence...))
}

func (s *screen) take(c byte) {
	returned := s.returned
	s.returned = c == '\r'
	if returned && c != '\n' {
		s.at = s.lineStart()
	}
	switch {
	case s.sequence != nil && c != '\n' && c != '\r' || c == escape:
		s.continueSequence(c)
		return
	case c == '\n' && s.lineEnd() < len(s.text):
		s.at += bytes.IndexByte(s.text[s.at:], '\n') + 1
	case c == '\n':
		if returned {
			s.text = append(s.text, '\r')
		}
		s.text = append(s.text, '\n')
		s.at = len(s.text)
	case c == '\b':
		s.left()
	case c != '\r':
		s.put(c)
	}
	s.changed, s.sequence = s.changed || s.sequence != nil, nil
}

// put writes one byte at the cursor. The first of a character replaces the character that was there.
func (s *screen) put(c byte) {
	size := 0
	if rest := s.text[s.at:]; utf8.RuneStart(c) && len(rest) > 0 && rest[0] != '\n' && rest[0] != '\r' {
		_, size = utf8.DecodeRune(rest)
		s.changed = true
	}
	s.text = slices.Replace(s.text, s.at, s.at+size, c)
	s.at++
}

func (s *screen) left() {
	if s.at > 0 && s.text[s.at-1] != '\n' {
		_, size := utf8.DecodeLastRune(s.text[:s.at])
		s.at -= size
	}
	s.changed = true
}

func (s *screen) lineStart() int { return bytes.LastIndexByte(s.text[:s.at], '\n') + 1 }

func (s *screen) lineEnd() int {
	if i := bytes.IndexAny(s.text[s.at:], "\r\n"); i >= 0 {
		return s.at + i
	}
	return len(s.text)
}

// continueSequence follows ECMA-48: a control sequence ends at a letter or the like, and a title or link at BEL or ST.
func (s *screen) continueSequence(c byte) {
	s.sequence = append(s.sequence, c)
	n, ended := len(s.sequence), false
	switch {
	case n == 1:
	case s.sequence[1] == '[':
		ended = n > 2 && c >= '@'
	case s.sequence[1] == ']':
		ended = c == '\a' || c == '\\' && s.sequence[n-2] == escape
	default:
		ended = c >= '0'
	}
	if ended && s.sequence[1] == '[' {
		count, _ := strconv.Atoi(string(s.sequence[2 : n-1]))
		s.control(c, count)
	}
	if ended || n == maxSequence {
		s.sequence, s.changed = nil, true
	}
}

// control does what progress displays need. They go back to a line's start after moving up, so the column is not kept.
func (s *screen) control(command byte, count int) {
	times := min(max(count, 1), 500)
	switch command {
	case 'A', 'F':
		for range times {
			s.at = max(s.lineStart()-1, 0)
		}
		s.at = s.lineStart()
	case 'B', 'E':
		for range times {
			s.at += bytes.IndexByte(s.text[s.at:], '\n') + 1
		}
	case 'D':
		for range times {
			s.left()
		}
	case 'G':
		if count <= 1 {
			s.at = s.lineStart()
		}
	case 'K':
		if count == 2 {
			s.at = s.lineStart()
		}
		if count != 1 {
			s.text = slices.Delete(s.text, s.at, s.lineEnd())
		}
	case 'J':
		if count == 0 { // clearing the whole screen would lose what was said before
			s.text = s.text[:s.at]
		}
	}
}
