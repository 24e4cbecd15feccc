//go:build linux

package main

import (
	"fmt"
	"strconv"
	"strings"
)

// Every expansion is held in memory and tried on every path, so both their number and their bytes are bounded.
const (
	maxExpansions     = 10_000
	maxExpansionBytes = 1 << 20
)

// expandBraces returns the patterns that {a,b} and {1..3} stand for, or false if there are too many. Other braces
// stand for themselves.
func expandBraces(pattern string) (expansions []string, ok bool) {
	size := len(pattern)
	for todo := []string{pattern}; len(todo) > 0; {
		text := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		before, choices, after := firstBraces(text)
		if choices == nil {
			expansions = append(expansions, text)
			continue
		}
		size -= len(text)
		for _, choice := range choices {
			todo = append(todo, before+choice+after)
			size += len(before) + len(choice) + len(after)
			if len(expansions)+len(todo) > maxExpansions || size > maxExpansionBytes {
				return nil, false
			}
		}
	}
	return expansions, true
}

// firstBraces splits text around the first group to close that offers choices, which are nil if none does.
func firstBraces(text string) (before string, choices []string, after string) {
	type group struct {
		start  int
		commas []int
	}
	var open []group
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '{':
			open = append(open, group{start: i})
		case c == ',' && len(open) > 0:
			open[len(open)-1].commas = append(open[len(open)-1].commas, i)
		case c == '}' && len(open) > 0:
			g := open[len(open)-1]
			open = open[:len(open)-1]
			if g.commas == nil {
				choices = sequence(text[g.start+1 : i])
			} else {
				from := g.start
				for _, to := range append(g.commas, i) {
					choices, from = append(choices, text[from+1:to]), to
				}
			}
			if choices != nil {
				return text[:g.start], choices, text[i+1:]
			}
		}
	}
	return "", nil, ""
}

var sequenceSyntax = lazyRegexp(
	`^(?:(-?\d{1,18})\.\.(-?\d{1,18})|([a-zA-Z])\.\.([a-zA-Z]))(?:\.\.-?(\d{1,9}))?$`)

// sequence returns the members of 1..3, 08..12, a..e or 0..10..5, but at most one more than may be used.
func sequence(text string) (members []string) {
	m := sequenceSyntax().FindStringSubmatch(text)
	if m == nil {
		return nil
	}
	// The syntax admits only numbers that fit, and an absent one is 0.
	first, _ := strconv.Atoi(m[1])
	last, _ := strconv.Atoi(m[2])
	step, _ := strconv.Atoi(m[5])
	format := "%d"
	padded := func(number string) bool { return len(number) > 1 && strings.TrimPrefix(number, "-")[0] == '0' }
	if m[3] != "" {
		first, last, format = int(m[3][0]), int(m[4][0]), `\%c`
	} else if padded(m[1]) || padded(m[2]) {
		format = fmt.Sprintf("%%0%dd", max(len(m[1]), len(m[2])))
	}
	step = max(step, 1)
	if last < first {
		step = -step
	}
	for i := range min((last-first)/step, maxExpansions) + 1 {
		members = append(members, fmt.Sprintf(format, first+i*step))
	}
	return members
}
