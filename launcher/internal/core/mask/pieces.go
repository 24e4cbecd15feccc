package mask

import (
	"iter"
	"math"
	"slices"
	"strings"
)

// How long a piece of a credential must be to be masked. Less would turn up by chance, or in ordinary text.
const (
	endPiece    = 8 // its start or its end, which is what a cut leaves
	randomPiece = 12
	wordyPiece  = 20 // one made of words, such as "sk-ant-api03-" or part of a passphrase

	gramLength = endPiece
)

// pieces finds parts of credentials in one pass. It knows every run of gramLength bytes in them, as a number.
type pieces struct {
	texts []string
	grams map[uint64]gram
	sieve []bool // spares most look-ups in grams
}

type gram struct {
	least int // the length of the shortest piece with this gram that is masked
	mark  string
}

func sieveIndex(key uint64) uint16 { return uint16(key * 0x9e3779b97f4a7c15 >> 48) }

// gramsOf yields each gram of text, with the offset after it.
func gramsOf(text string) iter.Seq2[int, uint64] {
	return func(yield func(end int, key uint64) bool) {
		var key uint64
		for i := range len(text) {
			key = key<<8 | uint64(text[i])
			if i+1 >= gramLength && !yield(i+1, key) {
				return
			}
		}
	}
}

func (p *pieces) add(text, mark string) {
	if len(text) <= gramLength {
		return
	} else if p.grams == nil {
		p.grams, p.sieve = map[uint64]gram{}, make([]bool, 1<<16)
	}
	p.texts = append(p.texts, text)
	random := withoutWords(text)
	for end, key := range gramsOf(text) {
		least, these := randomPiece, text[end-gramLength:end]
		switch {
		case distinctBytes(these) < 5: // as in the zeros of a key, and of any picture
			least = math.MaxInt
		case strings.Count(random[end-gramLength:end], " ") > gramLength/2:
			least = wordyPiece
		case (end == gramLength || end == len(text)) && !isWordy(these):
			least = endPiece
		}
		if known, ok := p.grams[key]; !ok || least < known.least {
			p.grams[key], p.sieve[sieveIndex(key)] = gram{least, mark}, true
		}
	}
}

func distinctBytes(s string) int { return len(slices.Compact(slices.Sorted(slices.Values([]byte(s))))) }

// runs yields each stretch of text that is all grams of credentials, and the length at which it is masked.
func (p *pieces) runs(text string) iter.Seq2[span, int] {
	return func(yield func(run span, least int) bool) {
		if p.grams == nil {
			return
		}
		run, least := span{}, 0
		for end, key := range gramsOf(text) {
			if !p.sieve[sieveIndex(key)] {
				continue
			}
			g, known := p.grams[key]
			switch {
			case !known:
			case end == run.end+1:
				run.end, least = end, min(least, g.least)
			case least > 0 && !yield(run, least):
				return
			default:
				run, least = span{end - gramLength, end, g.mark}, g.least
			}
		}
		if least > 0 {
			yield(run, least)
		}
	}
}

// openEnd returns where a piece starts that more text could lengthen, or else the length of text.
func (p *pieces) openEnd(text string) int {
	// Most text ends in a byte or two of some token, and its reader may be waiting for them.
	const shortest = 4
	for run := range p.runs(text) {
		if run.end == len(text) {
			return run.start
		}
	}
	for i := max(len(text)-gramLength+1, 0); i <= len(text)-shortest; i++ {
		if slices.ContainsFunc(p.texts, func(t string) bool { return strings.Contains(t, text[i:]) }) {
			return i
		}
	}
	return len(text)
}
