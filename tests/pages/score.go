package main

import (
	"regexp"
	"slices"
	"strings"
)

// A score compares results with what the browser shows.
type score struct {
	pages                  int
	headings, lostHeadings int
	text, lostText         int // bytes of words
	size                   int // bytes of results, with their notes
}

func (s *score) add(other score) {
	s.pages += other.pages
	s.headings += other.headings
	s.lostHeadings += other.lostHeadings
	s.text += other.text
	s.lostText += other.lostText
	s.size += other.size
}

func (s score) lostPercent() float64 { return 100 * float64(s.lostText) / float64(max(s.text, 1)) }

var (
	// Link targets must not make up for lost words, and marks must not split one.
	markup      = regexp.MustCompile("\\]\\((https?|mailto):[^)\\s]*( \"[^\"]*\")?\\)|</?(su[bp]|ins)>|[*`\\\\\\[\\]]")
	entities    = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&")
	word        = regexp.MustCompile(`[\pL\pN]+`)
	headingLine = regexp.MustCompile(`(?m)^[ >:\-\d.]*#{1,6} .*`)
)

func words(s string) []string {
	// Style sheets change the case of text.
	return word.FindAllString(strings.ToLower(markup.ReplaceAllString(entities.Replace(s), "")), -1)
}

// compare counts a word as lost each time that the result has it less often than the view, so a word that is split,
// or joined to the next, is lost too. A heading is lost unless a Markdown heading of its own holds its words
// in order.
func compare(v view, result string) (s score, lost []string) {
	s = score{pages: 1, headings: len(v.Headings), size: len(result)}
	have := map[string]int{}
	for _, w := range words(result) {
		have[w]++
	}
	for _, w := range words(v.Text) {
		s.text += len(w)
		have[w]--
		if have[w] < 0 {
			s.lostText += len(w)
			lost = append(lost, w)
		}
	}

	var lines [][]string
	for _, line := range headingLine.FindAllString(result, -1) {
		lines = append(lines, words(line))
	}
	for _, heading := range v.Headings {
		want := strings.Join(words(heading), "")
		if want == "" {
			s.headings--
			continue
		}
		i := slices.IndexFunc(lines, func(line []string) bool { return strings.Join(line, "") == want })
		if i < 0 {
			i = slices.IndexFunc(lines, func(line []string) bool { return holds(strings.Join(line, ""), heading) })
		}
		if i < 0 {
			s.lostHeadings++
			lost = slices.Insert(lost, 0, "# "+heading)
		} else {
			lines = slices.Delete(lines, i, i+1)
		}
	}
	return s, lost
}

// holds allows other text between the words of a heading, such as a tooltip that a style sheet hides.
func holds(line, heading string) bool {
	for _, w := range words(heading) {
		_, rest, found := strings.Cut(line, w)
		if !found {
			return false
		}
		line = rest
	}
	return true
}
