package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantFile(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	info, err := os.Stat(path)
	must(t, err)
	if string(data) != content || info.Mode().Perm() != mode {
		t.Errorf("%s holds %q with mode %o, want %q with %o", path, data, info.Mode().Perm(), content, mode)
	}
}

func TestNewFileGetsPermAndPrivateParents(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b c", "é.json")
	must(t, Write(path, []byte("new"), 0o600))
	wantFile(t, path, "new", 0o600)
	info, err := os.Stat(filepath.Dir(path))
	must(t, err)
	if info.Mode().Perm() != 0o700 {
		t.Errorf("parent has mode %o, want 700", info.Mode().Perm())
	}
}

func TestExistingFileKeepsItsMode(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "f")
	must(t, Write(path, []byte("a longer old text"), 0o640))
	must(t, Write(path, []byte("new"), 0o666))
	wantFile(t, path, "new", 0o640)
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("folder holds %v, want only the file", left)
	}
}

func TestWritesThroughLinks(t *testing.T) {
	dir := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(dir, "dotfiles", "app"), 0o755))
	must(t, os.Symlink("dotfiles/app", filepath.Join(dir, "app")))
	must(t, os.Symlink("../real", filepath.Join(dir, "app", "link")))
	for _, content := range []string{"through a dangling link", "through a live link"} {
		must(t, Write(filepath.Join(dir, "app", "link"), []byte(content), 0o600))
		wantFile(t, filepath.Join(dir, "dotfiles", "real"), content, 0o600)
	}
	_, err := os.Readlink(filepath.Join(dir, "app", "link"))
	must(t, err)
}

func TestRefusals(t *testing.T) {
	dir := t.TempDir()
	loop := filepath.Join(dir, "loop")
	must(t, os.Symlink("loop", loop))
	for path, want := range map[string]string{dir: "not a regular file", loop: "too many levels"} {
		if err := Write(path, nil, 0o600); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Write(%s) = %v, want %q", path, err, want)
		}
	}
}

func TestCreateReplacesNothingAndClearsWhatAKilledWriterLeft(t *testing.T) {
	dir := t.TempDir()
	for name, age := range map[string]time.Duration{".mcp-box-launcher-1.tmp": time.Hour, ".mcp-box-launcher-2.tmp": 0} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, time.Time{}, time.Now().Add(-age))); err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(dir, "backup")
	first, second := Create(path, []byte("first"), 0o600), Create(path, []byte("second"), 0o600)
	data, _ := os.ReadFile(path)
	left, _ := fs.Glob(os.DirFS(dir), "*")
	if first != nil || !errors.Is(second, fs.ErrExist) || string(data) != "first" ||
		!slices.Equal(left, []string{".mcp-box-launcher-2.tmp", "backup"}) {
		t.Errorf("%v, then %v; the file holds %q, beside %q", first, second, data, left)
	}
}
