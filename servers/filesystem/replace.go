//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// replace returns text with its one occurrence of oldText changed to newText.
// Line endings do not matter to the match, and the lines that stay keep theirs.
func replace(text, oldText, newText string) (string, error) {
	ending := lineEnding(text)
	toLF := func(s string) string {
		s = strings.ReplaceAll(s, "\r\n", "\n")
		if ending == "\r" {
			s = strings.ReplaceAll(s, "\r", "\n")
		}
		return s
	}
	view, oldText, newText := toLF(text), toLF(oldText), toLF(newText)
	if oldText == "" && (text == "" || newText == "") { // there is no doubt about the place
		return text + newText, nil
	}
	if oldText == "" {
		return "", errors.New("oldText is empty; to insert, quote a neighbouring line in both oldText and newText")
	}
	start, end, newText, err := locate(view, oldText, newText)
	if err != nil {
		return "", err
	}
	for start < end && newText != "" && view[start] == newText[0] {
		start, newText = start+1, newText[1:]
	}
	for start < end && newText != "" && view[end-1] == newText[len(newText)-1] {
		end, newText = end-1, newText[:len(newText)-1]
	}
	return text[:rawOffset(text, start)] + strings.ReplaceAll(newText, "\n", ending) + text[rawOffset(text, end):], nil
}

// rawOffset maps an offset that counts each CRLF as one byte to one in text.
func rawOffset(text string, offset int) int {
	for at := 0; ; offset++ {
		i := strings.Index(text[at:], "\r\n")
		if i < 0 || at+i >= offset {
			return offset
		}
		at += i + 2
	}
}

// locate finds oldText exactly or, failing that, as whole lines that are equal
// but for the space around them and their Unicode form. In that case it indents
// newText to suit.
func locate(text, oldText, newText string) (start, end int, replacement string, err error) {
	if at, err := only(text, oldText); err != nil || at >= 0 {
		return at, at + len(oldText), newText, err
	}
	body, wholeLines := strings.CutSuffix(oldText, "\n")
	lines, oldLines := strings.Split(text, "\n"), strings.Split(body, "\n")
	trimmedText := trimLines(lines)
	at, err := only(trimmedText, trimLines(oldLines))
	if err != nil {
		return 0, 0, "", err
	}
	if at < 0 || strings.TrimSpace(oldText) == "" {
		return 0, 0, "", fmt.Errorf("could not find a match for oldText; read the file again and copy from it:\n%s",
			serve.Head(oldText, 1000))
	}
	first := strings.Count(trimmedText[:at], "\n")
	for _, line := range lines[:first] {
		start += len(line) + 1
	}
	found := lines[first : first+len(oldLines)]
	end = start + len(strings.Join(found, "\n"))
	if wholeLines && end < len(text) {
		end++
	} else if wholeLines {
		newText = strings.TrimSuffix(newText, "\n")
	}
	return start, end, reindent(newText, oldLines, found), nil
}

// only returns the offset of the one occurrence of part in text, or -1.
func only(text, part string) (int, error) {
	first := strings.Index(text, part)
	if first < 0 {
		return -1, nil
	}
	second := strings.Index(text[first+1:], part)
	if second < 0 {
		return first, nil
	}
	line := func(offset int) int { return 1 + strings.Count(text[:offset], "\n") }
	return 0, fmt.Errorf("oldText matches more than once, first at lines %d and %d; "+
		"add surrounding lines until it matches once", line(first), line(first+1+second))
}

// trimLines puts a newline around each trimmed line, so that one such string
// occurs in another only as whole lines.
func trimLines(lines []string) string {
	var b strings.Builder
	for _, line := range lines {
		b.WriteByte('\n')
		b.WriteString(folded(strings.TrimSpace(line)))
	}
	return b.String() + "\n"
}

func indentOf(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }
func blank(line string) bool      { return strings.TrimSpace(line) == "" }

// reindent translates the caller's indentation in newText to the file's, going
// by how the lines it quoted differ from the lines found.
func reindent(newText string, quoted, found []string) string {
	lines := strings.Split(newText, "\n")
	hasText := func(line string) bool { return !blank(line) }
	firstNew, firstOld := slices.IndexFunc(lines, hasText), slices.IndexFunc(quoted, hasText)
	if firstNew < 0 {
		return newText
	}
	// The first line lands where the old one stood, whatever its indentation.
	base := indentOf(lines[firstNew])
	actual := map[string]string{base: indentOf(found[firstOld])}
	alike := base == indentOf(quoted[firstOld])
	for i, line := range quoted {
		if _, known := actual[indentOf(line)]; alike && !known && hasText(line) {
			actual[indentOf(line)] = indentOf(found[i])
		}
	}
	for i, line := range lines {
		indent := indentOf(line)
		if blank(line) {
			continue
		}
		if alike && len(lines) == len(quoted) && hasText(quoted[i]) && indent == indentOf(quoted[i]) {
			lines[i] = indentOf(found[i]) + line[len(indent):]
			continue
		}
		for n := len(indent); n >= 0; n-- {
			if to, ok := actual[indent[:n]]; ok {
				lines[i] = to + line[n:]
				break
			}
		}
	}
	return strings.Join(lines, "\n")
}
