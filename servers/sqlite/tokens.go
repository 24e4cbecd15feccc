//go:build linux

package main

import (
	"slices"
	"strings"
)

const whiteSpace = " \t\r\n\f\ufeff"

// skipBlank returns sql without the space, comments and semicolons at its start.
func skipBlank(sql string) string { return skipComments(sql, whiteSpace+";") }

// skipComments returns sql without the comments and the given characters at its start.
func skipComments(sql, characters string) string {
	for {
		sql = strings.TrimLeft(sql, characters)
		switch {
		case strings.HasPrefix(sql, "--"):
			_, sql, _ = strings.Cut(sql, "\n")
		case strings.HasPrefix(sql, "/*"):
			_, sql, _ = strings.Cut(sql[2:], "*/")
		default:
			return sql
		}
	}
}

// startsWith reports whether sql opens with one of the upper-case phrases. It
// tells what kind a statement is; SQLite alone decides where one ends and
// whether it writes.
func startsWith(sql string, phrases ...string) bool {
	var words string
	for range 3 {
		sql = strings.TrimPrefix(skipBlank(sql), ".")
		rest := strings.TrimLeftFunc(sql, func(r rune) bool {
			return r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		})
		if word := strings.ToUpper(sql[:len(sql)-len(rest)]); word != "MAIN" {
			words += word + " "
		}
		sql = rest
	}
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.HasPrefix(words, phrase+" ") })
}

// A token is a word, a quoted name or string, one other character, or a whole group in parentheses.
type token struct {
	text  string
	start int // in the SQL
}

func (t token) end() int { return t.start + len(t.text) }

func (t token) is(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, t.text) })
}

// outline returns the tokens of sql up to its first semicolon, or none if its parentheses do not match.
func outline(sql string) (tokens []token) {
	depth, start := 0, 0
	for rest := skipBlank(sql); rest != "" && rest[0] != ';'; {
		if depth == 0 {
			start = len(sql) - len(rest)
		}
		switch rest[0] {
		case '(':
			depth++
		case ')':
			depth--
		}
		if depth < 0 {
			return nil
		}
		rest = rest[tokenLength(rest):]
		if depth == 0 {
			tokens = append(tokens, token{sql[start : len(sql)-len(rest)], start})
		}
		rest = skipComments(rest, whiteSpace)
	}
	if depth != 0 {
		return nil
	}
	return tokens
}

// source returns the part of sql that the tokens span.
func source(sql string, tokens []token) string {
	if len(tokens) == 0 {
		return ""
	}
	return sql[tokens[0].start:tokens[len(tokens)-1].end()]
}

func tokenLength(sql string) int {
	switch opening := sql[0]; opening {
	case '[':
		inside, _, _ := strings.Cut(sql, "]")
		return min(len(inside)+1, len(sql))
	case '\'', '"', '`':
		n := 0
		for n < len(sql) && sql[n] == opening { // a doubled quote goes on
			inside, _, _ := strings.Cut(sql[n+1:], string(opening))
			n += len(inside) + 2
		}
		return min(n, len(sql))
	}
	if !inWord(rune(sql[0])) && !strings.Contains("?:@", sql[:1]) {
		return 1
	}
	return len(sql) - len(strings.TrimLeftFunc(sql[1:], inWord))
}

func inWord(r rune) bool {
	return r == '_' || r == '$' || r >= 0x80 || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}

// unquote returns the name that SQL means by name, in any of its four kinds of quotes or in none.
func unquote(name string) string {
	if len(name) < 2 {
		return name
	}
	first, inside, last := name[:1], name[1:len(name)-1], name[len(name)-1:]
	switch {
	case first == "[" && last == "]":
		return inside
	case first == last && strings.Contains("'\"`", first):
		return strings.ReplaceAll(inside, first+first, first)
	}
	return name
}

// findVerb returns the index of the word that says what a statement does, after any WITH clause, or -1.
func findVerb(tokens []token) int {
	if len(tokens) > 0 && !tokens[0].is("WITH") {
		return 0
	}
	return findWord(tokens, "SELECT", "VALUES", "INSERT", "REPLACE", "UPDATE", "DELETE")
}

func findWord(tokens []token, words ...string) int {
	return slices.IndexFunc(tokens, func(t token) bool { return t.is(words...) })
}

// isOneSelect reports whether sql is a SELECT and nothing more.
func isOneSelect(sql string) bool {
	tokens := outline(sql)
	verb := findVerb(tokens)
	return verb >= 0 && tokens[verb].is("SELECT", "VALUES") && skipBlank(sql[tokens[len(tokens)-1].end():]) == ""
}
