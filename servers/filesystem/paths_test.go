//go:build linux

package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

// callsOn returns a call of every tool that takes a path, for a directory that
// holds the file x.
func callsOn(dir string) map[string]args {
	return map[string]args{
		"read_text_file": {"path": dir + "/x"}, "read_file": {"path": dir + "/x"}, "read_media_file": {"path": dir + "/x"},
		"get_file_info": {"path": dir + "/x"}, "list_directory": {"path": dir}, "list_directory_with_sizes": {"path": dir},
		"directory_tree": {"path": dir}, "search_files": {"path": dir, "pattern": "*"}, "search_content": {"path": dir, "pattern": "."},
		"write_file": {"path": dir + "/new", "content": "new"}, "edit_file": edits(dir+"/x", "secret", "changed"),
		"create_directory": {"path": dir + "/made"}, "move_file": {"source": dir + "/y", "destination": dir + "/z"},
		"delete_file": {"path": dir + "/w"},
	}
}

func TestEveryToolStaysInside(t *testing.T) {
	needProgram(t, "rg")
	for name, path := range map[string]string{
		"shared prefix": "PARENT/data-old", "dot dot": "../data-old", "dot dot inside": "PARENT/data/sub/../../data-old",
		"relative link": "relative", "absolute link": "absolute", "chain of links": "sub/chain",
	} {
		t.Run(name, func(t *testing.T) {
			dir := newWorkspace(t, files{
				"../data-old/x": "secret", "../data-old/y": "", "../data-old/w": "",
				"relative": "-> ../data-old", "sub/chain": "-> ../relative",
			})
			files{"absolute": "-> " + dir + "-old"}.create(t, dir)
			calls := callsOn(strings.Replace(path, "PARENT", filepath.Dir(dir), 1))
			f, granted := startIn(t, dir), startIn(t, dir, dir, dir+"-old")
			for tool, a := range calls {
				contains(t, f.Fail(tool, a), "access denied", "outside allowed directories")
			}
			contains(t, f.Fail("move_file", args{"source": "sub", "destination": calls["write_file"]["path"]}), "access denied")
			contains(t, f.OK("read_multiple_files", args{"paths": []any{calls["read_file"]["path"]}}), "Error - access denied")
			equal(t, granted.OK("list_directory", args{"path": dir + "-old"}), "[FILE] w\n[FILE] x\n[FILE] y")
			equal(t, f.onDisk("../data-old/x"), "secret")
			for tool, a := range calls {
				granted.OK(tool, a)
			}
		})
	}
}

func TestLinks(t *testing.T) {
	f := start(t, files{
		"../outside": strings.Repeat("secret", 1000), "out": "-> ../outside", "dangling": "-> ../created", "up": "-> ..",
		"real": "text", "in": "-> real", "pending": "-> later", "loop": "-> loop",
	})
	files{"absolute": "-> " + f.dir + "/real"}.create(t, f.dir)
	for _, link := range []string{"out", "dangling"} {
		contains(t, f.Fail("read_text_file", args{"path": link}), "symlink target outside")
		contains(t, f.Fail("write_file", args{"path": link, "content": "x"}), "symlink target outside")
		contains(t, f.Fail("create_directory", args{"path": link}), "symlink target outside")
	}
	contains(t, f.Fail("read_text_file", args{"path": "loop"}), "too many levels")
	contains(t, f.OK("list_directory_with_sizes", args{"path": "."}), "[FILE] out                                  10 B")
	equal(t, f.OK("search_files", args{"path": ".", "pattern": "**/outside"}), noMatches)

	f.OK("write_file", args{"path": "in", "content": "through"})
	f.OK("write_file", args{"path": "pending", "content": "made"})
	equal(t, f.OK("read_text_file", args{"path": "absolute"}), "through")
	equal(t, f.onDisk("later"), "made")

	f.OK("move_file", args{"source": "in", "destination": "moved"})
	f.OK("delete_file", args{"path": "moved"})
	f.OK("delete_file", args{"path": "up", "recursive": true})
	if f.has("../created") || !f.has("../outside") || !f.has("real") {
		t.Error("a link's target was touched")
	}
}

func TestLinkSwappedInAfterTheCheck(t *testing.T) {
	dir := newWorkspace(t, files{"sub/x": "mine", "../other/x": "secret"})
	s, err := newServer(nil, dir, io.Discard)
	must(t, err)
	p, err := s.resolve("sub/x")
	must(t, err)
	actions := map[string]func() error{
		"read":   func() error { _, err := openText(p, ""); return err },
		"save":   func() error { return update{place: p.parent().join("new")}.save() },
		"list":   func() error { _, err := openDirectory(p.parent()); return err },
		"rename": func() error { return renameNoReplace(p, place{p.root, "taken"}) },
	}
	must(t, os.Rename(dir+"/sub", dir+"/kept"))
	must(t, os.Symlink("../other", dir+"/sub"))
	for name, action := range actions {
		if action() == nil {
			t.Errorf("%s went through the link", name)
		}
	}
	equal(t, fixture{t: t, dir: dir}.onDisk("../other/x"), "secret")
	must(t, os.Remove(dir+"/sub"))
	must(t, os.Rename(dir+"/kept", dir+"/sub"))
	for _, name := range []string{"read", "save", "list", "rename"} {
		must(t, actions[name]())
	}
}

func TestBadPaths(t *testing.T) {
	f := start(t, files{"a": "text"})
	for path, want := range map[string]string{
		"a\x00.txt": "NUL", `C:\a`: "Windows", strings.Repeat("a/", 3000): "longer than",
		"missing": "no such file", "a/b": "not a directory", ".": "list_directory",
	} {
		contains(t, f.Fail("read_text_file", args{"path": path}), want)
	}
}

func TestWrappedPaths(t *testing.T) {
	f := start(t, files{"a b": "text", `"q"`: "quoted", "../outside": "secret"})
	for _, form := range []string{`"DIR/a b"`, "'DIR/a b'", " DIR/a b\n",
		"file://DIR/a%20b", "file://localhostDIR/a b"} {
		equal(t, f.OK("read_text_file", args{"path": strings.Replace(form, "DIR", f.dir, 1)}), "text")
	}
	equal(t, f.OK("read_text_file", args{"path": `"q"`}), "quoted")
	contains(t, f.Fail("read_text_file", args{"path": "file://" + f.dir + "/%2e%2e/outside"}), "access denied")
	contains(t, f.Fail("read_text_file", args{"path": "file://" + f.dir + "/a%00"}), "NUL")
}

func TestAllowedDirectories(t *testing.T) {
	dir := newWorkspace(t, files{"a": "text", "../link": "-> data"})
	link := filepath.Dir(dir) + "/link"
	f := startIn(t, dir, dir+"/missing", link, dir+"/a")
	equal(t, f.OK("list_allowed_directories", nil), "Allowed directories:\n"+link+"\n"+dir)
	for _, path := range []string{link + "/a", dir + "/a", "a"} {
		equal(t, f.OK("read_text_file", args{"path": path}), "text")
	}
	for _, arguments := range [][]string{{dir + "/missing"}, {"--unknown"}, {dir, "--max-result", "1"}} {
		if _, err := newServer(arguments, dir, io.Discard); err == nil {
			t.Errorf("%q was accepted", arguments)
		}
	}
}

func TestClientRootsChangeNothing(t *testing.T) {
	dir := newWorkspace(t, files{"../outside": "secret"})
	s, err := newServer(nil, dir, io.Discard)
	must(t, err)
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	go func() { _ = s.tools().Run(context.Background(), serverIn, serverOut) }()
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	client.AddRoots(&mcp.Root{URI: "file:///"}) //nolint:staticcheck // clients still send roots
	session, err := client.Connect(t.Context(), &mcp.IOTransport{Reader: clientIn, Writer: clientOut}, &mcp.ClientSessionOptions{ProtocolVersion: servetest.Legacy})
	must(t, err)
	defer session.Close()
	defer serverOut.Close()
	client.AddRoots(&mcp.Root{URI: "file://" + filepath.Dir(dir)}) //nolint:staticcheck // as above
	res, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "list_allowed_directories"})
	must(t, err)
	equal(t, servetest.Text(res), "Allowed directories:\n"+dir)
}

func TestHostPaths(t *testing.T) {
	t.Setenv("MCP_BOX_HOST_WORKSPACE", "/home/user/my prójet/\n/srv/real")
	f := start(t, files{"sub/a": "text", "link": "-> /srv/real/sub/a"})
	for _, path := range []string{"/home/user/my prójet/sub/a", "/srv/real/sub/a", "~/my prójet/sub/a", "link"} {
		equal(t, f.OK("read_text_file", args{"path": path}), "text")
	}
	for _, path := range []string{"/srv/real-old/sub/a", "/srv/real/../a", "~/a"} {
		contains(t, f.Fail("read_text_file", args{"path": path}), "access denied")
	}
	narrow := startIn(t, f.dir, f.dir+"/sub")
	equal(t, narrow.OK("read_text_file", args{"path": "/srv/real/sub/a"}), "text")
	contains(t, narrow.Fail("read_text_file", args{"path": "/srv/real/link"}), "access denied")

	// The host's location may itself start with the workspace's name.
	t.Setenv("MCP_BOX_HOST_WORKSPACE", f.dir+"/project")
	equal(t, startIn(t, f.dir).OK("read_text_file", args{"path": f.dir + "/project/sub/a"}), "text")
}

func TestEquivalentNames(t *testing.T) {
	f := start(t, files{
		"cafe\u0301/re\u0301sume\u0301": "decomposed", "Shot 9.41\u202fAM.png": "narrow", "two\nlines": "newline", "caf\xe9": "latin",
		"\u00e9": "composed", "e\u0301": "apart", "a\u202fb": "", "a\u00a0b": "",
	})
	for path, want := range map[string]string{
		"caf\u00e9/r\u00e9sum\u00e9": "decomposed", "Shot 9.41 AM.png": "narrow", `two\nlines`: "newline", `caf\xe9`: "latin",
		"\u00e9": "composed", "e\u0301": "apart",
	} {
		equal(t, f.OK("read_text_file", args{"path": path}), want)
	}
	contains(t, f.Fail("read_text_file", args{"path": "a b"}), "ambiguous")
	contains(t, f.OK("list_directory", args{"path": "."}), `[FILE] two\nlines`, `[FILE] caf\xe9`)
	contains(t, f.OK("search_files", args{"path": ".", "pattern": "**/r\u00e9s*"}), "re\u0301sume\u0301")
	f.OK("write_file", args{"path": "caf\u00e9/new", "content": "x"})
	equal(t, f.onDisk("cafe\u0301/new"), "x")
}

func FuzzResolve(f *testing.F) {
	dir := newWorkspace(f, files{"a/b": "", "a/up": "-> ..", "out": "-> ..", "abs": "-> /", "loop": "-> loop"})
	s, err := newServer(nil, dir, io.Discard)
	must(f, err)
	for _, seed := range []string{"a/up/a/b", "out/data/a", "abs/x", "../x", "loop/x", "~", `"file:///a%2f"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		p, err := s.resolve(path)
		if err != nil {
			return
		}
		if resolved, err := filepath.EvalSymlinks(p.String()); !filepath.IsLocal(p.rel) || err == nil && resolved != p.String() {
			t.Errorf("%q resolved to %q", path, p.rel)
		}
	})
}
