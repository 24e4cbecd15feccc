//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

type readArgs struct {
	Path        string  `json:"path"`
	Head        float64 `json:"head,omitempty" jsonschema:"Return only the first N lines"`
	Tail        float64 `json:"tail,omitempty" jsonschema:"Return only the last N lines"`
	StartLine   int     `json:"startLine,omitempty" min:"0" jsonschema:"First line to return, counted from 1"`
	EndLine     int     `json:"endLine,omitempty" jsonschema:"Last line to return, inclusive"`
	StartColumn int     `json:"startColumn,omitempty" min:"0" jsonschema:"First character of startLine to return, counted from 1, to continue a very long line"`
	Encoding    string  `json:"encoding,omitempty" jsonschema:"Such as windows-1252. Needed only when a result asks for it"`
}

// selection returns the lines that are wanted: a span, or that many from the end. Models fill in every argument, so
// a count of 0 or less is no count, and a start at 1 is no start. Fractions round as in the reference server.
func (a readArgs) selection() (want span, tail int, err error) {
	const most = 1 << 53
	want = span{first: max(1, a.StartLine), column: max(1, a.StartColumn), last: math.MaxInt}
	if a.EndLine > 0 {
		want.last = a.EndLine
	}
	switch {
	case a.Head > 0 && a.Tail > 0:
		err = errors.New("cannot specify both head and tail; make two calls")
	case a.Tail > 0 && (want.first > 1 || want.column > 1 || a.EndLine > 0):
		err = errors.New("tail cannot be combined with startLine, endLine or startColumn")
	case want.last < want.first:
		err = fmt.Errorf("endLine %d is before startLine %d", a.EndLine, a.StartLine)
	case a.Tail > 0:
		tail = max(1, int(min(a.Tail, most)))
	case a.Head > 0:
		want.last = min(want.last, min(want.first, most)-1+int(math.Ceil(min(a.Head, most))))
	default:
		want.verbatim = want.first == 1 && want.column == 1 && want.last == math.MaxInt
	}
	return want, tail, err
}

func (s *server) readText(ctx context.Context, a readArgs) (string, error) {
	return s.readUpTo(ctx, a, s.limit)
}

func (s *server) readUpTo(ctx context.Context, a readArgs, limit int) (string, error) {
	want, tail, err := a.selection()
	if err != nil {
		return "", err
	}
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", err
	}
	t, err := openText(p, a.Encoding)
	if err != nil {
		return "", explain(err, p)
	}
	defer t.file.Close()
	text, err := t.read(ctx, want, tail, limit)
	if err != nil {
		return "", explain(err, p)
	}
	return text, nil
}

func (t *textFile) read(ctx context.Context, want span, tail, limit int) (string, error) {
	if tail > 0 {
		if r, ok := t.nearEnd(ctx, tail, limit); ok {
			// These lines fit but for bytes that grow as they are made readable, and a cut could not name its line.
			return want.read(r, t.format, utf8.UTFMax*limit)
		}
		total, err := t.lines(ctx).skip(math.MaxInt)
		if err != nil {
			return "", err
		}
		want.first = max(1, total-tail+1)
	}
	r := t.lines(ctx)
	skipped, err := r.skip(want.first - 1)
	if err != nil {
		return "", err
	}
	if _, err := r.Peek(1); want.first > 1 && errors.Is(err, io.EOF) {
		return "", fmt.Errorf("startLine %d is past the end: the file has %d lines", want.first, skipped)
	}
	r.skipChars(want.column - 1)
	return want.read(r, t.format, limit)
}

// A span is a run of lines. Unless verbatim, they are joined by "\n" and the
// last has no ending.
type span struct {
	first, column, last int
	verbatim            bool
}

// read returns the span, at whose start r stands, or as much as fits in limit.
func (s span) read(r lineReader, f format, limit int) (string, error) {
	var text strings.Builder
	badBytes := false
	for n := s.first; n <= s.last; n++ {
		line, err := r.next(limit + utf8.UTFMax)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return "", err
		}
		badBytes = badBytes || !utf8.ValidString(serve.Head(line, limit))
		line = f.readable(line)
		if !s.verbatim {
			line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
			if n > s.first {
				line = "\n" + line
			}
		}
		if text.Len()+len(line) <= limit {
			text.WriteString(line)
			continue
		}
		rest := fmt.Sprintf("startLine: %d", n)
		if n == s.first {
			text.WriteString(serve.Head(line, limit))
			rest += fmt.Sprintf(", startColumn: %d", s.column+utf8.RuneCountInString(text.String()))
		}
		if s.last != math.MaxInt {
			rest += fmt.Sprintf(", endLine: %d", s.last)
		}
		return text.String() + cutNote("Call read_text_file with %s for the rest.", rest) + f.caveat(badBytes), nil
	}
	return text.String() + f.caveat(badBytes), nil
}

type readManyArgs struct {
	Paths []string `json:"paths"`
}

func (s *server) readMany(ctx context.Context, a readManyArgs) (string, error) {
	// With less room than this, a file is better left for the next call.
	const leastRoom = 512
	if len(a.Paths) == 0 {
		return "", errors.New("paths must name at least one file")
	}
	var parts []string
	room := s.limit
	for i, path := range a.Paths {
		if i > 0 && room < leastRoom {
			note := cutNote("The last %d paths, from %s on, were not read; call again with those.",
				len(a.Paths)-i, brief(path))
			return strings.Join(parts, "\n---\n") + note, nil
		}
		text, err := s.readUpTo(ctx, readArgs{Path: path}, max(room-len(path), leastRoom))
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		part := path + ":\n" + text + "\n"
		if err != nil {
			part = serve.Head(path+": Error - "+err.Error(), 2*leastRoom)
		}
		parts = append(parts, part)
		room -= len(part) + len("\n---\n")
	}
	return strings.Join(parts, "\n---\n"), nil
}
