//go:build linux

package main

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

// The reference test compares many more patterns with the reference server's.
func TestGlobs(t *testing.T) {
	for pattern, want := range map[string]string{
		"!(*.go|b)": "a1 a01", "a{1..3}": "a1", "a{01..03}": "a01", "a+([0-9])": "a1 a01",
		"**/@(x|y).go": "x.go d/e/y.go",
		"!**/*.go":     "a1 a01 b", "d/**": "d/e/y.go", "[": "", "": "",
	} {
		g, err := parseGlob(pattern)
		must(t, err)
		var matched []string
		for _, path := range []string{"a1", "a01", "b", "x.go", "d/e/y.go"} {
			if g.match(path) {
				matched = append(matched, path)
			}
		}
		equal(t, pattern+": "+strings.Join(matched, " "), pattern+": "+want)
	}
}

func TestGlobsThatCouldTakeForEver(t *testing.T) {
	for _, pattern := range []string{strings.Repeat("{,}", 30), "{1..999999999999}", "{1..200}{1..200}"} {
		_, err := parseGlob(pattern)
		contains(t, fmt.Sprint(err), "too many")
	}
	for pattern, path := range map[string]string{
		strings.Repeat("*(", 20) + "a|aa" + strings.Repeat(")", 20) + "b": strings.Repeat("a", 100),
		strings.Repeat("*a", 40) + "b":                                    strings.Repeat("a", 200),
		strings.Repeat("**/a/", 40) + "b":                                 strings.Repeat("a/", 200) + "a",
	} {
		g, err := parseGlob(pattern)
		must(t, err)
		equal(t, fmt.Sprint(g.match(path)), "false")
	}
}

func FuzzGlob(f *testing.F) {
	for _, seed := range []string{"**/*.{go,js}", "+(a|[b-c])?", "{01..3}", `[![:digit:]\]]`, "a*?b"} {
		f.Add(seed, "a/ab.go")
	}
	f.Fuzz(func(t *testing.T, pattern, path string) {
		g, err := parseGlob(pattern)
		if err != nil || path == "" || len(path) > 100 || !utf8.ValidString(path) || strings.Contains(path, "/") {
			return
		}
		if g.match(path) && g.depth() < 1 {
			t.Errorf("%q matches %q, which a search would not reach", pattern, path)
		}
		// Both matchers agree on what both can do.
		if simple := parseName(pattern); simple.terms == nil && pattern != "" && !strings.ContainsAny(pattern, "/[") {
			equal(t, fmt.Sprint(namePattern{pattern, parseTerms(pattern)}.match(path)), fmt.Sprint(simple.match(path)))
		}
		var escaped strings.Builder
		for _, r := range folded(path) {
			escaped.WriteString(`\` + string(r))
		}
		if literal, err := parseGlob(escaped.String()); err != nil || !literal.match(path) {
			t.Errorf("%q does not match its own name", escaped.String())
		}
	})
}
