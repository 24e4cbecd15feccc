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
)

// openRegular opens p for reading without ever waiting on a FIFO or a device.
func openRegular(p place) (*os.File, int64, error) {
	file, err := p.root.OpenFile(p.rel, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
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
	sample, err := io.ReadAll(io.LimitReader(file, sampleSize))
	if err == nil {
		t.format, err = detect(sample, encoding)
	}
	if err == nil {
		sample, err = io.ReadAll(t.reader(bytes.NewReader(sample), int64(len(sample))))
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	t.sample = string(sample)
	ending := lineEnding(t.sample)
	t.eol = ending[len(ending)-1]
	return t, nil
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

// next returns the first keep bytes of the next line, which include its ending
// if they reach it, or io.EOF.
func (r lineReader) next(keep int) (string, error) {
	var line strings.Builder
	for seen := false; r.ctx.Err() == nil; seen = true {
		part, err := r.ReadSlice(r.eol)
		line.Write(part[:min(len(part), keep-line.Len())])
		if errors.Is(err, io.EOF) && (seen || len(part) > 0) {
			err = nil
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line.String(), err
		}
	}
	return "", r.ctx.Err()
}

// skip passes over up to n lines and returns how many there were.
func (r lineReader) skip(n int) (int, error) {
	for i := range n {
		if _, err := r.next(0); errors.Is(err, io.EOF) {
			return i, nil
		} else if err != nil {
			return i, err
		}
	}
	return n, nil
}

// skipChars passes over up to n characters, but not the end of the line.
func (r lineReader) skipChars(n int) {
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
		if at = bytes.LastIndexByte(end[:at], t.eol); at < 0 {
			return lineReader{}, false
		}
	}
	return lineReader{ctx, bufio.NewReader(bytes.NewReader(end[at+1:])), t.eol}, true
}
