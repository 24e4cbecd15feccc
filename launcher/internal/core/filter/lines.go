package filter

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// MaxLine is the longest line that passes, without its line ending.
const MaxLine = 64 << 20

const (
	readSize = 64 << 10
	keptEnds = 1 << 10
)

// A line is one line of a stream, with its line ending. Of one that is too
// long only the two ends are kept, where its id may be found.
type line struct {
	text       string
	head, tail string
}

func (l line) tooLong() bool { return l.head != "" }

func ends(text string) line {
	n := min(len(text), keptEnds)
	return line{head: text[:n], tail: text[len(text)-n:]}
}

// readLines calls each for every line that is not blank, until r ends or each fails.
func readLines(r io.Reader, each func(line) error) error {
	reader := bufio.NewReaderSize(r, readSize)
	for {
		l, readErr := readLine(reader)
		l.text = strings.TrimPrefix(l.text, "\ufeff")
		if l.tooLong() || strings.TrimLeft(l.text, " \t\r\n") != "" {
			if err := each(l); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

func readLine(r *bufio.Reader) (line, error) {
	var pieces [][]byte
	size := 0
	for {
		piece, err := r.ReadSlice('\n')
		if size += len(piece); size > MaxLine+len("\r\n") {
			pieces = [][]byte{pieces[0], pieces[len(pieces)-1]}
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			pieces = append(pieces, bytes.Clone(piece))
			continue
		}
		if pieces = append(pieces, piece); err != nil {
			pieces = append(pieces, []byte{'\n'})
		}
		joined := bytes.Join(pieces, nil)
		text := unsafe.String(unsafe.SliceData(joined), len(joined)) // joined is ours alone
		if size > MaxLine && size-(len(text)-len(strings.TrimRight(text, "\r\n"))) > MaxLine {
			return ends(text), err
		}
		return line{text: text}, err
	}
}

// write sends text without copying it; no writer changes what it is given.
func write(w io.Writer, text string) error {
	_, err := w.Write(unsafe.Slice(unsafe.StringData(text), len(text)))
	return err
}

// remains finds what it can in the ends of a line. SDKs put the id first or last.
func (l line) remains() (m message) {
	m.id, m.method = gjson.Get(l.head, "id"), gjson.Get(l.head, "method").Str
	if i := strings.LastIndex(l.tail, `"id"`); i >= 0 && gjson.Valid("{"+l.tail[i:]) {
		m.id = gjson.Get("{"+l.tail[i:], "id")
	}
	if !isID(m.id) || !gjson.Valid(m.id.Raw) {
		m.id = gjson.Result{}
	}
	m.response = gjson.Get(l.head, "result").Exists() || strings.Contains(l.head, `"result":`) && m.method == ""
	return m
}
