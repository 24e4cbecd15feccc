//go:build linux

package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

type args = servetest.Args

var contains = servetest.Contains

// files maps paths to contents. A path that ends in "/" is a directory, and
// contents that start with "-> " make a link.
type files map[string]string

func (f files) create(t testing.TB, dir string) {
	t.Helper()
	for name, content := range f {
		must(t, os.MkdirAll(filepath.Dir(dir+"/"+name), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			must(t, os.Symlink(target, dir+"/"+name))
		} else if !strings.HasSuffix(name, "/") {
			must(t, os.WriteFile(dir+"/"+name, []byte(content), 0o644))
		}
	}
}

// A fixture is a client of a server whose workspace, dir, is named "data".
type fixture struct {
	*servetest.Client
	t   testing.TB
	dir string
}

func newWorkspace(t testing.TB, f files) string {
	t.Helper()
	parent, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	must(t, os.Mkdir(parent+"/data", 0o755))
	f.create(t, parent+"/data")
	return parent + "/data"
}

func start(t testing.TB, f files, arguments ...string) fixture {
	t.Helper()
	return startIn(t, newWorkspace(t, f), arguments...)
}

func startIn(t testing.TB, dir string, arguments ...string) fixture {
	t.Helper()
	s, err := newServer(arguments, dir, io.Discard)
	must(t, err)
	return fixture{servetest.Connect(t, s.tools(), servetest.Legacy), t, dir}
}

func (f fixture) onDisk(name string) string {
	f.t.Helper()
	data, err := os.ReadFile(filepath.Join(f.dir, name))
	must(f.t, err)
	return string(data)
}

func (f fixture) has(name string) bool {
	_, err := os.Lstat(filepath.Join(f.dir, name))
	return err == nil
}

// edits returns edit_file's arguments for pairs of old and new text.
func edits(path string, pairs ...string) args {
	list := []args{}
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, args{"oldText": pairs[i], "newText": pairs[i+1]})
	}
	return args{"path": path, "edits": list}
}

func with(a args, key string, value any) args {
	a[key] = value
	return a
}

var (
	must, equal     = servetest.Must, servetest.Equal
	needProgram     = servetest.NeedProgram
	ownMounts, bind = servetest.OwnMounts, servetest.Bind
)

// set changes a limit until the test ends.
func set[T any](t *testing.T, limit *T, value T) {
	old := *limit
	*limit = value
	t.Cleanup(func() { *limit = old })
}
