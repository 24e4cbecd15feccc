package fts4

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

const (
	maxFragments      = 4
	maxFragmentTokens = 64
	newPhraseScore    = 1000 // against 1 for another hit of a phrase that is shown already
)

// A fragment is a run of tokens in one column.
type fragment struct {
	column, start, length int
	marked                uint64    // a bit for each token that is part of a hit, from the lowest
	phrases               phraseSet // those with a hit in it
	score                 int
}

// A phraseSet has a bit for each phrase. As in SQLite, the 65th shares that of the first.
type phraseSet uint64

// A phraseHit is a place where a phrase ends.
type phraseHit struct {
	end    position
	phrase phraseSet
	length int
}

type snippetStyle struct{ open, close, ellipsis string }

func snippet(ctx sqlite3.Context, r row, args []sqlite3.Value) error {
	style, column, tokens := snippetStyle{"<b>", "</b>", "<b>...</b>"}, anyColumn, 15
	for i, field := range []*string{&style.open, &style.close, &style.ellipsis}[:min(len(args), 3)] {
		*field = beforeNUL(args[i].Text())
	}
	if len(args) > 3 {
		column = int(int32(args[3].Int64()))
	}
	if len(args) > 4 {
		tokens = max(-maxFragmentTokens, min(int(int32(args[4].Int64())), maxFragmentTokens))
	}
	if r.search == nil || tokens == 0 {
		ctx.ResultText("")
		return nil
	}
	texts, err := r.texts()
	if err != nil {
		return err
	}
	var out strings.Builder
	isNull := true
	fragments := r.chooseFragments(column, tokens)
	for i, f := range fragments {
		if text := texts[f.column]; text != nil {
			isNull = false
			f.write(&out, r.table.tokenizer, *text, style, i == 0, i == len(fragments)-1)
		}
	}
	if !isNull {
		ctx.ResultText(beforeNUL(out.String()))
	}
	return nil
}

// chooseFragments returns as few as will show every phrase that the row has. They share a positive number of tokens,
// and each has all of a negative one.
func (r row) chooseFragments(onlyColumn, tokens int) []fragment {
	byColumn := make([][]phraseHit, len(r.table.columns))
	var present phraseSet
	for i, ends := range r.hits() {
		for _, end := range ends {
			if column := end.column(); onlyColumn < 0 || column == onlyColumn {
				hit := phraseHit{end, 1 << (i % 64), len(r.search.phrases[i].terms)}
				byColumn[column], present = append(byColumn[column], hit), present|hit.phrase
			}
		}
	}
	for _, hits := range byColumn {
		slices.SortStableFunc(hits, func(a, b phraseHit) int { return cmp.Compare(a.end, b.end) })
	}
	for count := 1; ; count++ {
		length := -tokens
		if tokens > 0 {
			length = (tokens + count - 1) / count
		}
		var shown phraseSet
		fragments := make([]fragment, count)
		for i := range fragments {
			best := fragment{length: length, score: -1}
			for column, hits := range byColumn {
				if onlyColumn < 0 || column == onlyColumn {
					best = bestFragment(best, column, hits, shown)
				}
			}
			fragments[i], shown = best, shown|best.phrases
		}
		if shown == present || count == maxFragments {
			return fragments
		}
	}
}

// bestFragment tries the start of a column and each run that ends with a hit, and returns the first to beat the rest.
func bestFragment(best fragment, column int, hits []phraseHit, shown phraseSet) fragment {
	for start := 0; ; {
		for len(hits) > 0 && hits[0].end.token() < start {
			hits = hits[1:]
		}
		f := fragment{column: column, start: start, length: best.length}
		inside := 0
		for ; inside < len(hits) && hits[inside].end.token() < start+f.length; inside++ {
			f.add(hits[inside], shown)
		}
		if f.score > best.score {
			best = f
		}
		if inside == len(hits) {
			return best
		}
		start = hits[inside].end.token() - f.length + 1
	}
}

func (f *fragment) add(hit phraseHit, shown phraseSet) {
	if (shown|f.phrases)&hit.phrase == 0 {
		f.score += newPhraseScore
	} else {
		f.score++
	}
	f.phrases |= hit.phrase
	end := hit.end.token() - f.start
	for n := max(0, end-hit.length+1); n <= end; n++ {
		f.marked |= 1 << n
	}
}

// centre moves the fragment forward, as far as the text allows, until its hits are in the middle. It is given the
// tokens from its start on, and returns those from its new start.
func (f *fragment) centre(tokens []token) []token {
	if f.marked == 0 {
		return tokens
	}
	before, after := bits.TrailingZeros64(f.marked), f.length-bits.Len64(f.marked)
	shift := max(0, min((before-after)/2, len(tokens)-f.length))
	f.start += shift
	f.marked >>= shift
	return tokens[shift:]
}

func (f fragment) write(out *strings.Builder, tokenize tokenizer, text string, style snippetStyle, first, last bool) {
	var tokens []token
	for token := range tokenize(text) {
		if token.number > f.start+2*f.length { // further than centre can reach
			break
		}
		if token.number >= f.start {
			tokens = append(tokens, token)
		}
	}
	tokens = f.centre(tokens)
	written := 0
	if len(tokens) > 0 && (f.start > 0 || !first) {
		out.WriteString(style.ellipsis)
		written = tokens[0].start
	}
	for i, token := range tokens {
		if i == f.length {
			if last {
				out.WriteString(style.ellipsis)
			}
			return
		}
		out.WriteString(text[written:token.start])
		if word := text[token.start:token.end]; f.marked&(1<<i) != 0 {
			out.WriteString(style.open + word + style.close)
		} else {
			out.WriteString(word)
		}
		written = token.end
	}
	out.WriteString(text[written:])
}
