//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
)

// sampleSize is how much of a file's start decides its format.
const sampleSize = 64 << 10

const byteOrderMark = "\ufeff"

// A format is how a file stores its text.
type format struct {
	name    string
	codec   encoding.Encoding // nil for UTF-8
	bom     string
	named   bool // the caller chose the encoding
	guessed bool // it only looks like UTF-16, which is enough to read it but not to write it
}

var (
	utf8Format = format{name: "utf-8"}
	bomFormats = []format{
		{name: "utf-8", bom: "\xef\xbb\xbf"},
		{name: "utf-16le", bom: "\xff\xfe", codec: unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
		{name: "utf-16be", bom: "\xfe\xff", codec: unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
	}

	errBinary = errors.New(`the file is binary (it holds NUL bytes); read_media_file returns it as base64, ` +
		`and encoding: "utf-8" takes it for text`)
)

// namedFormat returns the format that a caller's encoding argument names.
func namedFormat(label string) (format, error) {
	label = strings.NewReplacer("latin-1", "latin1", "utf-16-", "utf-16").Replace(strings.ToLower(label))
	codec, err := htmlindex.Get(label)
	if err != nil || codec == encoding.Replacement {
		return format{}, fmt.Errorf("unknown encoding %q; try utf-8, utf-16le, "+
			"windows-1252 (which covers Latin-1), windows-1251, shift_jis or gbk", label)
	}
	f := format{codec: codec, named: true}
	f.name, err = htmlindex.Name(codec)
	if f.name == utf8Format.name {
		f.codec = nil
	}
	return f, err
}

// withMark returns f with a byte order mark if it is UTF-16, which is hard to
// recognise without one, or if it is UTF-8 and content starts with one.
func (f format) withMark(content string) format {
	for _, marked := range bomFormats {
		if marked.name == f.name && (marked.codec != nil || strings.HasPrefix(content, byteOrderMark)) {
			return marked
		}
	}
	return f
}

// detect returns the format of a file that starts with sample: that of its
// byte order mark, else the one that label names, else UTF-8. It does not guess
// at Latin-1, which cannot be told from the other single-byte encodings.
func detect(sample []byte, label string) (f format, err error) {
	f = utf8Format
	if label != "" {
		if f, err = namedFormat(label); err != nil {
			return f, err
		}
	}
	if bytes.HasPrefix(sample, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(sample, []byte("\x00\x00\xfe\xff")) {
		return f, errors.New("the file is UTF-32, which is not supported; read_media_file returns it as base64")
	}
	for _, marked := range bomFormats {
		if bytes.HasPrefix(sample, []byte(marked.bom)) {
			marked.named = f.named
			return marked, nil
		}
	}
	if f.named || bytes.IndexByte(sample, 0) < 0 {
		return f, nil
	}
	if name := unmarkedUTF16(sample); name != "" {
		f, err = namedFormat(name)
		f.named, f.guessed = false, true
		return f, err
	}
	return f, errBinary
}

// unmarkedUTF16 recognises text in which many characters have a zero high byte.
func unmarkedUTF16(sample []byte) string {
	var zeros [2]int
	for i, b := range sample {
		if b == 0 {
			zeros[i%2]++
		}
	}
	for i, name := range []string{"utf-16be", "utf-16le"} {
		if len(sample)%2 == 0 && zeros[i] > len(sample)/20 && zeros[i] > 10*zeros[1-i] {
			return name
		}
	}
	return ""
}

// reader returns the text of a file of the given size as UTF-8, without its mark.
func (f format) reader(file io.ReaderAt, size int64) io.Reader {
	r := io.NewSectionReader(file, int64(len(f.bom)), size-int64(len(f.bom)))
	if f.codec == nil {
		return r
	}
	return f.codec.NewDecoder().Reader(r)
}

// certain fails for a format that is not sure enough to write in.
func (f format) certain() error {
	if f.guessed {
		return fmt.Errorf("the file looks like UTF-16 without a byte order mark; call again with encoding: %q", f.name)
	}
	return nil
}

// readable replaces each byte that is not UTF-8 with one character: U+FFFD if the caller insisted on UTF-8, and
// otherwise that of Windows-1252, the likeliest encoding.
func (f format) readable(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 && !f.named {
			r = charmap.Windows1252.DecodeByte(text[0])
		}
		b.WriteRune(r)
		text = text[size:]
	}
	return b.String()
}

// caveat returns the note for text that went through readable, if it needs one.
func (f format) caveat(badBytes bool) string {
	switch {
	case f.guessed:
		return remark("Read as %s, which the file looks like. If that is wrong, pass encoding.", f.name)
	case badBytes && f.named:
		return remark("Bytes that are not UTF-8 are shown as U+FFFD.")
	case badBytes:
		return remark("The file is not UTF-8. Its other bytes are shown as Windows-1252 (Latin-1), which is a guess. " +
			`Pass encoding, such as "windows-1252" or "shift_jis", to read it exactly or to write such characters.`)
	}
	return ""
}

func notUTF8(text string) error {
	at := 0
	for at < len(text) {
		r, n := utf8.DecodeRuneInString(text[at:])
		if r == utf8.RuneError && n == 1 {
			break
		}
		at += n
	}
	near := text[max(0, at-20):min(len(text), at+20)]
	return fmt.Errorf(`the file is not UTF-8 (near "%s"); if it is Latin-1 or Windows-1252, `+
		`call again with encoding: "windows-1252", or else name its encoding`, printable(near))
}

// decode returns the text of data, provided that encode would give data back. Bytes that should be UTF-8 and are
// not stay as they are.
func (f format) decode(data []byte) (string, error) {
	text, err := io.ReadAll(f.reader(bytes.NewReader(data), int64(len(data))))
	if err != nil {
		return "", err
	}
	if f.codec != nil {
		if again, err := f.encode(string(text)); err != nil || !bytes.Equal(again, data) {
			return "", fmt.Errorf("the file is not valid %s, so an edit would damage it; "+
				"name its real encoding", f.name)
		}
	}
	return string(text), nil
}

func (f format) encode(text string) ([]byte, error) {
	if f.codec == nil {
		return append([]byte(f.bom), text...), nil
	}
	encoder := f.codec.NewEncoder()
	data, err := encoder.String(text)
	if err == nil {
		return append([]byte(f.bom), data...), nil
	}
	for _, r := range text {
		if _, err := encoder.String(string(r)); err != nil {
			return nil, fmt.Errorf(`%s cannot hold %q; leave it out, `+
				`or convert the file by calling write_file with encoding: "utf-8"`, f.name, r)
		}
	}
	return nil, err
}

// lineEnding returns the ending that most lines of text have.
func lineEnding(text string) string {
	lf := strings.Count(text, "\n")
	switch {
	case lf == 0 && strings.Contains(text, "\r"):
		return "\r"
	case 2*strings.Count(text, "\r\n") > lf:
		return "\r\n"
	}
	return "\n"
}
