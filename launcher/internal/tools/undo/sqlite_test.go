package undo

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// A connection is the real sqlite3, in a process of its own.
type connection struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func connect(t testing.TB, path string) *connection {
	if _, err := exec.LookPath("sqlite3"); err != nil && os.Getenv("MCP_BOX_TEST_STRICT") == "" {
		t.Skip("needs sqlite3")
	}
	c := &connection{cmd: exec.Command("sqlite3", "-batch", "-init", os.DevNull, path)}
	c.in, _ = c.cmd.StdinPipe()
	out, _ := c.cmd.StdoutPipe()
	c.out, c.cmd.Stderr = bufio.NewReader(out), c.cmd.Stdout
	if err := c.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.kill)
	return c
}

func (c *connection) ask(sql string) string {
	fmt.Fprintf(c.in, "%s;\nSELECT '$';\n", sql)
	text, _ := c.out.ReadString('$')
	return strings.Join(strings.Fields(strings.TrimSuffix(text, "$")), " ")
}

func (c *connection) kill()  { _ = c.cmd.Process.Kill(); _ = c.cmd.Wait() }
func (c *connection) close() { _ = c.in.Close(); _ = c.cmd.Wait() }

const grow = "INSERT INTO t SELECT randomblob(3000) FROM generate_series(1, %d)"

func TestADatabaseComesBackWhole(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", "")
	for _, end := range []string{"closed", "killed", "read by the user", "written by the user", "open", "killed undo"} {
		t.Run(end, func(t *testing.T) {
			w := newWorld(t)
			holds := func(want string) {
				t.Helper()
				c := connect(t, w.at("db"))
				if got := c.ask("PRAGMA integrity_check; SELECT count(*) FROM t"); got != "ok "+want {
					t.Errorf("the database has %q, want %s rows", got, want)
				}
				c.close()
			}
			server := connect(t, w.at("db"))
			server.ask("PRAGMA journal_mode=WAL; CREATE TABLE t(x);" + fmt.Sprintf(grow, 500)) // which only the WAL has
			w.call(func() { server.ask(fmt.Sprintf(grow, 1000)) })
			server.ask("PRAGMA wal_checkpoint(TRUNCATE)")
			w.call(func() { server.ask("DELETE FROM t WHERE rowid > 20; VACUUM") })
			switch end {
			case "closed":
				server.close()
			case "open":
				w.conflicts(w.undo(Request{}), "db: the database is open in another program")
				server.close()
			default:
				server.kill()
			}
			switch end {
			case "read by the user":
				holds("20")
			case "written by the user":
				user := connect(t, w.at("db"))
				user.ask(fmt.Sprintf(grow, 1))
				user.kill()
				w.conflicts(w.undo(Request{}), "db: it has changed since")
				holds("21")
				return
			case "killed undo":
				for n := range 9 {
					w.killedUndo(n)
				}
			}
			if end != "killed undo" {
				w.conflicts(w.undo(Request{Calls: []int{2}, Words: []string{w.id, "db"}}))
				holds("1500")
			}
			w.conflicts(w.undo(Request{}))
			holds("500")
		})
	}
}

func TestReadingADatabaseIsNoChange(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", "")
	w := newWorld(t)
	writer := connect(t, w.at("db"))
	writer.ask("PRAGMA journal_mode=WAL; CREATE TABLE t(x)")
	writer.kill()
	fields := w.call(func() { reader := connect(t, w.at("db")); reader.ask("SELECT * FROM t"); reader.close() })
	if p := w.plan(Request{}); fields["paths"] != 3 || len(p.jobs) != 0 {
		t.Errorf("the read changed %v files, and the plan has %d", fields["paths"], len(p.jobs))
	}
}

func FuzzWAL(f *testing.F) {
	path := f.TempDir() + "/db"
	connect(f, path).ask("PRAGMA page_size=512; PRAGMA journal_mode=WAL; CREATE TABLE t(x); INSERT INTO t VALUES (1)")
	log, _ := os.ReadFile(path + "-wal")
	if pages, size := committed(log); len(pages) != 2 || size != 1024 {
		f.Fatalf("a real WAL gives %d pages and %d bytes", len(pages), size)
	}
	f.Add(log)
	f.Add(log[:len(log)-1])
	f.Fuzz(func(t *testing.T, log []byte) {
		pages, size := committed(log)
		for offset, page := range pages {
			if size <= 0 || offset < 0 || offset%int64(len(page)) != 0 || size%int64(len(page)) != 0 {
				t.Errorf("a page of %d bytes at %d, in %d", len(page), offset, size)
			}
		}
	})
}
