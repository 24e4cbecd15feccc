package script

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

func TestLanguages(t *testing.T) {
	for _, c := range [][3]string{
		{"a.MJS", "", javaScript}, {"a.ts", "#!/usr/bin/env bun\n", typeScript}, {"a", "\ufeff#!/usr/bin/env node\r\n", javaScript},
		{"a", "#!/usr/bin/env -S X=1 uv run --script\n", python}, {"a", "#! /opt/bin/python3.12 -u\n", python}, {"a", "#!/bin/sh", shell},
		{"a.py", "\x7fELF", native}, {"a", "#!/usr/bin/perl", other}, {"a", "\xcf\xfa\xed\xfe", "macOS"}, {"a.txt", "node", "usual ending"},
	} {
		f := &file{path: c[0], text: []byte(c[1])}
		if err := f.identify(0o755); f.language.name != c[2] && !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("%q is %q, %v", c, f.language.name, err)
		}
	}
}

func FuzzFile(f *testing.F) {
	f.Add("#!/usr/bin/env -S python3\n# /// script\n# a\n# ///\nfrom . import a\n")
	f.Add("-r a.txt # b\n-e ./c[d]\n")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		write(t, dir+"/requirements.txt", text)
		script := &file{path: dir + "/a", text: []byte(text)}
		if script.identify(0o755) != nil {
			script.language.name = python
		}
		script.environment(source.Request{Project: dir})
		var p admit.Program
		if script.start(&p, dir); len(p.Command) == 0 || p.Command[0] == "" {
			t.Errorf("no command: %q", p.Command)
		}
	})
}

func write(t *testing.T, path, text string) {
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestTheDigestFollowsIncludesAndNotTheWayOfSaving(t *testing.T) {
	dir := t.TempDir()
	now := func() string { return digest(dir, "", dir+"/requirements.txt") }
	write(t, dir+"/requirements.txt", "-r more/é a.txt # loops back\n-e ./lib[x]\n")
	write(t, dir+"/more/é a.txt", "a\n--requirement=../requirements.txt\n")
	first := now()
	write(t, dir+"/more/é a.txt", "\ufeffa\r\n--requirement=../requirements.txt\r\n")
	if now() != first {
		t.Error("a BOM and CRLF changed the digest")
	}
	for _, name := range []string{"lib/pyproject.toml", "more/é a.txt"} {
		before := now()
		if write(t, dir+"/"+name, "b"); now() == before {
			t.Errorf("%s is not in the digest", name)
		}
	}
}

func TestTheImagesOwnFoldersAreNoProject(t *testing.T) {
	h := &admit.Host{Homes: []string{"/home/me"}}
	for dir, want := range map[string]bool{
		"/": false, "/usr/local/bin": false, "/bin": false, "/opt": false, "/nix/store": false, "/home/me": false, "/home": false, "/tmp": false,
		"/opt/tool": true, "/app": true, "/home/me/bin": true, "/usr/lib/node_modules/a": true,
	} {
		if h.DecideProject(dir).Refused() == want {
			t.Errorf("%s may be a project: %v", dir, !want)
		}
	}
}

func TestRecordVersion1OpensAndANewerOneDoesNot(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	path := state.Path("projects", state.Hash("/p/s.js"))
	for text, want := range map[string]string{`{"version":1,"project":"/p"}`: "/p <nil>", `{"version":2}`: "upgrade"} {
		write(t, path, text)
		if r, err := (Script{"/p/s.js"}).recall(); !strings.Contains(fmt.Sprint(r.Project, " ", err), want) {
			t.Errorf("%s gives %v, %v", text, r, err)
		}
	}
}
