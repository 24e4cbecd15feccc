//go:build linux

package main

import (
	"strings"
	"testing"
)

var nextApp = files{"src/app/[id]/page.tsx": "x\n", "src/a.ts": "x\n", "b.md": "x\n"}

func TestAGlobThatFindsNothingSaysHowToWriteIt(t *testing.T) {
	f := start(t, nextApp)
	for pattern, better := range map[string]string{
		"*.tsx": "**/*.tsx", "page": "**/*page*", "app/*/*": "**/app/*/*", "*.ts, *.tsx": "**/{*.ts,*.tsx}",
		"src/app/[id]/*.tsx": `src/app/\[id\]/*.tsx`,
	} {
		contains(t, f.OK("search_files", args{"path": ".", "pattern": pattern}), noMatches+"\n", "`"+better+"`")
		contains(t, f.OK("search_files", args{"path": ".", "pattern": better}), "page.tsx")
	}
	equal(t, f.OK("search_files", args{"path": ".", "pattern": "**/*.go"}), noMatches)
}

func TestAbsoluteGlobs(t *testing.T) {
	f := start(t, nextApp)
	for _, path := range []string{".", "src"} {
		for _, pattern := range []string{"/src/*.ts", "/**/*.ts", "/src/a.ts"} {
			equal(t, f.OK("search_files", args{"path": path, "pattern": f.dir + pattern}), f.dir+"/src/a.ts")
		}
	}
	exclude := []string{f.dir + "/src"}
	equal(t, f.OK("search_files", args{"path": ".", "pattern": "**", "excludePatterns": exclude}), f.dir+"/b.md")
	contains(t, f.OK("search_files", args{"path": ".", "pattern": "/src/*.ts"}), noMatches, "absolute")
}

func TestContentGlobsTakeListsAndDirectories(t *testing.T) {
	needProgram(t, "rg")
	f := start(t, nextApp)
	const a, b, page = "src/a.ts:1:x", "b.md:1:x", "src/app/[id]/page.tsx:1:x"
	for glob, want := range map[string]string{
		"*.ts,*.tsx": a + "\n" + page, "*.{md,ts}": b + "\n" + a, "src": a + "\n" + page, "src/": a + "\n" + page,
		"src/app": page, "!src": b, "src, !*.tsx": a, f.dir + "/src/*.ts": a,
	} {
		got := f.OK("search_content", args{"pattern": "x", "glob": glob})
		equal(t, glob+" "+strings.ReplaceAll(got, f.dir+"/", ""), glob+" "+want)
	}
	contains(t, f.OK("search_content", args{"pattern": "x", "glob": "src/app/[id]/*"}), "selected no file", `\[id\]`)
	equal(t, f.OK("search_content", args{"pattern": "y", "glob": "*.ts"}), noMatches)
}

func TestRipgrepsFlagsAreNotAdvised(t *testing.T) {
	needProgram(t, "rg")
	f := start(t, nextApp)
	for pattern, want := range map[string]string{`a\nb`: "contextLines", "a\nb": "contextLines", "a(?=b)": "look-"} {
		got := f.Fail("search_content", args{"pattern": pattern})
		contains(t, got, want)
		if strings.Contains(got, "--") {
			t.Errorf("%q: %s", pattern, got)
		}
	}
}
