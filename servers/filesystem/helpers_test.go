//go:build linux

package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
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

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %.2000q\nwant %.2000q", got, want)
	}
}

func needProgram(t testing.TB, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil && os.Getenv("MCP_BOX_TEST_STRICT") == "1" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("skipped: %s is not installed", name)
	}
}

// ownMounts reports whether the test is in a mount namespace of its own. If it
// is not, it runs the test again in one, and the caller should return.
func ownMounts(t *testing.T) bool {
	t.Helper()
	if os.Getenv("TEST_OWN_MOUNTS") != "" {
		if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
			t.Skip(err)
		}
		return true
	}
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "TEST_OWN_MOUNTS=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	out, err := cmd.CombinedOutput()
	if cmd.Process == nil || strings.Contains(string(out), "--- SKIP: "+t.Name()+" ") {
		t.Skipf("skipped: no mount namespace could be made: %v\n%s", err, out)
	} else if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

// bind mounts from on to until the test ends.
func bind(t *testing.T, from, to string, readOnly bool) {
	t.Helper()
	must(t, syscall.Mount(from, to, "", syscall.MS_BIND, ""))
	t.Cleanup(func() { must(t, syscall.Unmount(to, syscall.MNT_DETACH)) })
	if readOnly {
		// A user namespace may not clear the flags that the mount came with.
		var mount syscall.Statfs_t
		must(t, syscall.Statfs(to, &mount))
		kept := uintptr(mount.Flags) & (syscall.MS_NOSUID | syscall.MS_NODEV | syscall.MS_NOEXEC)
		must(t, syscall.Mount("", to, "", kept|syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	}
}
