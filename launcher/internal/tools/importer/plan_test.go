package importer

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

const clientFile = `{
  // mine
  "mcpServers": {
    "My Notes": {"command": "npx", "args": ["-y", "notes", "~/notes"], "env": {"TOKEN": "hunter2"}, "timeout": 5},
    "filesystem": {"command": "docker", "args": ["run", "-i", "files"]},
    "python": {"command": "java", "args": ["x"], "env": {"TOKEN": "swordfish"}}
  }
}`

// fetchAllBut stands in for the engine.
func fetchAllBut(broken string) trial {
	return func(s spec.Server) (int, error) {
		if s.Written == broken {
			return 0, errors.New("no such package")
		}
		return 1, nil
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func newPlan(t *testing.T, path, specPath string) *Plan {
	t.Helper()
	c, err := clients.Lookup("cursor")
	must(t, err)
	p, err := NewPlan(Source{Client: c, Path: path, Spec: specPath, Project: c.ProjectOf(path, os.Getenv("HOME"))})
	must(t, err)
	return p
}

func apply(t *testing.T, path, specPath string) *Plan {
	t.Helper()
	p := newPlan(t, path, specPath)
	_, err := p.apply(t.Context(), fetchAllBut(""))
	must(t, err)
	return p
}

// snapshot returns the content of every file below dir.
func snapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(path)
			files[path] = string(data)
		}
		return err
	}))
	return files
}

func specNames(t *testing.T, path string) []string {
	t.Helper()
	f, err := spec.Load(host.Describe(""), path)
	must(t, err)
	must(t, f.Approved())
	return f.Names()
}

func TestImport(t *testing.T) {
	home := newHome(t)
	path := write(t, home+"/mcp.json", clientFile)
	before := snapshot(t, home)
	p := newPlan(t, path, spec.DefaultPath())
	var shown bytes.Buffer
	Print(&shown, []Report{p.Report(Result{})})
	if !reflect.DeepEqual(snapshot(t, home), before) {
		t.Error("planning changed a file")
	}

	result, err := p.apply(t.Context(), fetchAllBut(""))
	must(t, err)
	Print(&shown, []Report{p.Report(result)})
	must(t, ui.JSON(&shown, p.Report(result)))
	for _, want := range []string{
		home + "/notes (read and write)", "the network, your other files", "works, 1 tool", "python is not converted",
		"filesystem is a bundled server", "add --write", "still holds the old credentials", `"written": true`,
	} {
		if !strings.Contains(shown.String(), want) {
			t.Errorf("the reports lack %q:\n%s", want, &shown)
		}
	}
	if strings.Contains(shown.String(), "hunter2") || strings.Contains(shown.String(), "swordfish") {
		t.Errorf("the reports show a credential:\n%s", &shown)
	}

	after, secret := snapshot(t, home), home+"/.config/mcp-box/secrets/My_Notes/TOKEN"
	for file, text := range after {
		if strings.Contains(text, "hunter2") != (file == secret || file == result.Backup) {
			t.Errorf("the credential is in, or missing from, %s", file)
		}
	}
	if info, err := os.Stat(secret); err != nil || info.Mode() != 0o600 {
		t.Errorf("the secret's file: %v, %v", info, err)
	}
	const want = `{
  // mine
  "mcpServers": {
    "My Notes": {"command": "SELF", "args": ["run", "My_Notes", "--file", "SPEC"], "timeout": 5, "type": "stdio"},
    "filesystem": {"command": "SELF", "args": ["run", "filesystem-cursor", "--file", "SPEC"], "type": "stdio"},
    "python": {"command": "java", "args": ["x"], "env": {"TOKEN": "swordfish"}}
  }
}`
	self, err := os.Executable()
	must(t, err)
	if after[path] != strings.NewReplacer("SELF", self, "SPEC", spec.DefaultPath()).Replace(want) {
		t.Errorf("the client's file is\n%s", after[path])
	}
	if again := apply(t, path, spec.DefaultPath()); len(again.Sandboxed) != 2 || !reflect.DeepEqual(snapshot(t, home), after) {
		t.Error("a second import changed a file")
	}
}

func TestNameClashes(t *testing.T) {
	home := newHome(t)
	apply(t, write(t, home+"/a.json", clientFile), spec.DefaultPath())
	apply(t, write(t, home+"/same.json", clientFile), spec.DefaultPath())
	apply(t, write(t, home+"/token.json", strings.Replace(clientFile, "hunter2", "other", 1)), spec.DefaultPath())
	p := apply(t, write(t, home+"/package.json", strings.Replace(clientFile, `"notes"`, `"other"`, 1)), spec.DefaultPath())
	want := []string{"My_Notes", "filesystem-cursor", "My_Notes-cursor", "My_Notes-cursor-2"}
	if got := specNames(t, ""); !slices.Equal(got, want) {
		t.Errorf("the spec has %v, want %v", got, want)
	}
	if notes := p.Servers[0].Notes; len(notes) == 0 || !strings.Contains(notes[0], "already has a different server called My_Notes") {
		t.Errorf("the clash is not reported: %v", notes)
	}
	if got := snapshot(t, home)[home+"/.config/mcp-box/secrets/My_Notes/TOKEN"]; got != "hunter2" {
		t.Error("the first secret was replaced")
	}
}

func TestAServerThatCannotBeFetchedKeepsItsEntry(t *testing.T) {
	home := newHome(t)
	path := write(t, home+"/mcp.json", clientFile)
	result, err := newPlan(t, path, spec.DefaultPath()).apply(t.Context(), fetchAllBut("npm:notes"))
	must(t, err)
	if got := specNames(t, ""); result.Failed != 1 || !slices.Equal(got, []string{"filesystem-cursor"}) {
		t.Errorf("got %+v and the servers %v", result, got)
	}
	if !strings.Contains(snapshot(t, home)[path], strings.Split(clientFile, "\n")[3]) || exists(home+"/.config/mcp-box/secrets/My_Notes") {
		t.Error("the entry was touched")
	}
}

func TestImportApprovesOnlyWhatTheUserHasSeen(t *testing.T) {
	home := newHome(t)
	path := write(t, home+"/mcp.json", clientFile)
	specPath := write(t, home+"/project/mcp-box.yaml", "version: 1\nservers: {shell: {profile: trusted}}\n")
	before := snapshot(t, home)
	if _, err := newPlan(t, path, specPath).apply(t.Context(), fetchAllBut("")); err == nil || !strings.Contains(err.Error(), "mcp-box allow") {
		t.Errorf("an unapproved spec gave %v", err)
	}
	if !reflect.DeepEqual(snapshot(t, home), before) {
		t.Error("a refused import changed a file")
	}
	f, err := spec.Load(host.Describe(""), specPath)
	must(t, err)
	must(t, f.Approve())
	apply(t, path, specPath)
	if got := specNames(t, specPath); len(got) != 3 {
		t.Errorf("the spec has %v", got)
	}
}

func TestNothingIsWrittenIfAFileCannotBe(t *testing.T) {
	for _, inStore := range []string{"mcp.json", ".config/mcp-box/mcp-box.yaml"} {
		home := newHome(t)
		t.Setenv("NIX_STORE_DIR", home+"/store")
		write(t, home+"/mcp.json", clientFile)
		write(t, spec.DefaultPath(), "version: 1\n")
		must(t, os.Mkdir(home+"/store", 0o755))
		must(t, os.Rename(filepath.Join(home, inStore), home+"/store/file"))
		must(t, os.Symlink(home+"/store/file", filepath.Join(home, inStore)))
		before := snapshot(t, home)
		_, err := newPlan(t, home+"/mcp.json", spec.DefaultPath()).apply(t.Context(), fetchAllBut(""))
		if err == nil || !strings.Contains(err.Error(), "Nix store") || !reflect.DeepEqual(snapshot(t, home), before) {
			t.Errorf("%s: got %v, want a refusal and no change", inStore, err)
		}
	}
}

func TestMergeKeepsTheSpecsText(t *testing.T) {
	const added = "  a:\n    server: \"npm:a\"\n    lazy: true\n"
	const flowing = `"a": {"server": "npm:a", "lazy": true}`
	for before, want := range map[string]string{
		"version: 1":                       "version: 1\nservers:\n" + added,
		"version: 1\nservers: {} # c\n":    "version: 1\nservers: # c\n" + added,
		"version: 1\nservers:\n  # c\n":    "version: 1\nservers:\n" + added + "  # c\n",
		"version: 1\nservers: {shell: }\n": "version: 1\nservers: {" + flowing + ", shell: }\n",
		`{"version": 1, "servers": {}}`:    `{"version": 1, "servers": {` + flowing + `}}`,
		`{"version": 1}`:                   `{"version": 1, "servers": {` + flowing + `}}`,
		"# top\n---\nservers:\n    shell: # why\n        args: [x]\n\n# format\nversion: 1\n": "# top\n---\nservers:\n    shell: # why\n        args: [x]\n    a:\n        server: \"npm:a\"\n        lazy: true\n\n# format\nversion: 1\n",
		"\ufeffversion: 1\r\nservers:\r\n  shell:\r\n":                                        "\ufeffversion: 1\r\nservers:\r\n  shell:\r\n" + strings.ReplaceAll(added, "\n", "\r\n"),
	} {
		home := newHome(t)
		write(t, spec.DefaultPath(), before)
		apply(t, write(t, home+"/mcp.json", `{"mcpServers": {"a": {"command": "npx", "args": ["a"]}}}`), spec.DefaultPath())
		if got := snapshot(t, home)[spec.DefaultPath()]; got != want {
			t.Errorf("%q became\n%q, want\n%q", before, got, want)
		}
	}
}
