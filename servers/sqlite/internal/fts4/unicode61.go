package fts4

import (
	"fmt"
	"iter"
	"math/bits"
	"strings"
	"unicode/utf8"
)

type unicode61 struct {
	removeDiacritics int
	reversed         map[rune]bool // the characters that tokenchars and separators move to the other class
}

func newUnicode61(args []string) (tokenizer, error) {
	u := unicode61{removeDiacritics: 1, reversed: map[rune]bool{}}
	for _, arg := range args {
		switch name, value, hasValue := strings.Cut(arg, "="); {
		case name == "remove_diacritics" && (value == "0" || value == "1" || value == "2"):
			u.removeDiacritics = int(value[0] - '0')
		case hasValue && (name == "tokenchars" || name == "separators"):
			for value != "" {
				r, size := decodeLoosely(value)
				if isWordCharacter(r) != (name == "tokenchars") && !isDiacritic(r) {
					u.reversed[r] = true
				}
				value = value[size:]
			}
		default:
			return nil, fmt.Errorf("unicode61 has no option %q", arg)
		}
	}
	return u.tokens, nil
}

func (u unicode61) tokens(text string) iter.Seq[token] {
	return func(yield func(token) bool) {
		var t token
		inside := false
		for i, size := 0, 0; i < len(text); i += size {
			var r rune
			r, size = decodeLoosely(text[i:])
			switch {
			case isWordCharacter(r) != u.reversed[r] || inside && isDiacritic(r):
				if !inside {
					t.term, t.start, inside = t.term[:0], i, true
				}
				t.term, t.end = u.appendFolded(t.term, r), i+size
			case inside:
				if !yield(t) {
					return
				}
				t.number, inside = t.number+1, false
			}
		}
		if inside {
			yield(t)
		}
	}
}

func (u unicode61) appendFolded(term []byte, r rune) []byte {
	r = foldCase(r)
	if u.removeDiacritics > 0 && r >= utf8.RuneSelf {
		if isDiacritic(r) {
			return term
		}
		r = baseLetter(r, u.removeDiacritics)
	}
	switch {
	case r < utf8.RuneSelf: // which includes those that overflowed
		return append(term, byte(r))
	case r > utf8.MaxRune:
		return append(term, 0xF0|byte(r>>18)&7, 0x80|byte(r>>12)&0x3F, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F)
	}
	return utf8.AppendRune(term, r)
}

// decodeLoosely reads a character as SQLite does, so that text which is not UTF-8 gives the same terms. A first byte
// takes all the continuation bytes after it, however many it announces, and a stray one stands for itself.
func decodeLoosely(text string) (r rune, size int) {
	first := text[0]
	if first < 0xC0 {
		return rune(first), 1
	}
	r = rune(first & (0xFF >> bits.LeadingZeros8(^first)))
	for size = 1; size < len(text) && !utf8.RuneStart(text[size]); size++ {
		r = r<<6 | rune(text[size]&0x3F)
	}
	if uint32(r) < utf8.RuneSelf || 0xD800 <= r && r <= 0xDFFF || r == 0xFFFE || r == 0xFFFF {
		r = utf8.RuneError
	}
	return r, size
}
