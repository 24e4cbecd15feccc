//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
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

var (
	must, equal     = servetest.Must, servetest.Equal
	needProgram     = servetest.NeedProgram
	ownMounts, bind = servetest.OwnMounts, servetest.Bind
)
