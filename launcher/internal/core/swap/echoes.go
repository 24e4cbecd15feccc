package swap

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A stream's buffer starts small, and grows once it proves busy.
const smallChunk, largeChunk = 4 << 10, 256 << 10

// echoes are the forms in which a host may repeat a secret, each with what to put in its place.
type echoes []disguise

// with adds a secret as it is, and as a URL or JSON escapes it.
func (e echoes) with(d disguise) echoes {
	e = slices.Clip(e)
	for _, escape := range []func(string) string{
		strings.Clone, url.QueryEscape, url.PathEscape,
		strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace, strings.NewReplacer(`\`, `\\`, `"`, `\"`, "/", `\/`).Replace,
	} {
		// Only Basic's base64 can differ in its punctuation, and so in its length here.
		real := escape(d.real)
		if !slices.ContainsFunc(e, func(known disguise) bool { return known.real == real }) {
			e = append(e, disguise{real, (escape(d.fake) + strings.Repeat("A", len(real)))[:len(real)]})
		}
	}
	return e
}

// inBytes changes text in place.
func (e echoes) inBytes(text []byte) {
	for _, d := range e {
		for rest, real := text, []byte(d.real); ; {
			i := bytes.Index(rest, real)
			if i < 0 {
				break
			}
			rest = rest[i+copy(rest[i:], d.fake):]
		}
	}
}

func (e echoes) inText(text string) string {
	changed := []byte(text)
	e.inBytes(changed)
	return string(changed)
}

func (e echoes) inHeader(header http.Header) {
	for name, values := range header {
		for i, value := range values {
			values[i] = e.inText(value)
		}
		if slices.ContainsFunc(e, func(d disguise) bool { return strings.Contains(strings.ToLower(name), strings.ToLower(d.real)) }) {
			delete(header, name)
		}
	}
}

// openEnd returns how many bytes at the end of text may be the start of a secret.
//
// The sandbox can see what is held back, and may choose what a host sends. So only two bytes are compared, and after
// them the shape, which the stand-in has too. Comparing more would let it find the secret one byte at a time.
func (e echoes) openEnd(text []byte) (held int) {
	const shapeCompared = 64 // which keeps the time linear
	for _, d := range e {
		end := text[max(0, len(text)-len(d.real)+1):]
		end = end[bytes.LastIndexByte(end, '\n')+1:]
		for n := len(end); n > held; n-- {
			if couldStart(end[len(end)-n:][:min(n, shapeCompared)], d.real) {
				held = n
			}
		}
	}
	return held
}

func couldStart(end []byte, real string) bool {
	const compared = 2
	for i, c := range end {
		if c != real[i] && (i < compared || !isAlphanumeric(c) || !isAlphanumeric(real[i])) {
			return false
		}
	}
	return true
}

// inStream passes on all that has arrived, but for an open end.
func (e echoes) inStream(source io.Reader) io.Reader {
	longest := 0
	for _, d := range e {
		longest = max(longest, len(d.real))
	}
	return &stream{echoes: e, source: source, buf: make([]byte, smallChunk+longest)}
}

type stream struct {
	echoes      echoes
	source      io.Reader
	buf         []byte
	ready, held []byte // parts of buf
	err         error
}

func (s *stream) Read(p []byte) (int, error) {
	for len(s.ready) == 0 {
		if s.err != nil {
			return 0, s.err
		}
		kept := copy(s.buf, s.held)
		n, err := s.source.Read(s.buf[kept:])
		text := s.buf[:kept+n]
		s.echoes.inBytes(text)
		cut := len(text)
		if err != io.EOF {
			cut -= s.echoes.openEnd(text)
		}
		s.ready, s.held, s.err = text[:cut], text[cut:], err
		if len(text) == len(s.buf) && len(s.buf) < largeChunk {
			s.buf = make([]byte, 2*len(s.buf))
		}
	}
	n := copy(p, s.ready)
	s.ready = s.ready[n:]
	return n, nil
}
