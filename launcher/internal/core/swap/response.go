package swap

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// turnBack makes a response fit for the sandbox, or refuses one that it cannot read.
func (x *exchange) turnBack(r *http.Response) error {
	if len(x.echoes) == 0 && r.StatusCode != http.StatusSwitchingProtocols {
		return nil
	}
	r.Status = "" // the host's own words
	x.echoes.inHeader(r.Header)
	if conn, switched := r.Body.(io.ReadWriteCloser); switched && r.StatusCode == http.StatusSwitchingProtocols {
		if r.Header["Sec-Websocket-Extensions"] != nil {
			return errors.New("it compresses a WebSocket unasked")
		}
		r.Body, x.upgraded = &frames{ReadWriteCloser: conn, source: bufio.NewReader(conn), echoes: x.echoes}, true
		return nil
	}
	plain, err := decoder(r)
	r.Body = &body{Closer: r.Body, response: r, open: plain, echoes: x.echoes}
	return err
}

// decoder returns what opens a response's body for reading, and takes its encoding out of the header.
func decoder(r *http.Response) (open func() (io.Reader, error), err error) {
	source := r.Body
	encoding := strings.ToLower(strings.Join(r.Header["Content-Encoding"], ","))
	if encoding == "" || encoding == "identity" || r.ContentLength == 0 || r.Request.Method == http.MethodHead ||
		r.StatusCode == http.StatusNotModified {
		return func() (io.Reader, error) { return source, nil }, nil
	}
	r.Header.Del("Content-Encoding")
	r.Header.Del("Content-Length")
	r.ContentLength = -1
	switch encoding {
	case "gzip", "x-gzip":
		return func() (io.Reader, error) { return gzip.NewReader(source) }, nil
	case "deflate": // with zlib's header or, against the standard, without
		return func() (io.Reader, error) {
			buffered := bufio.NewReader(source)
			if start, _ := buffered.Peek(2); len(start) == 2 && start[0]&15 == 8 && binary.BigEndian.Uint16(start)%31 == 0 {
				return zlib.NewReader(buffered)
			}
			return flate.NewReader(buffered), nil
		}, nil
	}
	return nil, fmt.Errorf("its answer has the encoding %.40q, which was not asked for and could hide the secret", encoding)
}

// body is opened at the first read, so that the header need not wait for it.
type body struct {
	io.Closer
	response *http.Response
	open     func() (io.Reader, error)
	echoes   echoes
	turned   io.Reader
}

func (b *body) Read(p []byte) (int, error) {
	if b.turned == nil {
		plain, err := b.open()
		if err != nil {
			return 0, err
		}
		b.turned = b.echoes.inStream(plain)
	}
	return b.turned.Read(p)
}

// Close comes before the proxy reads the trailer, and after the transport has.
func (b *body) Close() error {
	err := b.Closer.Close()
	b.echoes.inHeader(b.response.Trailer)
	return err
}

// frames reads a WebSocket. It has to know where each frame ends, or it might hold back the end of a message for ever.
type frames struct {
	io.ReadWriteCloser
	source  *bufio.Reader
	echoes  echoes
	current io.Reader
}

func (f *frames) Read(p []byte) (int, error) {
	if f.current != nil {
		if n, err := f.current.Read(p); n > 0 || err != io.EOF {
			return n, ignoreEOF(err)
		}
	}
	header, err := f.source.Peek(2)
	if err != nil {
		return 0, err
	}
	length := int64(header[1] & 0x7f)
	if header, err = f.source.Peek(2 + map[int64]int{126: 2, 127: 8}[length]); err != nil {
		return 0, err
	}
	for i, b := range header[2:] {
		if i == 0 {
			length = 0
		}
		length = length<<8 | int64(b)
	}
	if isMasked := header[1]&0x80 != 0; isMasked || length < 0 {
		return 0, errors.New("the host sent a malformed WebSocket frame")
	}
	f.current = io.MultiReader(io.LimitReader(f.source, int64(len(header))),
		f.echoes.inStream(io.LimitReader(f.source, length)))
	return f.current.Read(p)
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
