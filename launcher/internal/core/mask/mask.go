// Package mask hides secret values in what a server writes.
//
// It stops accidents, such as a model running env. It cannot stop a server that
// encodes a secret first.
package mask

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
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
)

type secret struct{ text, mark string }

// Masker masks a set of values. The zero value masks nothing.
type Masker struct{ secrets []secret } // longest first

// Add masks value as [masked:NAME], also as it comes out of JSON that a server
// made itself, a host name, or a program that works line by line.
func (m *Masker) Add(name, value string) {
	if len(value) < MinLength {
		return
	}
	goStyle, _ := json.Marshal(value)
	forms := []string{value, unquoted(Quote(value)), unquoted(string(goStyle)), strings.ToLower(value)}
	for line := range strings.Lines(value) {
		forms = append(forms, strings.TrimSpace(line))
	}
	slices.Sort(forms)
	for _, form := range slices.Compact(forms) {
		if len(form) >= MinLength {
			m.secrets = append(m.secrets, secret{form, "[masked:" + name + "]"})
		}
	}
	slices.SortStableFunc(m.secrets, func(a, b secret) int { return cmp.Compare(len(b.text), len(a.text)) })
}

func unquoted(s string) string { return s[1 : len(s)-1] }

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

func (m *Masker) replace(s string, shortest int) string {
	var found []string
	for _, secret := range m.secrets {
		if len(secret.text) >= shortest && strings.Contains(s, secret.text) {
			found = append(found, secret.text, secret.mark)
		}
	}
	if found == nil {
		return s
	}
	return strings.NewReplacer(found...).Replace(s) // one pass, so that a mark is never masked again
}

// JSON masks every string in valid JSON, however it is escaped, and leaves all
// other bytes as they are. Values that may be words are left in keys and types,
// and everywhere if raw is a set of definitions.
func (m *Masker) JSON(raw string, definitions bool) string {
	if len(m.secrets) == 0 {
		return raw
	}
	var out strings.Builder
	copied, previous := 0, ""
	for end := 0; ; {
		start := strings.IndexByte(raw[end:], '"')
		if start < 0 {
			break
		}
		start += end
		end = stringEnd(raw, start)
		text, shortest := gjson.Parse(raw[start:end]).Str, 0
		isKey := strings.HasPrefix(strings.TrimLeft(raw[end:], " \t\r\n"), ":")
		if definitions || isKey || previous == "type" || previous == "resultType" {
			shortest = wordLength
		}
		previous = ""
		if isKey {
			previous = text
		}
		if masked := m.replace(text, shortest); masked != text {
			out.WriteString(raw[copied:start])
			out.WriteString(Quote(masked))
			copied = end
		}
	}
	if copied == 0 {
		return raw
	}
	out.WriteString(raw[copied:])
	return out.String()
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

// Copy masks a stream. It holds back only an ending that could be the start of a secret.
func (m *Masker) Copy(dst io.Writer, src io.Reader) error {
	held := ""
	for buf := make([]byte, 32<<10); ; {
		n, readErr := src.Read(buf)
		text := held + string(buf[:n])
		cut := len(text)
		if readErr == nil {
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

// safeCut returns how much of text can be masked without seeing what follows.
func (m *Masker) safeCut(text string) int {
	if len(m.secrets) == 0 {
		return len(text)
	}
	for i := 0; i < len(text); {
		step := 1
		for _, s := range m.secrets {
			if text[i] != s.text[0] {
				continue
			} else if strings.HasPrefix(text[i:], s.text) {
				step = len(s.text)
				break
			} else if strings.HasPrefix(s.text, text[i:]) {
				return i
			}
		}
		i += step
	}
	return len(text)
}
