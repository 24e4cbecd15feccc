//go:build linux

package main

import (
	"cmp"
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
	Path        string `json:"path"`
	Head        *int   `json:"head,omitempty" min:"0" jsonschema:"Return only the first N lines"`
	Tail        *int   `json:"tail,omitempty" min:"0" jsonschema:"Return only the last N lines"`
	StartLine   int    `json:"startLine,omitempty" min:"0" jsonschema:"First line to return, counted from 1"`
	EndLine     int    `json:"endLine,omitempty" min:"0" jsonschema:"Last line to return, inclusive"`
	StartColumn int    `json:"startColumn,omitempty" min:"0" jsonschema:"First character of startLine to return, counted from 1, to continue a very long line"`
	Encoding    string `json:"encoding,omitempty" jsonschema:"Such as windows-1252. Needed only when an error asks for it"`
}

func (a readArgs) hasRange() bool { return a.StartLine != 0 || a.EndLine != 0 || a.StartColumn != 0 }

func (a readArgs) validate() error {
	switch {
	case a.Head != nil && a.Tail != nil:
		return errors.New("cannot specify both head and tail")
	case (a.Head != nil || a.Tail != nil) && a.hasRange():
		return errors.New("head and tail cannot be combined with startLine, endLine or startColumn")
	case a.EndLine != 0 && a.EndLine < a.StartLine:
		return fmt.Errorf("endLine %d is before startLine %d", a.EndLine, a.StartLine)
	}
	return nil
}

func (s *server) readText(ctx context.Context, a readArgs) (string, error) {
	return s.readUpTo(ctx, a, s.limit)
}

func (s *server) readUpTo(ctx context.Context, a readArgs, limit int) (string, error) {
	if err := a.validate(); err != nil {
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
	text, err := t.read(ctx, a, limit)
	if err == nil {
		text, err = t.check(text)
	}
	if err != nil {
		return "", explain(err, p)
	}
	return text, nil
}

func (t *textFile) read(ctx context.Context, a readArgs, limit int) (string, error) {
	want := span{first: max(1, a.StartLine), column: max(1, a.StartColumn), last: cmp.Or(a.EndLine, math.MaxInt)}
	switch {
	case a.Head != nil:
		want.last = *a.Head
	case a.Tail != nil:
		if *a.Tail == 0 {
			return "", nil
		}
		if r, ok := t.nearEnd(ctx, *a.Tail, limit); ok {
			return want.read(r, limit)
		}
		total, err := t.lines(ctx).skip(math.MaxInt)
		if err != nil {
			return "", err
		}
		want.first = max(1, total-*a.Tail+1)
	default:
		want.verbatim = !a.hasRange()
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
	return want.read(r, limit)
}

// A span is a run of lines. Unless verbatim, they are joined by "\n" and the
// last has no ending.
type span struct {
	first, column, last int
	verbatim            bool
}

// read returns the span, at whose start r stands, or as much as fits in limit.
func (s span) read(r lineReader, limit int) (string, error) {
	var text strings.Builder
	for n := s.first; n <= s.last; n++ {
		line, err := r.next(limit + utf8.UTFMax)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return "", err
		}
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
		return text.String() + cutNote("Call read_text_file with %s for the rest.", rest), nil
	}
	return text.String(), nil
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
			return strings.Join(parts, "\n---\n") + cutNote("The last %d paths, from %s on, were not read; call again with those.", len(a.Paths)-i, serve.Head(path, 200)), nil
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
