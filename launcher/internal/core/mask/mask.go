// Package mask hides secret values in what a server writes.
//
// It stops accidents, such as a model running env. It cannot stop a server that
// encodes a secret first.
package mask

import (
	"bytes"
	"encoding/json"
	"io"
	"iter"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// MinLength is the shortest value that is masked; "1" or "true" would match everywhere.
	MinLength = 6
	// A value below this length may be an ordinary word, such as "object".
	// Masking one in the protocol's own vocabulary would break the connection.
	wordLength = 16

	markStart = "[masked:"
)

// Masker masks a set of values. The zero value masks nothing.
type Masker struct {
	marks  []string
	wholes []whole
	pieces pieces
}

// A whole is text that is masked only where all of it stands.
type whole struct{ bare, mark string }

// TooShort reports whether Add would leave value unmasked.
func TooShort(value string) bool { return len(bare(value)) < MinLength }

// Add masks value as [masked:NAME], also as it comes out of JSON that a server
// made itself, a URL or a host name; and so the credentials in it, whole or cut short.
func (m *Masker) Add(name, value string) {
	if TooShort(value) {
		return
	}
	mark := markStart + name + "]"
	m.marks = append(m.marks, mark)
	inside := credentials(value)
	for _, text := range inside {
		m.pieces.add(bare(text), mark)
	}
	var forms []string
	for _, text := range append(inside, value) {
		goStyle, _ := json.Marshal(text)
		forms = append(forms, bare(text), bare(Quote(text)), bare(string(goStyle)), bare(strings.ToLower(text)),
			url.QueryEscape(text))
	}
	slices.Sort(forms)
	for _, form := range slices.Compact(forms) {
		if len(form) >= MinLength {
			m.wholes = append(m.wholes, whole{form, mark})
		}
	}
}

// Quote returns s as a JSON string, with no escape that JSON does not need.
func Quote(s string) string {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s)
	return strings.TrimSuffix(buf.String(), "\n")
}

// String masks plain text.
func (m *Masker) String(s string) string { return m.replace(s, 0) }

// JSON masks every string in valid JSON, however it is escaped, and leaves all
// other bytes as they are. Values that may be words are left in keys and types,
// and everywhere if raw is a set of definitions.
func (m *Masker) JSON(raw string, definitions bool) string {
	if len(m.marks) == 0 {
		return raw
	}
	previous := ""
	return editStrings(raw, func(text string, isKey bool) string {
		shortest := 0
		if definitions || isKey || previous == "type" || previous == "resultType" {
			shortest = wordLength
		}
		previous = ""
		if isKey {
			previous = text
		}
		return m.replace(text, shortest)
	})
}

// editStrings leaves every byte of JSON as it is, but for the strings that edit changes.
func editStrings(raw string, edit func(text string, isKey bool) string) string {
	var out strings.Builder
	copied := 0
	for start, end := range stringsOf(raw) {
		text := gjson.Parse(raw[start:end]).Str
		isKey := strings.HasPrefix(strings.TrimLeft(raw[end:], " \t\r\n"), ":")
		if edited := edit(text, isKey); edited != text {
			out.WriteString(raw[copied:start])
			out.WriteString(Quote(edited))
			copied = end
		}
	}
	if copied == 0 {
		return raw
	}
	out.WriteString(raw[copied:])
	return out.String()
}

// MarkIn returns one of this masker's marks that a string in raw, which is JSON, holds; or "".
func (m *Masker) MarkIn(raw string) string {
	if len(m.marks) == 0 {
		return ""
	}
	for start, end := range stringsOf(raw) {
		text := gjson.Parse(raw[start:end]).Str
		if !strings.Contains(text, markStart) {
			continue
		}
		if i := slices.IndexFunc(m.marks, func(mark string) bool { return strings.Contains(text, mark) }); i >= 0 {
			return m.marks[i]
		}
	}
	return ""
}

// stringsOf yields the bounds of each string in JSON, quotes included.
func stringsOf(raw string) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for end := 0; ; {
			start := strings.IndexByte(raw[end:], '"')
			if start < 0 {
				return
			}
			start += end
			end = stringEnd(raw, start)
			if !yield(start, end) {
				return
			}
		}
	}
}

// stringEnd returns the index after the string that opens at raw[start].
func stringEnd(raw string, start int) int {
	for i := start + 1; i < len(raw); i++ {
		switch raw[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(raw)
}

// Copy masks a stream. It holds back only an ending that could be part of a secret.
func (m *Masker) Copy(dst io.Writer, src io.Reader) error {
	const maxHeld = 1 << 20 // more than any secret, however it is quoted
	held := ""
	for buf := make([]byte, 32<<10); ; {
		n, readErr := src.Read(buf)
		text := held + string(buf[:n])
		cut := len(text)
		if readErr == nil && len(text) < maxHeld {
			cut = m.safeCut(text)
		}
		held = text[cut:]
		if cut > 0 {
			if _, err := io.WriteString(dst, m.String(text[:cut])); err != nil {
				return err
			}
		}
		if readErr == io.EOF {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}
