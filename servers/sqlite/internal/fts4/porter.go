package fts4

import (
	"bytes"
	"slices"
	"strings"
)

// appendStem adds the term for a word to an empty buffer. It follows M. F. Porter, "An algorithm for suffix
// stripping" (1980), with its author's later rules for -bli and -logi.
func appendStem(buffer []byte, text string) []byte {
	w := word(appendLower(buffer, text))
	if len(w) < 3 || len(w) > 20 || slices.ContainsFunc(w, func(b byte) bool { return b < 'a' || b > 'z' }) {
		return abbreviate(w)
	}
	w = w.replace(plurals, 0).withoutTense()
	if stem, ok := w.without("y"); ok && stem.hasVowel() {
		w = append(stem, 'i')
	}
	w = w.replace(doubleSuffixes, 1).replace(derivations, 1)
	if stem, ok := w.without("ion"); !ok {
		w = w.replace(lastSuffixes, 2)
	} else if stem.measure() > 1 && stem.endsInOneOf("st") {
		w = stem
	}
	if stem, ok := w.without("e"); ok && (stem.measure() > 1 || stem.measure() == 1 && !stem.endsShort()) {
		w = stem
	}
	if _, ok := w.without("ll"); ok && w.measure() > 1 {
		w = w[:len(w)-1]
	}
	return w
}

// abbreviate keeps both ends of what is not an English word, and less of them if it has a digit.
func abbreviate(term []byte) []byte {
	keep := 10
	if slices.ContainsFunc(term, isDigit) {
		keep = 3
	}
	if len(term) <= 2*keep {
		return term
	}
	return append(term[:keep], term[len(term)-keep:]...)
}

type rule struct{ suffix, replacement string }

// rules reads a list of suffix=replacement, or of suffixes to drop. A suffix must come before any that it ends with.
func rules(list string) (parsed []rule) {
	for item := range strings.FieldsSeq(list) {
		suffix, replacement, _ := strings.Cut(item, "=")
		parsed = append(parsed, rule{suffix, replacement})
	}
	return parsed
}

var (
	plurals        = rules("sses=ss ies=i ss=ss s")
	doubleSuffixes = rules(`ational=ate tional=tion enci=ence anci=ance izer=ize logi=log bli=ble alli=al entli=ent
		eli=e ousli=ous ization=ize ation=ate ator=ate alism=al iveness=ive fulness=ful ousness=ous aliti=al iviti=ive
		biliti=ble`)
	derivations  = rules("icate=ic ative alize=al iciti=ic ical=ic ful ness")
	lastSuffixes = rules("al ance ence er ic able ible ant ement ment ent ou ism ate iti ous ive ize")
)

// A word is in lower-case ASCII.
type word []byte

func (w word) without(suffix string) (word, bool) {
	if n := len(w) - len(suffix); n >= 0 && w[len(w)-1] == suffix[len(suffix)-1] && string(w[n:]) == suffix {
		return w[:n], true
	}
	return w, false
}

// replace applies the first rule whose suffix the word has, if what is left has at least the given measure.
func (w word) replace(rules []rule, measure int) word {
	for _, r := range rules {
		if stem, ok := w.without(r.suffix); ok {
			if stem.measure() < measure {
				break
			}
			return append(stem, r.replacement...)
		}
	}
	return w
}

// withoutTense takes off -ed or -ing, and mends the stem.
func (w word) withoutTense() word {
	if _, ok := w.without("eed"); ok {
		return w.replace([]rule{{"eed", "ee"}}, 1)
	}
	stem, ok := w.without("ed")
	if !ok {
		stem, ok = w.without("ing")
	}
	switch last := len(stem) - 1; {
	case !ok || !stem.hasVowel():
		return w
	case bytes.HasSuffix(stem, []byte("at")), bytes.HasSuffix(stem, []byte("bl")), bytes.HasSuffix(stem, []byte("iz")):
		return append(stem, 'e')
	case last > 0 && stem[last] == stem[last-1] && !stem.isVowel(last) && !stem.endsInOneOf("lsz"):
		return stem[:last]
	case stem.measure() == 1 && stem.endsShort():
		return append(stem, 'e')
	}
	return stem
}

func (w word) isVowel(i int) bool {
	if w[i] == 'y' {
		return i > 0 && !w.isVowel(i-1)
	}
	return strings.IndexByte("aeiou", w[i]) >= 0
}

func (w word) hasVowel() bool {
	for i := range w {
		if w.isVowel(i) {
			return true
		}
	}
	return false
}

// measure counts the consonants that follow a vowel.
func (w word) measure() (m int) {
	for i := 1; i < len(w); i++ {
		if w.isVowel(i-1) && !w.isVowel(i) {
			m++
		}
	}
	return m
}

// endsShort reports whether the word ends as "hop" does, and not as "hoop" or "bow".
func (w word) endsShort() bool {
	n := len(w)
	return n >= 3 && !w.isVowel(n-3) && w.isVowel(n-2) && !w.isVowel(n-1) && !w.endsInOneOf("wxy")
}

func (w word) endsInOneOf(letters string) bool {
	return len(w) > 0 && strings.IndexByte(letters, w[len(w)-1]) >= 0
}
