//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	// ripgrep holds a line whole, so a longer one than this is fed in overlapping pieces.
	pieceSize    = 1 << 20
	pieceOverlap = 16 << 10
	// seam marks where a line was cut. It is no character, so it keeps ^ and $ from matching there.
	seam = "\xff"
)

var errFeedClosed = errors.New("ripgrep has stopped reading")

// A feed joins the text of many files into one stream of lines, and knows where each line came from.
type feed struct {
	pipe   io.Closer
	out    *bufio.Writer
	buffer []byte
	lines  int // written so far

	mu      sync.Mutex
	runs    []run
	matched origin // the last line that is known to match
}

// An origin is a place in a file.
type origin struct {
	path    string
	line    int
	skipped int // characters of the line before this piece of it
}

func (o origin) sameLine(other origin) bool { return o.path == other.path && o.line == other.line }

// A run is a stretch of the stream whose lines follow each other in one file.
type run struct {
	first int // its first line in the stream
	origin
}

// flaws are the reasons why a file's search may have missed something.
type flaws struct{ badBytes, longLines bool }

func newFeed(pipe io.WriteCloser) *feed {
	return &feed{pipe: pipe, out: bufio.NewWriterSize(pipe, 64<<10), buffer: make([]byte, pieceSize)}
}

func (f *feed) close() {
	_ = f.out.Flush() // if ripgrep has gone, its status says why
	f.pipe.Close()
}

// add feeds a file's lines, each ended by "\n".
func (f *feed) add(ctx context.Context, t *textFile, path string) (found flaws, err error) {
	if t.sample == "" {
		return found, nil
	}
	text := t.reader(t.file, t.size)
	if t.size <= sampleSize {
		text = strings.NewReader(t.sample)
	}
	at, held := origin{path: path, line: 1}, 0
	f.startRun(at)
	for ctx.Err() == nil {
		n, readErr := io.ReadFull(text, f.buffer[held:])
		data := f.buffer[:held+n]
		if t.eol == '\r' {
			swapLineEnds(data[held:])
		}
		// data[:end] is fed now, and data[keep:] is kept for the next round.
		end := bytes.LastIndexByte(data, '\n') + 1
		keep, before, after := end, "", ""
		if at.skipped > 0 {
			before = seam
		}
		switch {
		case readErr != nil && end < len(data):
			end, after = len(data), "\n"
		case readErr == nil && end == 0:
			end, keep, after = runeStart(data, len(data)-1), runeStart(data, len(data)-pieceOverlap), seam+"\n"
			found.longLines = true
		}
		found.badBytes = found.badBytes || !utf8.Valid(data[:end])
		if after == seam+"\n" && f.hasMatched(at) {
			held = copy(f.buffer, data[keep:]) // one match in a line is all that is shown
			continue
		}
		lines, err := f.write(before, data[:end], after)
		switch {
		case err != nil:
			return found, errFeedClosed
		case errors.Is(readErr, io.EOF), errors.Is(readErr, io.ErrUnexpectedEOF):
			return found, nil
		case readErr != nil:
			return found, readErr
		case after == "":
			at.line, at.skipped = at.line+lines, 0
		default:
			at.skipped += utf8.RuneCount(data[:keep])
			f.startRun(at)
		}
		held = copy(f.buffer, data[keep:])
	}
	return found, context.Cause(ctx)
}

// write returns the number of lines that end in text.
func (f *feed) write(before string, text []byte, after string) (int, error) {
	lines := bytes.Count(text, []byte("\n"))
	f.lines += lines + strings.Count(after, "\n")
	// The writer's first error is also its last.
	_, _ = f.out.WriteString(before)
	_, _ = f.out.Write(text)
	_, err := f.out.WriteString(after)
	return lines, err
}

// swapLineEnds makes CR the end of a line for ripgrep, and a stray LF not one.
func swapLineEnds(data []byte) {
	for i, b := range data {
		switch b {
		case '\r':
			data[i] = '\n'
		case '\n':
			data[i] = '\r'
		}
	}
}

// runeStart moves i back to the start of its character.
func runeStart[Text string | []byte](text Text, i int) int {
	for back := 0; back < utf8.UTFMax && back <= i && i < len(text); back++ {
		if utf8.RuneStart(text[i-back]) {
			return i - back
		}
	}
	return i
}

func (f *feed) startRun(at origin) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.runs = append(f.runs, run{f.lines + 1, at})
}

func (f *feed) hasMatched(at origin) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.matched.sameLine(at)
}

// locate returns where a line of the stream came from. It must be asked in ascending order.
func (f *feed) locate(streamLine int, isMatch bool) origin {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.runs) > 1 && f.runs[1].first <= streamLine {
		f.runs = f.runs[1:]
	}
	at := f.runs[0].origin
	if further := streamLine - f.runs[0].first; further > 0 {
		at.line, at.skipped = at.line+further, 0
	}
	if isMatch {
		f.matched = at
	}
	return at
}
