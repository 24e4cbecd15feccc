package markdown

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	// blockSign matches a word that would start a heading, list, quotation or rule.
	blockSign  = regexp.MustCompile(`^(#{1,6}|[+*]|-+|=+|>.*)$`)
	itemNumber = regexp.MustCompile(`^\d{1,9}[.)]$`)
	entity     = regexp.MustCompile(`^&#?\w{1,32};`)
)

// looksLikeTeX reports whether s holds a formula for a script to typeset. Escapes would change what it means.
func looksLikeTeX(s string) bool {
	return strings.Contains(s, `\(`) || strings.Contains(s, `\[`) || strings.Contains(s, `\begin{`) ||
		strings.Count(s, "$") >= 2
}

// escape keeps a word from being read as Markdown. Models copy what they read, so it escapes no more than it must.
func escape(word string, atLineStart bool) string {
	switch {
	case atLineStart && blockSign.MatchString(word):
		return `\` + word
	case atLineStart && itemNumber.MatchString(word):
		return word[:len(word)-1] + `\` + word[len(word)-1:]
	case word == "*" || !strings.ContainsAny(word, "\\`*_~<]&"):
		return word
	}
	var b strings.Builder
	var previous rune
	for i, r := range word {
		if isMarkup(previous, word[i:]) {
			b.WriteByte('\\')
		}
		b.WriteRune(r)
		previous = r
	}
	return b.String()
}

// isMarkup reports whether the first character of rest has a meaning in Markdown.
func isMarkup(previous rune, rest string) bool {
	next, _ := utf8.DecodeRuneInString(rest[1:])
	switch rest[0] {
	case '`', '*':
		return true
	case '_':
		return !isAlphanumeric(previous) || !isAlphanumeric(next)
	case '~':
		return previous == '~' || next == '~'
	case '<':
		return next == '/' || next == '!' || unicode.IsLetter(next)
	case ']':
		return next == '('
	case '&':
		return entity.MatchString(rest[:min(len(rest), 40)])
	case '\\':
		return next < utf8.RuneSelf && !isAlphanumeric(next)
	}
	return false
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// fence returns a run of at least size backticks that is longer than any in code.
func fence(code string, size int) string {
	run := 0
	for _, c := range []byte(code) {
		run++
		if c != '`' {
			run = 0
		}
		size = max(size, run+1)
	}
	return strings.Repeat("`", size)
}
