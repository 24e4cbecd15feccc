package fts4

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// What unicode61 knows of characters is fixed at Unicode 6.1, since indexes depend on it. It is worked out here from
// Go's later tables, and a test compares every character with SQLite, in case an update of those changes one.

var assigned = rangetable.Assigned("6.1.0")

// isWordCharacter reports whether r is a letter, a number, for private use, or unknown.
func isWordCharacter(r rune) bool {
	switch {
	case uint32(r) < utf8.RuneSelf:
		return isAlphanumeric(byte(r))
	case !unicode.Is(assigned, r), r == 0x1885, r == 0x1886: // two Mongolian letters that are now marks
		return true
	case 0x19B0 <= r && r <= 0x19C0, r == 0x19C8, r == 0x19C9, r == 0x1CF2, r == 0x1CF3: // marks that are now letters
		return false
	}
	return unicode.In(r, unicode.L, unicode.N, unicode.Co)
}

// isDiacritic reports whether r is a combining mark that some Latin letter is composed with.
func isDiacritic(r rune) bool {
	switch r {
	case 0x300, 0x301, 0x302, 0x303, 0x304, 0x306, 0x307, 0x308, 0x309, 0x30A, 0x30B, 0x30C, 0x30F, 0x311, 0x31B,
		0x323, 0x324, 0x325, 0x326, 0x327, 0x328, 0x32D, 0x32E, 0x330, 0x331:
		return true
	}
	return false
}

// foldCase does simple case folding.
func foldCase(r rune) rune {
	if r < utf8.RuneSelf {
		if 'A' <= r && r <= 'Z' {
			r += 'a' - 'A'
		}
		return r
	}
	if r == 'İ' || r == 'ı' { // they have no folding that suits every language
		return r
	}
	upper := unicode.ToUpper(r)
	if folded := unicode.ToLower(upper); folded != r && unicode.Is(assigned, r) && unicode.Is(assigned, folded) {
		return folded
	}
	return r
}

// baseLetter returns the ASCII letter that r is composed of with at most so many diacritics, or else r.
func baseLetter(r rune, diacritics int) rune {
	const lastComposedLatin = 0x1EFF
	if r > lastComposedLatin || r == 'ǡ' { // which SQLite leaves alone
		return r
	}
	var buffer [utf8.UTFMax]byte
	parts := norm.NFD.Properties(utf8.AppendRune(buffer[:0], r)).Decomposition()
	if len(parts) < 2 || !isAlphanumeric(parts[0]) || utf8.RuneCount(parts)-1 > diacritics {
		return r
	}
	return foldCase(rune(parts[0]))
}
