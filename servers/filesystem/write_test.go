//go:build linux

package main

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

func TestReplace(t *testing.T) {
	for _, c := range []struct{ name, text, old, new, want string }{
		{"dollars", "a b", "b", "$& $1 $$ ${x}", "a $& $1 $$ ${x}"},
		{"LF quoted from CRLF", "a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"},
		{"CRLF quoted from LF", "a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"},
		{"mixed endings", "a\r\nb\nc\r\nd\n", "a\nb\nc\nd\n", "a\nb\nC\nd\n", "a\r\nb\nC\r\nd\n"},
		{"line removed", "a\r\nb\r\nc", "b\n", "", "a\r\nc"},
		{"spaces for tabs", "\tif a {\n\t\tb\n\t}\n", "if a {\n    b\n}", "if a {\n    b\n    c\n}", "\tif a {\n\t\tb\n\t\tc\n\t}\n"},
		{"deeper block", "    a\n    b\n", "  a\n  b", "  if x:\n    a\n  b", "    if x:\n      a\n    b\n"},
		{"flattened quote", "  a\n    b\n", "a\nb", "a\nc", "  a\n    c\n"},
		{"only the quote is flat", "  a\n  b\n", "a\nb", "  a\n  c", "  a\n  c\n"},
		{"decomposed accents", "a\ncafe\u0301\u00a0!\n", "caf\u00e9 !", "tea", "a\ntea\n"},
		{"loose whole lines", "a  \nb\nc\n", "a\nb\n", "", "c\n"},
		{"loose at a bare end", "x\n a", "a\n", "b\n", "x\n b"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := replace(c.text, c.old, c.new)
			must(t, err)
			equal(t, got, c.want)
		})
	}
}

func FuzzReplace(f *testing.F) {
	f.Add("a\r\nb\nc", "a\nb", "x\n")
	f.Add("  a\n\tb\n", "a\nb\n", " c")
	f.Fuzz(func(t *testing.T, text, old, replacement string) {
		got, err := replace(text, old, replacement)
		if err != nil {
			return
		}
		if _, err := unifiedDiff("a", text, got); err != nil {
			t.Error(err)
		}
		if strings.Contains(text, old) && !strings.Contains(text+replacement, "\r") {
			equal(t, got, strings.Replace(text, old, replacement, 1))
		}
		if old == replacement && strings.Contains(text, old) && !strings.Contains(old, "\r") {
			equal(t, got, text)
		}
	})
}

func TestFailedEditsWriteNothing(t *testing.T) {
	const content = "first\n  same\n  same\naaa\n"
	f := start(t, files{"a": content})
	for old, want := range map[string]string{
		"": "empty", "same": "lines 2 and 3", "\tsame": "lines 2 and 3", "aa": "more than once", "absent": "could not find", "\t\t": "could not find",
	} {
		contains(t, f.Fail("edit_file", edits("a", "first", "1", old, "x")), want, "edit 2 of 2")
	}
	contains(t, f.OK("edit_file", with(edits("a", "first", "1"), "dryRun", true)), "-first\n+1\n", "nothing was written")
	equal(t, f.onDisk("a"), content)
}

func TestWritesKeepAttributes(t *testing.T) {
	f := start(t, files{"script": "a", "linked": "a long text"})
	must(t, os.Chmod(f.dir+"/script", 0o755))
	must(t, os.Link(f.dir+"/linked", f.dir+"/twin"))
	hasXattrs := syscall.Setxattr(f.dir+"/script", "user.note", []byte("kept"), 0) == nil
	f.OK("write_file", args{"path": "script", "content": "b"})
	f.OK("edit_file", edits("script", "b", "c"))
	if info, err := os.Stat(f.dir + "/script"); err != nil || info.Mode() != 0o755 {
		t.Errorf("the mode was not kept: %v, %v", info, err)
	}
	if n, err := syscall.Getxattr(f.dir+"/script", "user.note", nil); hasXattrs && n != len("kept") {
		t.Errorf("the attribute was not kept: %v", err)
	}
	for _, content := range []string{"short", "rather longer than before"} {
		f.OK("write_file", args{"path": "linked", "content": content})
		equal(t, f.onDisk("twin"), content)
	}
	equal(t, f.OK("list_directory", args{"path": "."}), "[FILE] linked\n[FILE] script\n[FILE] twin")
}

func TestWritesAreAtomic(t *testing.T) {
	f := start(t, files{"a": "old"})
	reader, err := os.Open(f.dir + "/a")
	must(t, err)
	defer reader.Close()
	f.OK("write_file", args{"path": "a", "content": "new"})
	seen := make([]byte, 3)
	_, err = reader.Read(seen)
	must(t, err)
	equal(t, string(seen)+" "+f.onDisk("a"), "old new")
}

func TestConcurrentEditsAllLand(t *testing.T) {
	var before, after string
	for i := range 20 {
		before, after = before+fmt.Sprintf("<%d>\n", i), after+fmt.Sprintf("[%d]\n", i)
	}
	f := start(t, files{"a": before})
	var group sync.WaitGroup
	for i := range 20 {
		group.Go(func() { f.Call("edit_file", edits("a", fmt.Sprintf("<%d>", i), fmt.Sprintf("[%d]", i))) })
	}
	group.Wait()
	equal(t, f.onDisk("a"), after)
}

func TestMoveCreateAndDelete(t *testing.T) {
	f := start(t, files{"a": "a", "b": "b", "empty/": "", "full/x": ""})
	for destination, want := range map[string]string{"b": "already exists", "empty": "already exists", "no/a": "create_directory", ".": "allowed directory"} {
		contains(t, f.Fail("move_file", args{"source": "a", "destination": destination}), want)
	}
	equal(t, f.onDisk("a")+f.onDisk("b"), "ab")
	contains(t, f.Fail("move_file", args{"source": "full", "destination": "full/inner"}), "into itself")
	contains(t, f.Fail("write_file", args{"path": "x/y/z/a", "content": ""}), "create_directory")
	f.OK("create_directory", args{"path": "x/y/z"})
	f.OK("move_file", args{"source": "a", "destination": "x/y/z/a"})
	equal(t, f.onDisk("x/y/z/a"), "a")

	contains(t, f.Fail("delete_file", args{"path": "x"}), "recursive: true")
	contains(t, f.Fail("delete_file", args{"path": "", "recursive": true}), "allowed directory")
	contains(t, f.Fail("delete_file", args{"path": "missing"}), "no such file")
	for _, a := range []args{{"path": "x", "recursive": true}, {"path": "b"}, {"path": "empty"}} {
		f.OK("delete_file", a)
	}
	equal(t, f.OK("list_directory", args{"path": "."}), "[DIR] full")
}

var writers = []string{"create_directory", "delete_file", "edit_file", "move_file", "write_file"}

// offeredWriters returns the tools that do not claim to be read-only.
func (f fixture) offeredWriters() string {
	list, err := f.ListTools(f.t.Context(), nil)
	must(f.t, err)
	var names []string
	for _, tool := range list.Tools {
		if !tool.Annotations.ReadOnlyHint {
			names = append(names, tool.Name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestWorkspaceModes(t *testing.T) {
	t.Setenv("MCP_BOX_WORKSPACE", "ro")
	f := start(t, files{"x": "secret", "../other/": ""})
	equal(t, f.offeredWriters(), "")
	mixed := startIn(t, f.dir, f.dir, f.dir+"/../other")
	for _, tool := range writers {
		contains(t, mixed.Fail(tool, callsOn(f.dir)[tool]), "for reading only")
	}
	mixed.OK("write_file", args{"path": "../other/a", "content": ""})

	t.Setenv("MCP_BOX_WORKSPACE", "none")
	f = start(t, nil)
	equal(t, f.offeredWriters(), strings.Join(writers, " "))
	contains(t, f.InitializeResult().Instructions, "will not last")
	contains(t, f.OK("list_allowed_directories", nil), "will not last")
}

func TestMounts(t *testing.T) {
	if !ownMounts(t) {
		return
	}
	f := start(t, files{".git/x": "secret", ".git/y": "", ".git/w": "", ".envrc": "old", "single": "", "../host": "one", "small/": "", "ro/a": "text"})
	bind(t, f.dir+"/ro", f.dir+"/ro", true)
	readOnly := startIn(t, f.dir+"/ro")
	equal(t, readOnly.offeredWriters(), "")
	equal(t, readOnly.OK("read_text_file", args{"path": "a"}), "text")

	t.Run("protected", func(t *testing.T) {
		bind(t, f.dir+"/.git", f.dir+"/.git", true)
		bind(t, f.dir+"/.envrc", f.dir+"/.envrc", true)
		for _, tool := range writers {
			contains(t, f.Fail(tool, callsOn(".git")[tool]), "--allow-git-write")
		}
		contains(t, f.Fail("delete_file", args{"path": ".git", "recursive": true}), "--allow-git-write")
		contains(t, f.Fail("move_file", args{"source": ".git", "destination": "git"}), "--allow-git-write")
		contains(t, f.Fail("write_file", args{"path": ".envrc", "content": "new"}), "protects", "ask the user")
		contains(t, f.Fail("delete_file", args{"path": ".envrc"}), "protects")
	})
	for _, tool := range writers {
		f.OK(tool, callsOn(".git")[tool])
	}

	bind(t, f.dir+"/../host", f.dir+"/single", false)
	f.OK("edit_file", edits("single", "one", "one two"))
	equal(t, f.onDisk("../host"), "one two")
	contains(t, f.Fail("delete_file", args{"path": "single"}), "mount point")

	must(t, syscall.Mount("tmpfs", f.dir+"/small", "tmpfs", 0, "size=64k"))
	t.Cleanup(func() { must(t, syscall.Unmount(f.dir+"/small", syscall.MNT_DETACH)) })
	files{"small/a": "old", "small/b": "old"}.create(t, f.dir)
	must(t, os.Link(f.dir+"/small/b", f.dir+"/small/c"))
	for _, path := range []string{"small/a", "small/b"} {
		contains(t, f.Fail("write_file", args{"path": path, "content": strings.Repeat("x", 1<<17)}), "no space left")
		equal(t, f.onDisk(path), "old")
	}
	if left, _ := fs.Glob(os.DirFS(f.dir), "*/.mcp-box-*"); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestEveryRevision(t *testing.T) {
	servetest.EachRevision(t, func(t *testing.T, revision string) {
		s, err := newServer(nil, newWorkspace(t, files{"a": "text"}), os.Stderr)
		must(t, err)
		equal(t, servetest.Connect(t, s.tools(), revision).OK("read_text_file", args{"path": "a"}), "text")
	})
}

func TestAFileIsNotGivenADirectorysPath(t *testing.T) {
	f := start(t, files{"a": "1", "dir/b": "2"})
	for _, path := range []string{"new/", "new/.", "a/"} {
		contains(t, f.Fail("write_file", args{"path": path, "content": "x"}), "names a directory")
		contains(t, f.Fail("move_file", args{"source": "dir/b", "destination": path}), "names a directory")
	}
	f.OK("move_file", args{"source": "dir", "destination": "new/"})
	equal(t, f.onDisk("a")+f.onDisk("new/b"), "12")
}
