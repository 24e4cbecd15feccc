package admit

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// parseEnvFile reads KEY=VALUE lines, with comments, "export" and quotes, as
// secrets. A bare KEY takes its value from lookup. Errors start with the line's
// number and never quote it.
//
// The dotenv libraries all expand $VAR, which corrupts passwords; nothing is expanded here.
func parseEnvFile(text string, lookup func(string) (string, error)) (values []Value, err error) {
	for line := 1; text != ""; {
		v, rest, err := parseAssignment(text, lookup)
		if err != nil {
			return nil, fmt.Errorf("%d: %w", line, err)
		}
		if v.Name != "" {
			v.Secret = !mask.IsSetting(v.Name, v.Text)
			values = append(values, v)
		}
		line, text = line+strings.Count(text[:len(text)-len(rest)], "\n"), rest
	}
	return values, nil
}

// ReadEnvFile returns the values that an env file spells out, or none if it cannot be read.
func (h *Host) ReadEnvFile(path string) []Value {
	file, err := h.Open(Input{EnvFile, path})
	if err != nil {
		return nil
	}
	text, _ := file.ReadText(maxFile)
	values, _ := parseEnvFile(text, func(string) (string, error) { return "", nil })
	return values
}

func parseAssignment(text string, lookup func(string) (string, error)) (v Value, rest string, err error) {
	line, rest, _ := strings.Cut(text, "\n")
	if isBlank(line) {
		return v, rest, nil
	}
	name, value, assigned := strings.Cut(line, "=")
	v = Value{Name: strings.TrimSpace(name), Secret: true}
	if words := strings.Fields(name); len(words) == 2 && words[0] == "export" {
		v.Name = words[1]
	}
	if err := policy.CheckName(v.Name); err != nil {
		return v, "", err
	}
	if !assigned {
		v.Text, err = lookup(v.Name)
		return v, rest, err
	}
	trimmed := strings.TrimLeft(value, " \t")
	if strings.HasPrefix(trimmed, `"`) || strings.HasPrefix(trimmed, "'") {
		v.Text, rest, err = unquote(text[len(line)-len(trimmed):])
		return v, rest, err
	}
	for _, comment := range []string{" #", "\t#"} {
		value, _, _ = strings.Cut(value, comment)
	}
	v.Text = strings.TrimSpace(value)
	return v, rest, nil
}

func isBlank(s string) bool {
	s = strings.TrimSpace(s)
	return s == "" || s[0] == '#'
}

// unquote reads a quoted value, which may span lines. Only double quotes have
// escapes: \n, \" and \\.
func unquote(text string) (value, rest string, err error) {
	var b strings.Builder
	for i := 1; i < len(text); i++ {
		c := text[i]
		if c == text[0] {
			after, rest, _ := strings.Cut(text[i+1:], "\n")
			if !isBlank(after) {
				return "", "", errors.New("there is text after the closing quote; " +
					"put the whole value in one pair of quotes")
			}
			return b.String(), rest, nil
		}
		if text[0] == '"' && c == '\\' && i+1 < len(text) && strings.IndexByte(`n"\`, text[i+1]) >= 0 {
			i++
			c = text[i]
			if c == 'n' {
				c = '\n'
			}
		}
		b.WriteByte(c)
	}
	return "", "", errors.New("the quote is never closed; close it")
}
