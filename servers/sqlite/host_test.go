//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/ncruces/go-sqlite3"
)

func eachJournalMode(t *testing.T, test func(t *testing.T, setup string)) {
	for _, mode := range []string{"delete", "wal"} {
		t.Run(mode, func(t *testing.T) { test(t, "PRAGMA journal_mode="+mode+"; "+oneRow) })
	}
}

func TestSharingWithAHostProgram(t *testing.T) {
	eachJournalMode(t, func(t *testing.T, setup string) {
		f := start(t, setup)
		h := openOnHost(t, f.server.db.path)

		// Each side sees the other's lock.
		equal(t, h.run("BEGIN IMMEDIATE; UPDATE t SET a = 100"), "")
		equal(t, f.read("SELECT a FROM t"), `[{"a":1}]`)
		startIn(t, f.dir, "--timeout=100ms").Fail("write_query", q("UPDATE t SET a = 200"))
		equal(t, h.run("ROLLBACK; PRAGMA busy_timeout=0"), "0")
		must(t, f.server.db.write(t.Context(), func(c *sqlite3.Conn) error {
			must(t, c.Exec("BEGIN IMMEDIATE"))
			contains(t, h.run("UPDATE t SET a = 300"), "locked")
			return nil
		}))

		h.run("PRAGMA busy_timeout=5000")
		var group sync.WaitGroup
		group.Go(func() {
			for range 50 {
				equal(t, h.run("UPDATE t SET a = a + 1"), "")
			}
		})
		for range 50 {
			f.write("UPDATE t SET a = a + 1")
		}
		group.Wait()
		equal(t, h.run("SELECT a FROM t; PRAGMA integrity_check"), "101\nok")
		equal(t, f.read("SELECT a FROM t"), `[{"a":101}]`)
	})
}

func TestJournalsAreAsPrivateAsTheDatabase(t *testing.T) {
	eachJournalMode(t, func(t *testing.T, setup string) {
		db := start(t, setup).server.db
		must(t, os.Chmod(db.path, 0o600))
		must(t, db.write(t.Context(), func(c *sqlite3.Conn) error {
			must(t, c.Exec("BEGIN; DELETE FROM t"))
			info, err := os.Stat(db.path + "-wal")
			if err != nil {
				info, err = os.Stat(db.path + "-journal")
			}
			must(t, err)
			equal(t, info.Mode().String(), "-rw-------")
			return nil
		}))
	})
}

func TestKilledMidWrite(t *testing.T) {
	eachJournalMode(t, func(t *testing.T, setup string) {
		f := start(t, setup)
		path := f.server.db.path
		cmd := exec.Command(os.Args[0], "--db", path)
		cmd.Env = append(os.Environ(), "TEST_AS_SERVER=1")
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
		must(t, err)
		defer session.Close()
		go func() {
			// The cache spills into the file long before the endless last statement.
			_, _ = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "write_query", Arguments: q(
				"DELETE FROM t; " + counting + "INSERT INTO t SELECT randomblob(1000) FROM n LIMIT 8000; " + counting + "SELECT count(*) FROM n")})
		}()
		spilled := func(path string) bool {
			info, err := os.Stat(path)
			return err == nil && info.Size() > 1<<20
		}
		for deadline := time.Now().Add(20 * time.Second); !spilled(path) && !spilled(path+"-wal"); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the write did not reach the disk")
			}
		}
		must(t, cmd.Process.Kill())
		_ = session.Wait()

		if exists(path + "-journal") {
			t.Setenv("MCP_BOX_WORKSPACE", "ro")
			contains(t, startIn(t, f.dir).Fail("read_query", q("SELECT a FROM t")), "interrupted write")
		}
		equal(t, f.read("SELECT a FROM t"), `[{"a":1}]`)
		equal(t, openOnHost(t, path).run("SELECT a FROM t; PRAGMA integrity_check"), "1\nok")
	})
}

func TestReadOnlyMount(t *testing.T) {
	needProgram(t, "sqlite3")
	if !ownMounts(t) {
		return
	}
	const wal = "PRAGMA journal_mode=WAL; "
	// open returns a host program that has run setup, and a server that sees its
	// directory through a read-only mount.
	open := func(t *testing.T, setup string) (h *host, f fixture, path string) {
		dir, view := t.TempDir(), t.TempDir()
		bind(t, dir, view, true)
		h = openOnHost(t, dir+"/db.sqlite")
		h.run(setup)
		return h, startIn(t, view), dir + "/db.sqlite"
	}
	for name, c := range map[string]struct {
		setup   string
		end     func(*host)
		removed string
		files   string
	}{
		"rollback journal":   {"", (*host).close, "", "db.sqlite"},
		"WAL, closed":        {wal, (*host).close, "", "db.sqlite"},
		"WAL, open":          {wal, func(*host) {}, "", "db.sqlite db.sqlite-shm db.sqlite-wal"},
		"WAL, writer killed": {wal, (*host).kill, "", "db.sqlite db.sqlite-shm db.sqlite-wal"},
		"WAL, no index":      {wal, (*host).kill, "-shm", "db.sqlite db.sqlite-wal"},
		"WAL, stray index":   {wal, func(h *host) { h.run("PRAGMA wal_checkpoint"); h.kill() }, "-wal", "db.sqlite db.sqlite-shm"},
	} {
		t.Run(name, func(t *testing.T) {
			h, f, path := open(t, c.setup+oneRow+"; CREATE VIRTUAL TABLE s USING fts5(a); INSERT INTO s VALUES ('word')")
			if c.end(h); c.removed != "" {
				must(t, os.Remove(path+c.removed))
			}
			equal(t, f.read("SELECT a FROM t"), `[{"a":1}]`)
			equal(t, f.read("SELECT a FROM s('word')"), `[{"a":"word"}]`)
			contains(t, f.read(counting+"SELECT count(DISTINCT randomblob(500)) a FROM (SELECT i FROM n LIMIT 8000)"), "8000")
			contains(t, f.Fail("write_query", q("DELETE FROM t")), "read-only", ":ro")
			equal(t, listing(t, f.dir), c.files)
		})
	}

	t.Run("a live writer's commits are seen, and only those", func(t *testing.T) {
		h, f, _ := open(t, wal+oneRow)
		for i := 2; i < 10; i++ {
			h.run("BEGIN; UPDATE t SET a = a + 1")
			equal(t, f.read("SELECT a FROM t"), fmt.Sprintf(`[{"a":%d}]`, i-1))
			h.run("COMMIT")
			equal(t, f.read("SELECT a FROM t"), fmt.Sprintf(`[{"a":%d}]`, i))
			if i%3 == 0 {
				equal(t, h.run("PRAGMA wal_checkpoint(TRUNCATE)"), "0|0|0")
			}
		}
	})

	t.Run("a writer that arrives mid-query", func(t *testing.T) {
		h, f, path := open(t, wal+oneRow)
		h.close()
		var seen []string
		must(t, f.server.db.read(t.Context(), func(c *sqlite3.Conn) error {
			r, err := query(c, "SELECT a FROM t", &binder{}, 1, 100)
			if seen = append(seen, r.String()); len(seen) == 1 {
				late := openOnHost(t, path)
				late.run("UPDATE t SET a = 2; PRAGMA wal_checkpoint")
				late.close()
			}
			return err
		}))
		equal(t, fmt.Sprint(seen), `[[{"a":1}] [{"a":2}]]`)
	})

	t.Run("writers that come and go", func(t *testing.T) {
		h, f, path := open(t, wal+"CREATE TABLE t(a, pad); "+counting+"INSERT INTO t SELECT 0, zeroblob(2000) FROM n LIMIT 200")
		h.close()
		done := make(chan struct{})
		go func() {
			defer close(done)
			for range 60 {
				out, err := exec.Command("sqlite3", "-cmd", ".timeout 5000", path, "UPDATE t SET a = a + 1; PRAGMA wal_checkpoint").CombinedOutput()
				if err != nil {
					t.Errorf("%v: %s", err, out)
				}
			}
		}()
		defer func() { <-done }()
		for {
			equal(t, f.read("SELECT count(DISTINCT a) a FROM t"), `[{"a":1}]`)
			select {
			case <-done:
				return
			default:
			}
		}
	})

	t.Run("a file mounted alone is not written", func(t *testing.T) {
		whole, alone := start(t, oneRow), start(t, oneRow)
		bind(t, whole.server.db.path, alone.server.db.path, false)
		contains(t, alone.Fail("write_query", q("UPDATE t SET a = 2")), "whole directory")
		whole.write("UPDATE t SET a = 3")
		equal(t, alone.read("SELECT a FROM t"), `[{"a":3}]`)
	})
}
