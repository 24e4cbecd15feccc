//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

// TestMain lets a test start this binary as the server, in order to kill it.
func TestMain(m *testing.M) {
	if os.Getenv("TEST_AS_SERVER") != "" {
		main()
		return
	}
	m.Run()
}

type args = servetest.Args

var contains = servetest.Contains

type fixture struct {
	*servetest.Client
	server *server
	dir    string
}

func start(t *testing.T, setup string, arguments ...string) fixture {
	t.Helper()
	f := startIn(t, t.TempDir(), arguments...)
	if setup != "" {
		f.write(setup)
	}
	return f
}

func startIn(t *testing.T, dir string, arguments ...string) fixture {
	t.Helper()
	s, err := newServer(arguments, dir)
	must(t, err)
	return fixture{servetest.Connect(t, s.tools(), servetest.Legacy), s, dir}
}

func q(sql string) args { return args{"query": sql} }

func (f fixture) read(sql string) string  { return f.OK("read_query", q(sql)) }
func (f fixture) write(sql string) string { return f.OK("write_query", q(sql)) }

func listing(t *testing.T, dir string) string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

// A host is the sqlite3 program, holding a database open.
type host struct {
	t   *testing.T
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func openOnHost(t *testing.T, path string) *host {
	t.Helper()
	needProgram(t, "sqlite3")
	cmd := exec.Command("sqlite3", "-batch", "-init", os.DevNull, "-cmd", ".timeout 5000", path)
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	h := &host{t, cmd, in, bufio.NewReader(out)}
	t.Cleanup(h.kill)
	return h
}

// run returns what the program prints for sql, errors included.
func (h *host) run(sql string) string {
	fmt.Fprintf(h.in, "%s;\n.print \"\\036\"\n", sql)
	text, err := h.out.ReadString('\x1e')
	if err != nil {
		h.t.Errorf("sqlite3 ended: %v: %s", err, text)
	}
	return strings.Trim(text, "\n\x1e")
}

func (h *host) close() {
	h.in.Close()
	_ = h.cmd.Wait()
}

func (h *host) kill() {
	_ = h.cmd.Process.Kill()
	_ = h.cmd.Wait()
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
