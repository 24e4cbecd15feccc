//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
)

func manyFiles(dirs, each int) files {
	f := files{}
	for i := range dirs * each {
		f[fmt.Sprintf("dir%03d/file%04d.txt", i/each, i%each)] = "needle\n"
	}
	return f
}

func TestCutListingsContinueWithoutLoss(t *testing.T) {
	needProgram(t, "rg")
	whole := start(t, manyFiles(2, 100))
	cut := startIn(t, whole.dir, "--max-result=1000")
	for tool, a := range map[string]args{
		"list_directory": {"path": "dir000"}, "search_files": {"path": ".", "pattern": "**"}, "search_content": {"pattern": "needle"},
	} {
		want, pages := whole.OK(tool, a), cut.pages(tool, a)
		if equal(t, strings.Join(pages, "\n"), want); len(pages) < 2 {
			t.Errorf("%s was not cut", tool)
		}
	}
	contains(t, cut.OK("list_directory_with_sizes", args{"path": "dir000", "offset": 20}), "file0020", "offset: 40", "Total: 100 files")
	contains(t, cut.OK("list_directory", args{"path": ".", "offset": 5}), "the last is 1")
}

type treeEntry struct {
	Name      string
	Children  []treeEntry
	Truncated bool
}

func TestLargeTreesLoseDepthFirst(t *testing.T) {
	content := manyFiles(2, 100)
	content[`a/b/"c"`] = ""
	f := start(t, content, "--max-result=1000")
	read := func(path string) (all []treeEntry) {
		for _, text := range f.pages("directory_tree", args{"path": path}) {
			var entries []treeEntry
			must(t, json.Unmarshal([]byte(text), &entries))
			all = append(all, entries...)
		}
		return all
	}
	equal(t, fmt.Sprint(read(".")), "[{a [] true} {dir000 [] true} {dir001 [] true}]")
	equal(t, fmt.Sprint(read("a")), `[{b [{"c" [] false}] false}]`)
	if got := read("dir000"); len(got) != 100 || got[99].Name != "file0099.txt" {
		t.Errorf("the pages hold %v", got)
	}
	contains(t, f.OK("directory_tree", args{"path": "."}), "call directory_tree on them")
}

func TestVeryDeepDirectoriesAreReported(t *testing.T) {
	f := start(t, files{strings.Repeat("d/", maxDepth+1) + "x": ""})
	contains(t, f.OK("search_files", args{"path": ".", "pattern": "**/x"}), noMatches, "levels deep")
	contains(t, f.OK("search_files", args{"path": "d/d", "pattern": "**/x"}), "/d/x")
	contains(t, f.OK("directory_tree", args{"path": "."}), "truncated")
}

func TestBadGlobs(t *testing.T) {
	f := start(t, nil)
	for pattern, want := range map[string]string{"[a": "unmatched", "*.@(a|b)": "{a,b}", strings.Repeat("{,}", 30): "too many"} {
		contains(t, f.Fail("search_files", args{"path": ".", "pattern": pattern}), want)
	}
}

func TestSearchContent(t *testing.T) {
	needProgram(t, "rg")
	f := start(t, files{
		".gitignore": "*.log\nbuild/\n", "a.log": "needle", "build/b.go": "needle", ".git/config": "needle",
		"../outside": "needle", "link": "-> ../outside", "binary": "needle\x00", "empty/": "",
		".hidden": "Needle\r\n", "src/a.go": "1\nneedle\n3\n4\n5\n6\nneedle\n", "wide.txt": utf16le("\ufeffneedle é\r\n"),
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
		{args{"pattern": "needle", "glob": "src/**/*.go", "contextLines": 1}, "src/a.go-1-1\nsrc/a.go:2:needle\nsrc/a.go-3-3\n--\nsrc/a.go-6-6\nsrc/a.go:7:needle"},
		{args{"pattern": "ne+dle", "path": "a.log"}, "a.log:1:needle"},
		{args{"pattern": "--files", "path": "-flag"}, "-flag:1:--files"},
		{args{"pattern": "café", "encoding": "latin1"}, "latin.txt:1:café"},
		{args{"pattern": "caf"}, `latin.txt:1:caf\xe9`},
		{args{"pattern": "early", "glob": "b"}, "late/b:1:early"},
		{args{"pattern": "a", "path": "empty"}, noMatches},
	} {
		equal(t, strings.ReplaceAll(f.OK("search_content", c.args), f.dir+"/", ""), c.want)
	}
	if got := f.OK("search_content", args{"pattern": "start"}); len(got) > 1000 || !strings.Contains(got, "long:1:startx") {
		t.Errorf("a long line came back as %.1100q", got)
	}
	contains(t, f.Fail("search_content", args{"pattern": "("}), "unclosed group")
	contains(t, f.Fail("search_content", args{"pattern": ""}), "empty")
}

// BenchmarkWalk lifts the size limit, so that every file is in the answer.
func BenchmarkWalk(b *testing.B) {
	for _, dirs := range []int{50, 500} {
		s, err := newServer(nil, newWorkspace(b, manyFiles(dirs, 100)), io.Discard)
		must(b, err)
		s.limit = math.MaxInt
		b.Run(fmt.Sprint("search_files/", dirs*100), func(b *testing.B) {
			for b.Loop() {
				_, err := s.searchFiles(b.Context(), searchArgs{Pattern: "**/*.txt"})
				must(b, err)
			}
		})
		b.Run(fmt.Sprint("directory_tree/", dirs*100), func(b *testing.B) {
			for b.Loop() {
				_, err := s.tree(b.Context(), treeArgs{})
				must(b, err)
			}
		})
	}
}
