//go:build linux

package main

import (
	"fmt"
	"path"
	"strings"
)

// wildcards are the characters with which a glob stops being a plain path.
const wildcards = `*?[{(\`

var escapeWildcards = strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`, "(", `\(`, `\`, `\\`)

// globIn parses a glob for the paths below dir. It may be absolute, and start with any name of a directory.
func (a *allowed) globIn(dir place, text string) (glob, error) {
	pattern := strings.TrimLeft(text, "!")
	if !path.IsAbs(pattern) {
		return parseGlob(text)
	}
	negation := strings.TrimSuffix(text, pattern)
	start, _ := path.Split(pattern[:strings.IndexAny(pattern+"*", wildcards)])
	if p, err := a.resolve(start); err == nil {
		pattern = escapeWildcards.Replace(p.String()) + "/" + pattern[len(start):]
	}
	g, err := parseGlob(negation + pattern)
	g.base = strings.TrimSuffix(dir.String(), "/") + "/"
	return g, err
}

func (a *allowed) globsIn(dir place, texts []string) (globs, error) {
	var all globs
	for _, text := range texts {
		g, err := a.globIn(dir, text)
		if err != nil {
			return nil, err
		}
		all = append(all, g)
	}
	return all, nil
}

// A selection is the files that search_content's glob asks for.
type selection struct {
	only, except globs
	matched      bool // whether any file has been selected
}

func (s *selection) match(rel string) bool {
	selected := (s.only == nil || s.only.match(rel)) && !s.except.match(rel)
	s.matched = s.matched || selected
	return selected
}

// selectFiles reads a list of globs with commas between them, in which a directory stands for all that it holds.
func (a *allowed) selectFiles(dir place, list string) (*selection, error) {
	// The limits of one glob hold for the whole list.
	if _, err := parseGlob(list); err != nil {
		return nil, err
	}
	s := &selection{}
	for _, text := range splitList(list) {
		into := &s.only
		if strings.HasPrefix(text, "!") && !strings.HasPrefix(text, "!(") {
			into, text = &s.except, text[1:]
		}
		name, isDir := strings.CutSuffix(text, "/")
		patterns := []string{text}
		if isDir || !strings.ContainsAny(path.Base(name), "*?!") {
			patterns = append(patterns, name+"/**")
		}
		parsed, err := a.globsIn(dir, patterns)
		if err != nil {
			return nil, err
		}
		for _, g := range parsed {
			if !strings.Contains(name, "/") {
				g = g.atAnyDepth()
			}
			*into = append(*into, g)
		}
	}
	return s, nil
}

// splitList splits at the commas that are neither escaped nor within brackets of any kind, and drops blanks.
func splitList(list string) (items []string) {
	depth, from := 0, 0
	add := func(item string) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	for i := 0; i < len(list); i++ {
		switch list[i] {
		case '\\':
			i++
		case '{', '[', '(':
			depth++
		case '}', ']', ')':
			depth--
		case ',':
			if depth == 0 {
				add(list[from:i])
				from = i + 1
			}
		}
	}
	add(list[from:])
	return items
}

// bracketAdvice is for a glob that may mean a name such as Next.js's [id].
func bracketAdvice(pattern string) string {
	if !strings.Contains(strings.ReplaceAll(pattern, `\[`, ""), "[") {
		return ""
	}
	escaped := strings.NewReplacer(`\[`, `\[`, `\]`, `\]`, "[", `\[`, "]", `\]`).Replace(pattern)
	return fmt.Sprintf(" [...] is one character of a set; for a name with brackets, write `%s`.", brief(escaped))
}

// noMatchNote says how to write a pattern of search_files that is itself the likely reason for finding nothing.
func noMatchNote(pattern string, dir place) string {
	var advice string
	switch items, name := splitList(pattern), strings.TrimSuffix(pattern, "/"); {
	case name == "" || name[0] == '!':
	case len(items) > 1:
		advice = "A comma does not separate patterns; write `**/{" + brief(strings.Join(items, ",")) + "}`."
	case bracketAdvice(pattern) != "":
		advice = strings.TrimSpace(bracketAdvice(pattern))
	case name != pattern:
		advice = "A pattern that ends in / matches nothing. Leave that out for the directory, or add ** for its files."
	case path.IsAbs(name):
		advice = "A pattern that starts with / is an absolute path, and only " + brief(dir.String()) + " was searched."
	case !strings.ContainsAny(name, wildcards+"/"):
		advice = "The pattern must match a whole name at the top level. For part of a name at any depth, write `**/*" +
			brief(name) + "*`."
	case !strings.HasPrefix(name, "**/") && name != "*" && name != "**":
		advice = "The pattern is matched from the top level only. For any depth, write `**/" +
			brief(strings.TrimPrefix(name, "./")) + "`."
	}
	if advice == "" {
		return ""
	}
	return remark("%s", advice)
}
