//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"unicode/utf8"
)

// grep returns what search_content found, with relative paths, and its notes.
func (f fixture) grep(a args) (found, notes string) {
	f.t.Helper()
	found, notes, _ = strings.Cut(strings.ReplaceAll(f.OK("search_content", a), f.dir+"/", ""), "\n\n[")
	return found, notes
}

func TestSearchContent(t *testing.T) {
	needProgram(t, "rg")
	f := start(t, files{
		".gitignore": "*.log\nbuild/\n", "a.log": "needle", "build/b.go": "needle", ".git/config": "needle",
		"../outside": "needle", "link": "-> ../outside", "binary": "needle\x00", "empty/": "",
		".hidden": "Needle\r\n", "src/a.go": "1\nneedle\n3\n4\n5\n6\nneedle\n",
		"wide.txt":  utf16le("\ufeffneedle é\r\n"),
		"latin.txt": "caf\xe9\n", "-flag": "--files\n", "long": "start" + strings.Repeat("x", 1<<20),
		"late/a": "early\n" + strings.Repeat("x\n", 100000) + "\x00", "late/b": "early\n",
	})
	for _, c := range []struct {
		args args
		want string
	}{
		{args{"pattern": "needle"}, "src/a.go:2:needle\nsrc/a.go:7:needle\nwide.txt:1:needle é"},
		{args{"pattern": "^needle$", "ignoreCase": true, "glob": "!*.go"}, ".hidden:1:Needle"},
		{args{"pattern": "needle", "glob": "*.log"}, noMatches},
		{args{"pattern": "needle", "glob": "*.log", "includeIgnored": true}, "a.log:1:needle"},
		{args{"pattern": "needle", "glob": "src/**/*.go", "contextLines": 1},
			"src/a.go-1-1\nsrc/a.go:2:needle\nsrc/a.go-3-3\n--\nsrc/a.go-6-6\nsrc/a.go:7:needle"},
		{args{"pattern": "ne+dle", "path": "a.log"}, "a.log:1:needle"},
		{args{"pattern": "--files", "path": "-flag"}, "-flag:1:--files"},
		{args{"pattern": "café", "encoding": "latin1"}, "latin.txt:1:café"},
		{args{"pattern": "caf"}, `latin.txt:1:caf\xe9`},
		{args{"pattern": "early", "glob": "b"}, "late/b:1:early"},
		{args{"pattern": "a", "path": "empty"}, noMatches},
	} {
		found, _ := f.grep(c.args)
		equal(t, found, c.want)
	}
	if got, _ := f.grep(args{"pattern": "start"}); len(got) > 1000 || !strings.Contains(got, "long:1:startx") {
		t.Errorf("a long line came back as %.1100q", got)
	}
	contains(t, f.Fail("search_content", args{"pattern": "("}), "unclosed group")
	contains(t, f.Fail("search_content", args{"pattern": ""}), "empty")
}

func TestSearchSaysWhatItLeftOut(t *testing.T) {
	needProgram(t, "rg")
	f := start(t, files{
		".gitignore": "*.log\nbuild/\n", "a.log": "needle", "a/b.log": "needle", "a/kept": "", "a.txt": "", "a-b/c": "",
		"build/deep/b.go": "needle", "build/c": "", ".git/config": "needle", "link": "-> a.log", "empty/": "",
		"binary": "needle\x00\x00\x00", "latin": "n\xe9edle", "plain/a": "needle é", "plain/b": "needle \xe9",
	})
	found, notes := f.grep(args{"pattern": "^n.edle$"})
	equal(t, found, noMatches)
	contains(t, notes, "the like: a/b.log, a.log, build/. Pass includeIgnored", "binary: binary.", "links: link.",
		"git's own: .git.", "can match: latin, plain/b.")
	// Each note's advice works.
	for want, a := range map[string]args{
		"build/deep/b.go:1:": {"includeIgnored": true}, "binary:1:": {"path": "binary", "encoding": "utf-8"},
		"a.log:1:": {"path": "link"}, ".git/config:1:": {"path": ".git"},
		"latin:1:néedle": {"encoding": "windows-1252"},
	} {
		found, _ := f.grep(with(a, "pattern", "n.edle"))
		contains(t, found, want)
	}
	found, notes = f.grep(args{"pattern": "é", "path": "plain", "encoding": "latin1"})
	equal(t, found+notes, "plain/a:1:needle é\nplain/b:1:needle é")

	s, err := newServer(nil, f.dir, io.Discard)
	must(t, err)
	must(t, os.Chmod(f.dir+"/plain/a", 0))
	search := contentSearch{grepArgs: grepArgs{IncludeIgnored: true}, feed: newFeed(nopCloser{io.Discard})}
	search.wanted = &selection{}
	equal(t, withoutPrivileges(func() error {
		_, err := search.pourDirectory(t.Context(), place{s.roots[0], "plain"})
		return err
	}), "<nil>")
	contains(t, search.omitted.String(), "could not be read (hidden by mcp-box, or not permitted): a.")
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

func TestSearchNumbersLinesAsReadingDoes(t *testing.T) {
	needProgram(t, "rg")
	for name, form := range savedForms {
		t.Run(name, func(t *testing.T) {
			f := start(t, files{"a": form.save("one\n" + strings.Repeat("filler\n", 200_000) + "café\nlast")})
			found, notes := f.grep(args{"pattern": "^café$", "contextLines": 1, "encoding": form.encoding})
			equal(t, found+notes, "a-200001-filler\na:200002:café\na-200003-last")
			line := args{"path": "a", "startLine": 200_002, "head": 1, "encoding": form.encoding}
			equal(t, f.OK("read_text_file", line), "café")
		})
	}
}

func TestContextStaysInItsFile(t *testing.T) {
	needProgram(t, "rg")
	f := start(t, files{"a": "1\n2", "b": "x\n", "c": "", "d": "1\n2\n3\n4\nx", "e": "x\n\n"})
	found, _ := f.grep(args{"pattern": "x", "contextLines": 2})
	equal(t, found, "b:1:x\n--\nd-3-3\nd-4-4\nd:5:x\n--\ne:1:x\ne-2-")
	found, _ = f.grep(args{"pattern": "^$"})
	equal(t, found, "e:2:")
}

func TestVeryLongLinesAreSearched(t *testing.T) {
	needProgram(t, "rg")
	for _, before := range []int{1000, pieceSize/2 - pieceOverlap/2, pieceSize/2 - 2, 3 * pieceSize} {
		line := strings.Repeat("é", before) + " needle " + strings.Repeat("x", 2*pieceSize) + " needle end"
		f := start(t, files{"a": "one\n" + line + "\nneedle\n", "b": "needle"})
		found, notes := f.grep(args{"pattern": "needle"})
		equal(t, found, fmt.Sprintf("a:2:[...] (column %d)  needle %s [...]\na:3:needle\nb:1:needle",
			before+1, strings.Repeat("x", excerptLength-len(" needle "))))
		contains(t, notes, "startColumn", "in pieces")
		rest := f.OK("read_text_file", args{"path": "a", "startLine": 2, "startColumn": before + 1})
		equal(t, rest[:9], " needle x")
		// The ends of a piece are not the ends of the line.
		found, _ = f.grep(args{"pattern": "^x|x$|é$"})
		equal(t, found, noMatches)
		found, _ = f.grep(args{"pattern": "end$"})
		contains(t, found, "a:2:", "needle end")
	}
}

func TestExcerptsEndBetweenWords(t *testing.T) {
	token := strings.Repeat("T", 40)
	for pad := 400; pad < 520; pad++ {
		line := strings.Repeat("-", pad) + " " + token + " " + strings.Repeat("-", pad-400) +
			" match " + strings.Repeat("- ", 300)
		for _, match := range []int{0, strings.Index(line, "match")} {
			shown := excerpt(origin{}, line, match).text
			if n := strings.Count(shown, "T"); n != 0 && n != len(token) {
				t.Errorf("%d characters of the token are in %q", n, shown)
			}
		}
	}
}

func FuzzGrepLine(f *testing.F) {
	f.Add("12:3:text\n", 0)
	f.Add("1-", 1)
	f.Add("7-\xffa:b\r\n", 5)
	f.Fuzz(func(t *testing.T, line string, skipped int) {
		_, column, text, ok := parseGrepLine(line)
		if !ok {
			return
		}
		shown := excerpt(origin{skipped: max(0, skipped)}, text, column-1)
		if !strings.Contains(line, text) || utf8.RuneCountInString(shown.text) > excerptLength+50 {
			t.Errorf("%q gave %q", line, shown.text)
		}
	})
}
