package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"time"
)

var errTooLarge = fmt.Errorf("it sent a message of over %d MiB", maxMessage>>20)

// An event is one of a text/event-stream.
type event struct{ name, data string }

// A cursor is what a stream has said about taking it up again.
type cursor struct {
	id    string
	retry time.Duration
}

// wait lets the time pass that the server asked for, doubled for each failure. It returns false if ctx ends.
func (c *cursor) wait(ctx context.Context, failures int) bool {
	delay := max(cmp.Or(c.retry, 500*time.Millisecond), 20*time.Millisecond)
	select {
	case <-time.After(max(delay, min(delay<<min(failures, 12), 30*time.Second))):
		return true
	case <-ctx.Done():
		return false
	}
}

// events reads a stream until it ends, however it ends. The only error is errTooLarge.
func events(stream io.Reader, at *cursor) iter.Seq2[event, error] {
	return func(yield func(event, error) bool) {
		lines := bufio.NewScanner(stream)
		lines.Buffer(nil, maxMessage+1<<10)
		lines.Split(eventLines())
		name, id, data := "", at.id, []byte(nil)
		for first := true; lines.Scan(); first = false {
			line := lines.Bytes()
			if first {
				line = bytes.TrimPrefix(line, []byte("\ufeff"))
			}
			field, value, _ := bytes.Cut(line, []byte(":"))
			value = bytes.TrimPrefix(value, []byte(" "))
			switch string(field) {
			case "event":
				name = string(value)
			case "id":
				id = string(value)
			case "retry":
				if milliseconds, err := strconv.ParseUint(string(value), 10, 24); err == nil {
					at.retry = time.Duration(milliseconds) * time.Millisecond
				}
			case "data":
				data = append(append(data, value...), '\n')
			}
			if len(data) > maxMessage {
				break
			} else if len(line) > 0 {
				continue
			}
			at.id = id // only now, or an event that was cut off would count as seen
			if data != nil && !yield(event{cmp.Or(name, "message"), strings.TrimSuffix(string(data), "\n")}, nil) {
				return
			}
			name, data = "", nil
		}
		if len(data) > maxMessage || errors.Is(lines.Err(), bufio.ErrTooLong) {
			yield(event{}, errTooLarge)
		}
	}
}

// eventLines splits at CR, LF or both, and never waits to see whether an LF follows a CR.
func eventLines() bufio.SplitFunc {
	afterCR, searched := false, 0
	return func(data []byte, _ bool) (int, []byte, error) {
		start := 0
		if afterCR && len(data) > 0 && data[0] == '\n' {
			start = 1
		}
		from := max(start, searched)
		i := bytes.IndexAny(data[from:], "\r\n")
		if i < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		afterCR, searched = data[from+i] == '\r', 0
		return from + i + 1, data[start : from+i], nil
	}
}
