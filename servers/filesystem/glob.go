//go:build linux

package main

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

// Matching tries every combination of alternatives, so their number is bounded.
const (
	maxGlobLength       = 4096
	maxGlobAlternatives = 10000
)

// A glob matches slash-separated relative paths, dot files included.
type glob struct {
	pattern string
	negated bool
}

var extglob = regexp.MustCompile(`[?*+@!]\([^)]*\|`)

func parseGlob(text string) (glob, error) {
	if len(text) > maxGlobLength {
		return glob{}, fmt.Errorf("a pattern may have at most %d bytes", maxGlobLength)
	}
	alternatives := 1.0
	for _, group := range strings.Split(text, "{")[1:] {
		alternatives *= float64(max(2, strings.Count(group, ",")+1))
	}
	pattern, negated := strings.CutPrefix(text, "!")
	switch {
	case alternatives > maxGlobAlternatives:
		return glob{}, fmt.Errorf("the pattern %q has too many {} alternatives; split it over several calls", text)
	case extglob.MatchString(text):
		return glob{}, fmt.Errorf("the pattern %q uses (a|b), which is not supported; write {a,b}", text)
	case !doublestar.ValidatePattern(pattern):
		return glob{}, fmt.Errorf(`the pattern %q has an unmatched bracket or brace; put \ before one that is part of a name`, text)
	}
	// As in the reference server, dir/** is what dir holds and not dir itself.
	if strings.HasSuffix(pattern, "/**") {
		pattern += "/*"
	}
	return glob{folded(strings.TrimPrefix(pattern, "./")), negated}, nil
}

var plainSpaces = strings.NewReplacer("\u202f", " ", "\u00a0", " ")

// folded is the same for texts that differ only in Unicode form or kind of space.
func folded(s string) string {
	for i := range len(s) {
		if s[i] > '~' {
			return plainSpaces.Replace(norm.NFC.String(s))
		}
	}
	return s
}

func (g glob) match(rel string) bool {
	return doublestar.MatchUnvalidated(g.pattern, folded(rel)) != g.negated
}

// depth returns a level below which nothing can match.
func (g glob) depth() int {
	if g.negated || strings.Contains(g.pattern, "**") {
		return math.MaxInt
	}
	return strings.Count(g.pattern, "/") + 1
}

type globs []glob

func parseGlobs(texts []string) (globs, error) {
	var all globs
	for _, text := range texts {
		g, err := parseGlob(text)
		if err != nil {
			return nil, err
		}
		all = append(all, g)
	}
	return all, nil
}

func (all globs) match(rel string) bool {
	for _, g := range all {
		if g.match(rel) {
			return true
		}
	}
	return false
}
