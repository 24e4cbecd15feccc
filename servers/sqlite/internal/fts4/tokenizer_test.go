package fts4

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/ncruces/go-sqlite3"
)

var (
	wordList       = flag.String("words", "", "a file of words for TestPorter to try as well")
	everyCharacter = flag.Bool("every-character", false, "make TestUnicode61 try the planes that are all alike too")
)

// sameTokens compares the tokens of a text with those of the sqlite3 program.
func sameTokens(t *testing.T, arguments, text string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "text")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	want := theirs(t, ":memory:", []string{
		"CREATE VIRTUAL TABLE k USING fts3tokenize(" + arguments + ")",
		"SELECT start, end, hex(token) FROM k WHERE input = CAST(readfile(" + sqlite3.Quote(path) + ") AS TEXT)",
	})[1]
	spec := words(arguments)
	tokenize, err := newTokenizer(spec[0], spec[1:])
	must(t, err)
	for token := range tokenize(text) {
		var line string
		line, want, _ = strings.Cut(want, "\n")
		if got := fmt.Sprintf("%d|%d|%X", token.start, token.end, token.term); got != line {
			t.Fatalf("%s: %+q gives %s, want %s", arguments, text[token.start:token.end], got, line)
		}
	}
	if want != "" {
		t.Errorf("%s: missing %.50s", arguments, want)
	}
}

func TestUnicode61(t *testing.T) {
	var text strings.Builder
	for r := range unicode.MaxRune + 1 {
		if *everyCharacter || r < 0x20000 || 0xE0000 <= r && r < 0xE0200 || r%0x10000 > 0xFFFC {
			fmt.Fprintf(&text, "%ca%c ", r, r)
		}
	}
	for level := range 3 {
		sameTokens(t, fmt.Sprintf(`unicode61, "remove_diacritics=%d"`, level), text.String())
	}
}

func TestTokenizersOnAnyBytes(t *testing.T) {
	g := generator{Rand: rand.New(rand.NewPCG(1, 0))}
	var text []byte
	for range 30000 {
		text = append(text, byte(g.IntN(256)))
		text = append(text, g.pick("", "", " ", "é", "\u0301", "\x80", "\xbf\xa0\x81", "X", ".")...)
	}
	for _, arguments := range []string{
		"simple", `simple, "", "a.X"`, "porter", "unicode61",
		"unicode61, 'tokenchars=. \u0301', 'separators=Xé.', 'remove_diacritics=0'",
	} {
		sameTokens(t, arguments, string(text))
	}
}

func TestPorter(t *testing.T) {
	g := generator{Rand: rand.New(rand.NewPCG(1, 0))}
	parts := strings.Fields("a e i o u y y b l ll s t w x z tt at bl iz ed eed ing ion 1 _ E")
	for _, list := range [][]rule{plurals, doubleSuffixes, derivations, lastSuffixes} {
		for _, r := range list {
			parts = append(parts, r.suffix)
		}
	}
	var text []byte
	for range 60000 {
		for range 1 + g.IntN(5) {
			text = append(text, g.pick(g.pick(parts...), g.pick(parts[:23]...))...)
		}
		text = append(text, ' ')
	}
	if *wordList != "" {
		list, err := os.ReadFile(*wordList)
		must(t, err)
		text = append(text, list...)
	}
	sameTokens(t, "porter", string(text))
}
