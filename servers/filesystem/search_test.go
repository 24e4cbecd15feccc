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

func TestHugeDirectories(t *testing.T) {
	f := start(t, files{"a": "1", "B": "22", "c": "", "d/x": ""})
	t.Run("too many entries", func(t *testing.T) {
		set(t, &maxEntries, 3)
		for _, tool := range []string{"list_directory", "list_directory_with_sizes", "directory_tree", "search_files"} {
			contains(t, f.OK(tool, callsOn(".")[tool]), "more than 3 entries")
		}
	})
	t.Run("no time to walk", func(t *testing.T) {
		set(t, &searchTime, 0)
		needProgram(t, "rg")
		for _, tool := range []string{"directory_tree", "search_files"} {
			contains(t, f.OK(tool, callsOn(".")[tool]), "Stopped after")
		}
		contains(t, f.OK("search_content", args{"pattern": ".", "includeIgnored": true}), "Stopped after")
	})
	t.Run("no time to measure", func(t *testing.T) {
		set(t, &measureTime, 0)
		contains(t, f.OK("list_directory_with_sizes", args{"path": "."}), " ?\n", "Total: 3 files", "sizes of 3 files")
	})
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
