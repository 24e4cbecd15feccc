package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func show(r io.Reader) (text string, changed bool) {
	var out strings.Builder
	s := &screen{out: &out}
	_, _ = io.Copy(s, r)
	s.flush()
	return out.String(), s.changed
}

func TestScreen(t *testing.T) {
	var frames strings.Builder
	for i := range 9001 {
		fmt.Fprintf(&frames, "\r%5d/9000 %s", i, strings.Repeat("█", i/1000))
	}
	for raw, want := range map[string]string{
		"a\n" + frames.String() + "\nb":              "a\n 9000/9000 █████████\nb",
		"loading\rdone\n":                            "doneing\n",
		"ééé\rab\r\n":                                "abé\r\n",
		"loading\r\x1b[Kdone\nx\x1b[2K\x1b[1Gy":      "done\ny",
		"wait |\b/\b-\b\\\b \bok":                    "wait ok",
		"a 1%\nb 1%\n\x1b[2Aa 100%\nb 50%\nend":      "a 100%\nb 50%\nend",
		"kept\nold\nold\n\x1b[2F\x1b[Jnew":           "kept\nnew",
		"\x1b[1;31mred\x1b(B\x1b[m \x1b]0;title\ax":  "red x",
		"before\n\x1b[H\x1b[2Jafter\x1b]never\nnext": "before\nafter\nnext",
		"one\r\ntwo\r\n\xff\tthree\r":                "one\r\ntwo\r\n\xff\tthree\r",
	} {
		got, changed := show(iotest.OneByteReader(strings.NewReader(raw)))
		if got != want || changed != (raw != want) {
			t.Errorf("%.60q shows as %.200q (changed: %v), want %q", raw, got, changed, want)
		}
	}
}

func FuzzScreen(f *testing.F) {
	f.Add("a\rb\x1b[9A\x1b[2K\r\nc\b\b\x1b[3B\x1b[\xff\x1b]x\x1b\\")
	f.Fuzz(func(t *testing.T, raw string) {
		got, changed := show(strings.NewReader(raw))
		withoutReturns := strings.NewReplacer("\r", "").Replace
		if len(got) > len(raw) || !changed && len(withoutReturns(got)) != len(withoutReturns(raw)) {
			t.Errorf("%q shows as %q, changed: %v", raw, got, changed)
		}
	})
}
