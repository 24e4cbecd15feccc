//go:build linux

package main

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
)

// A namePattern is the part of a glob between two slashes. doublestar matches the usual ones. It lacks extglobs such
// as +(a|b) and classes such as [[:digit:]], and refuses an unmatched bracket, so those are parsed into terms.
type namePattern struct {
	text  string
	terms []term // nil if doublestar can match text
}

// A term is one character of a set, a star, or a group of choices.
type term struct {
	accepts func(rune) bool // for one character
	star    bool
	repeat  byte // for a group: which of ? * + @ ! came before it
	choices [][]term
}

var beyondDoublestar = lazyRegexp(`[({}\\]|\[:|\[[!^]?\]|-\]`)

func parseName(text string) namePattern {
	if !beyondDoublestar().MatchString(text) && doublestar.ValidatePattern(text) && utf8.ValidString(text) {
		return namePattern{text: text}
	}
	return namePattern{text, parseTerms(text)}
}

func (p namePattern) anyDepth() bool { return p.text == "**" }

func (p namePattern) match(name string) bool {
	if p.terms == nil {
		return doublestar.MatchUnvalidated(p.text, name)
	}
	m := termMatcher{name: []rune(name)}
	return m.after(p.terms, m.only(0))[len(m.name)]
}

func parseTerms(text string) (terms []term) {
	for text != "" {
		t, size := parseTerm(text)
		terms, text = append(terms, t), text[size:]
	}
	return terms
}

// parseTerm returns the first term of text, and its length. What is not well formed stands for itself.
func parseTerm(text string) (term, int) {
	if choices, size := splitGroup(text); size > 0 {
		group := term{repeat: text[0]}
		for _, choice := range choices {
			group.choices = append(group.choices, parseTerms(choice))
		}
		return group, size
	}
	if class := classSyntax().FindString(text); class != "" {
		if accepts, err := compileClass(class); err == nil {
			return term{accepts: accepts}, len(class)
		}
	}
	escape := 0
	switch {
	case text[0] == '*':
		return term{star: true}, 1
	case text[0] == '?':
		return term{accepts: func(rune) bool { return true }}, 1
	case text[0] == '\\' && len(text) > 1:
		escape = 1
	}
	literal, size := utf8.DecodeRuneInString(text[escape:])
	return term{accepts: func(r rune) bool { return r == literal }}, escape + size
}

// splitGroup returns the choices of the extglob at the start of text, and its length, which is 0 if there is none.
func splitGroup(text string) (choices []string, size int) {
	if len(text) < 2 || text[1] != '(' || !strings.Contains("?*+@!", text[:1]) {
		return nil, 0
	}
	depth, from := 0, 2
	for i := from; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '[':
			i += max(0, len(classSyntax().FindString(text[i:]))-1)
		case c == '(':
			depth++
		case c == ')' && depth > 0:
			depth--
		case c == ')':
			return append(choices, text[from:i]), i + 1
		case c == '|' && depth == 0:
			choices, from = append(choices, text[from:i]), i+1
		}
	}
	return nil, 0
}

var (
	classSyntax = lazyRegexp(`^\[[!^]?(?:\[:[a-z]+:\]|\\.|.)(?:\[:[a-z]+:\]|\\.|[^\]])*\]`)
	// In a glob's class, \d is the letter d.
	escapedLetter = lazyRegexp(`\\([\pL\d])|(\\.)`)
)

// compileClass relies on a glob's [...] being nearly that of a regular expression.
func compileClass(class string) (accepts func(rune) bool, err error) {
	if rest, negated := strings.CutPrefix(class, "[!"); negated {
		class = "[^" + rest
	}
	set, err := regexp.Compile(escapedLetter().ReplaceAllString(class, "$1$2"))
	return func(r rune) bool { return set.MatchString(string(r)) }, err
}

// positions marks places in a name, from before its first character to after its last.
type positions []bool

func (p positions) include(other positions) {
	for i, marked := range other {
		p[i] = p[i] || marked
	}
}

// A termMatcher follows every way to match at once, and works out each group once for each place, so that no pattern
// takes exponential time.
type termMatcher struct {
	name   []rune
	groups map[groupStart]positions
}

type groupStart struct {
	group *term
	at    int
}

func (m *termMatcher) only(at int) positions {
	p := make(positions, len(m.name)+1)
	p[at] = true
	return p
}

// after returns where terms can end if they start at any of from.
func (m *termMatcher) after(terms []term, from positions) positions {
	for i := 0; i < len(terms) && slices.Contains(from, true); i++ {
		t, to := &terms[i], make(positions, len(from))
		if t.repeat == '@' { // the commonest group can take all its starts at once
			for _, choice := range t.choices {
				to.include(m.after(choice, from))
			}
			from = to
			continue
		}
		for at, reached := range from {
			switch {
			case t.star:
				to[at] = reached || at > 0 && to[at-1]
			case !reached:
			case t.accepts == nil:
				to.include(m.afterGroup(t, at))
			case at < len(m.name):
				to[at+1] = t.accepts(m.name[at])
			}
		}
		from = to
	}
	return from
}

func (m *termMatcher) afterGroup(group *term, start int) positions {
	if known, ok := m.groups[groupStart{group, start}]; ok {
		return known
	}
	ends := make(positions, len(m.name)+1)
	for _, choice := range group.choices {
		ends.include(m.after(choice, m.only(start)))
	}
	for at := start; at < len(ends); at++ {
		switch {
		case group.repeat == '!':
			ends[at] = !ends[at]
		case (group.repeat == '*' || group.repeat == '+') && ends[at] && at > start:
			ends.include(m.afterGroup(group, at))
		}
	}
	if group.repeat == '*' || group.repeat == '?' {
		ends[start] = true
	}
	if m.groups == nil {
		m.groups = map[groupStart]positions{}
	}
	m.groups[groupStart{group, start}] = ends
	return ends
}
