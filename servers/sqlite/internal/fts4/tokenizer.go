package fts4

import (
	"errors"
	"fmt"
	"iter"
)

// A token is a word of a text.
type token struct {
	term       []byte // as it is indexed; overwritten by the next token
	start, end int    // in bytes
	number     int
}

type tokenizer func(text string) iter.Seq[token]

var defaultTokenizer = byteTokenizer(func(b byte) bool { return b != 0 && !isAlphanumeric(b) }, appendLower)

func newTokenizer(name string, args []string) (tokenizer, error) {
	switch name {
	case "simple":
		return newSimple(args)
	case "porter":
		return byteTokenizer(func(b byte) bool { return b != '_' && !isAlphanumeric(b) }, appendStem), nil
	case "unicode61":
		return newUnicode61(args)
	}
	return nil, fmt.Errorf("unknown tokenizer: %s", name)
}

// newSimple takes the second argument, if there is one, as the only separators. SQLite ignores the first.
func newSimple(args []string) (tokenizer, error) {
	if len(args) < 2 {
		return defaultTokenizer, nil
	}
	var separators [0x80]bool
	for _, b := range []byte(args[1]) {
		if b >= 0x80 {
			return nil, errors.New("the separators of the simple tokenizer must be ASCII")
		}
		separators[b] = true
	}
	return byteTokenizer(func(b byte) bool { return separators[b] }, appendLower), nil
}

// byteTokenizer splits at some ASCII characters, and has appendTerm make a term of each word.
func byteTokenizer(isSeparator func(byte) bool, appendTerm func([]byte, string) []byte) tokenizer {
	var separates [256]bool
	for b := range byte(0x80) {
		separates[b] = isSeparator(b)
	}
	return func(text string) iter.Seq[token] {
		return func(yield func(token) bool) {
			var t token
			for ; ; t.number++ {
				for t.start = t.end; t.start < len(text) && separates[text[t.start]]; {
					t.start++
				}
				for t.end = t.start; t.end < len(text) && !separates[text[t.end]]; {
					t.end++
				}
				if t.start == t.end {
					return
				}
				if t.term = appendTerm(t.term[:0], text[t.start:t.end]); !yield(t) {
					return
				}
			}
		}
	}
}
