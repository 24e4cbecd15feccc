//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"
)

// neverWait keeps an open from waiting on a FIFO or a device.
const neverWait = syscall.O_NONBLOCK | syscall.O_NOCTTY

func openRegular(p place) (*os.File, int64, error) {
	return asRegular(p.root.OpenFile(p.rel, os.O_RDONLY|neverWait, 0))
}

// asRegular passes on a file that was just opened, with its size, if it is a regular one.
func asRegular(file *os.File, err error) (*os.File, int64, error) {
	if errors.Is(err, syscall.ENXIO) {
		return nil, 0, errSpecial
	} else if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil {
		err = regular(info)
	}
	if err != nil {
		file.Close()
		return nil, 0, err
	}
	return file, info.Size(), nil
}

var errSpecial = errors.New("not a regular file, but a FIFO, socket or device")

func regular(info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return syscall.EISDIR
	case !info.Mode().IsRegular():
		return errSpecial
	}
	return nil
}

// A textFile is read as a stream, so memory does not depend on its size.
type textFile struct {
	format
	file   *os.File
	size   int64
	sample string // the decoded start
	eol    byte   // the byte that ends a line
}

func openText(p place, encoding string) (*textFile, error) {
	file, size, err := openRegular(p)
	if err != nil {
		return nil, err
	}
	t := &textFile{file: file, size: size}
	if err := t.recognise(encoding); err != nil {
		file.Close()
		return nil, err
	}
	return t, nil
}

// recognise works out the format and the line ending from the start of the file.
func (t *textFile) recognise(encoding string) error {
	sample := make([]byte, min(t.size, sampleSize))
	n, err := t.file.ReadAt(sample, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if t.format, err = detect(sample[:n], encoding); err != nil {
		return err
	}
	var text strings.Builder
	text.Grow(n)
	if t.codec == nil {
		text.Write(sample[len(t.bom):n])
	} else if _, err := io.Copy(&text, t.reader(bytes.NewReader(sample), int64(n))); err != nil {
		return err
	}
	t.sample = text.String()
	ending := lineEnding(t.sample)
	t.eol = ending[len(ending)-1]
	return nil
}

// A lineReader reads UTF-8 text until its context ends.
type lineReader struct {
	ctx context.Context
	*bufio.Reader
	eol byte
}

func (t *textFile) lines(ctx context.Context) lineReader {
	return lineReader{ctx, bufio.NewReaderSize(t.reader(t.file, t.size), sampleSize), t.eol}
}

// next returns the next line with its ending, or io.EOF. It stops in mid-line once it has more than enough bytes.
func (r lineReader) next(enough int) (string, error) {
	var line strings.Builder
	for r.ctx.Err() == nil {
		part, err := r.ReadSlice(r.eol)
		line.Write(part)
		full := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case full && line.Len() > enough, errors.Is(err, io.EOF) && line.Len() > 0:
			return line.String(), nil
		case !full:
			return line.String(), err
		}
	}
	return "", r.ctx.Err()
}

// skip passes over up to n lines and returns how many there were.
func (r lineReader) skip(n int) (int, error) {
	skipped, midLine := 0, false
	for skipped < n && r.ctx.Err() == nil {
		part, err := r.ReadSlice(r.eol)
		switch {
		case err == nil:
			skipped, midLine = skipped+1, false
		case errors.Is(err, bufio.ErrBufferFull):
			midLine = true
		case !errors.Is(err, io.EOF):
			return skipped, err
		case midLine || len(part) > 0:
			return skipped + 1, nil
		default:
			return skipped, nil
		}
	}
	return skipped, r.ctx.Err()
}

// skipChars passes over up to n characters, but not the end of the line.
func (r lineReader) skipChars(n int) {
	// Whole buffers first, since a column can be hundreds of megabytes in.
	for n > r.Size() && r.ctx.Err() == nil {
		chunk, err := r.Peek(r.Size())
		if err != nil || bytes.IndexByte(chunk, r.eol) >= 0 {
			break
		}
		chunk = chunk[:runeStart(chunk, len(chunk)-1)]
		n -= utf8.RuneCount(chunk)
		_, _ = r.Discard(len(chunk)) // it is buffered
	}
	for ; n > 0 && r.ctx.Err() == nil; n-- {
		if c, _, err := r.ReadRune(); err != nil || c == rune(r.eol) {
			_ = r.UnreadRune()
			return
		}
	}
}

// nearEnd returns a reader at the start of the last n lines if they lie in
// the last window bytes, which spares tail a pass over a long log.
func (t *textFile) nearEnd(ctx context.Context, n, window int) (lineReader, bool) {
	if t.codec != nil || t.size <= int64(window) {
		return lineReader{}, false
	}
	end := make([]byte, window)
	if _, err := t.file.ReadAt(end, t.size-int64(window)); err != nil {
		return lineReader{}, false
	}
	at := len(end) - 1
	for ; n > 0; n-- {
		at = bytes.LastIndexByte(end[:at], t.eol)
		if at < 0 {
			return lineReader{}, false
		}
	}
	return lineReader{ctx, bufio.NewReader(bytes.NewReader(end[at+1:])), t.eol}, true
}
