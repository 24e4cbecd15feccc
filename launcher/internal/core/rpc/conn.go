// Package rpc reads JSON-RPC lines in the one way that every parser would, and edits them without
// touching any other byte.
package rpc

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unsafe"

	"github.com/tidwall/gjson"
)

// MaxLine is the longest line that passes, without its line ending.
const MaxLine = 64 << 20

// ErrTooLong is what is wrong with a longer one.
var ErrTooLong = fmt.Errorf("line is over the limit of %d MiB", MaxLine>>20)

const (
	readSize = 64 << 10
	keptEnds = 1 << 10
)

// A Conn sends and receives messages that keep their bytes.
type Conn interface {
	// Send passes a message on. Several goroutines may call it.
	Send(Message) error
	// Receive returns the next message, or io.EOF after the last.
	Receive() (Message, error)
	// CloseSend tells the other end that no more will come.
	CloseSend() error
}

// A Message is one line of a stream, with its line ending. Of one that is too
// long only the two ends are kept, where its id may be found.
type Message struct {
	Text       string // empty if it is too long
	head, tail string
}

// TooLong reports whether the line was over MaxLine.
func (l Message) TooLong() bool { return l.head != "" }

// Ends returns a line as if it had been too long.
func Ends(text string) Message {
	n := min(len(text), keptEnds)
	return Message{head: text[:n], tail: text[len(text)-n:]}
}

// NewConn returns a Conn with one message a line. CloseSend closes w, if it can be closed.
func NewConn(r io.Reader, w io.Writer) Conn {
	return &lineConn{reader: bufio.NewReaderSize(r, readSize), writer: w}
}

type lineConn struct {
	reader  *bufio.Reader
	readErr error
	mu      sync.Mutex
	writer  io.Writer
}

// Send does not copy the text; no writer changes what it is given.
func (c *lineConn) Send(m Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.writer.Write(unsafe.Slice(unsafe.StringData(m.Text), len(m.Text)))
	return err
}

// Receive passes over blank lines.
func (c *lineConn) Receive() (m Message, err error) {
	for c.readErr == nil {
		m, c.readErr = readLine(c.reader)
		m.Text = strings.TrimPrefix(m.Text, "\ufeff")
		if m.TooLong() || strings.TrimLeft(m.Text, " \t\r\n") != "" {
			return m, nil
		}
	}
	return Message{}, c.readErr
}

func (c *lineConn) CloseSend() error {
	if closer, ok := c.writer.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

func readLine(r *bufio.Reader) (Message, error) {
	var pieces [][]byte
	size := 0
	for {
		piece, err := r.ReadSlice('\n')
		size += len(piece)
		if size > MaxLine+len("\r\n") {
			pieces = [][]byte{pieces[0], pieces[len(pieces)-1]}
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			pieces = append(pieces, bytes.Clone(piece))
			continue
		}
		pieces = append(pieces, piece)
		if err != nil {
			pieces = append(pieces, []byte{'\n'})
		}
		joined := bytes.Join(pieces, nil)
		text := unsafe.String(unsafe.SliceData(joined), len(joined)) // joined is ours alone
		if size > MaxLine && size-(len(text)-len(strings.TrimRight(text, "\r\n"))) > MaxLine {
			return Ends(text), err
		}
		return Message{Text: text}, err
	}
}

// Remains finds what it can in the ends of a line. SDKs put the id first or last.
func (l Message) Remains() (m Envelope) {
	m.ID, m.Method = gjson.Get(l.head, "id"), gjson.Get(l.head, "method").Str
	if i := strings.LastIndex(l.tail, `"id"`); i >= 0 && gjson.Valid("{"+l.tail[i:]) {
		m.ID = gjson.Get("{"+l.tail[i:], "id")
	}
	if !isID(m.ID) || !gjson.Valid(m.ID.Raw) {
		m.ID = gjson.Result{}
	}
	m.Response = gjson.Get(l.head, "result").Exists() || strings.Contains(l.head, `"result":`) && m.Method == ""
	return m
}
