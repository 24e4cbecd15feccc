//go:build linux

package main

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/unicode/norm"
)

const maxGlobLength = 4096

// A glob matches slash-separated relative paths, dot files included. It has the syntax of the reference server's.
type glob struct {
	choices [][]namePattern // one for each expansion of the braces, split at the slashes
	negated bool
	base    string // for an absolute glob, what comes before each relative path
}

func parseGlob(text string) (glob, error) {
	if len(text) > maxGlobLength {
		return glob{}, fmt.Errorf("a pattern may have at most %d bytes", maxGlobLength)
	}
	var g glob
	pattern := folded(text)
	for strings.HasPrefix(pattern, "!") && !strings.HasPrefix(pattern, "!(") {
		pattern, g.negated = pattern[1:], !g.negated
	}
	expansions, ok := expandBraces(pattern)
	if !ok {
		return glob{}, fmt.Errorf("the pattern %q has too many {} alternatives; split it over several calls", text)
	}
	parsed := map[string]namePattern{} // expansions share most of their names
	for _, expansion := range expansions {
		var names []namePattern
		for _, name := range splitPattern(expansion) {
			if _, known := parsed[name]; !known {
				parsed[name] = parseName(name)
			}
			names = append(names, parsed[name])
		}
		g.choices = append(g.choices, names)
	}
	return g, nil
}

func splitPattern(pattern string) []string {
	for strings.Contains(pattern, "//") {
		pattern = strings.ReplaceAll(pattern, "//", "/")
	}
	// As in the reference server, dir/** is what dir holds and not dir itself.
	if strings.HasSuffix(pattern, "/**") {
		pattern += "/*"
	}
	return strings.Split(strings.TrimPrefix(pattern, "./"), "/")
}

// atAnyDepth returns g with **/ before it.
func (g glob) atAnyDepth() glob {
	deep := glob{negated: g.negated}
	for _, names := range g.choices {
		deep.choices = append(deep.choices, slices.Concat([]namePattern{parseName("**")}, names))
	}
	return deep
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
	rel = folded(g.base + rel)
	return slices.ContainsFunc(g.choices, func(names []namePattern) bool { return matchPath(names, rel) }) != g.negated
}

// matchPath lets only the latest ** take more names after a mismatch. That is enough, and keeps it from taking
// exponential time.
func matchPath(patterns []namePattern, path string) bool {
	next, afterStars, retry := 0, -1, ""
	for path != "" {
		name, rest, _ := strings.Cut(path, "/")
		switch {
		case next < len(patterns) && patterns[next].anyDepth():
			next++
			afterStars, retry = next, rest
		case next < len(patterns) && patterns[next].match(name):
			next, path = next+1, rest
		case afterStars >= 0:
			next, path = afterStars, retry
			_, retry, _ = strings.Cut(retry, "/")
		default:
			return false
		}
	}
	return next == len(patterns)
}

// depth returns a level below which nothing can match.
func (g glob) depth() (deepest int) {
	for _, names := range g.choices {
		if g.negated || slices.ContainsFunc(names, namePattern.anyDepth) {
			return math.MaxInt
		}
		deepest = max(deepest, len(names)-strings.Count(g.base, "/"))
	}
	return deepest
}

type globs []glob

func (all globs) match(rel string) bool {
	return slices.ContainsFunc(all, func(g glob) bool { return g.match(rel) })
}

// lazyRegexp keeps compiling out of the server's start.
func lazyRegexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
