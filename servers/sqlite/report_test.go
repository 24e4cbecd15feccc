//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
)

func TestWritesSayWhatHappened(t *testing.T) {
	const setup = oneRow + `; CREATE VIEW v AS SELECT "text" a FROM t;
		CREATE TRIGGER g INSTEAD OF INSERT ON v BEGIN INSERT INTO t VALUES (new.a); END`
	for _, c := range []struct {
		sql      string
		affected int
		more     string
	}{
		{"SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; RELEASE s", 0, ""},
		{"SAVEPOINT s; DELETE FROM t; SAVEPOINT s; RELEASE s; RELEASE s", 1, ""},
		{"PRAGMA recursive_triggers=ON; INSERT INTO t SELECT a FROM v", 1, ""},
		{"PRAGMA user_version=3; CREATE TEMP TABLE u(a); DROP TABLE u", 0, ""},
		{"INSERT INTO v VALUES (2)", 0, "Triggers changed rows"},
		{"CREATE TEMP TABLE u(a)", 0, "ended with this call: u."},
		{"PRAGMA foreign_key=ON; DELETE FROM t", 1, "no PRAGMA foreign_key,"},
		{`DELETE FROM t WHERE "b" != 1`, 1, `"b" is not a column`},
		{"PRAGMA recursive_triggers=ON", 0, "recursive_triggers ended with this call"},
		{"SELECT 1 a; SELECT 2 a", 0, "only those of the last are shown"},
	} {
		count, more, _ := strings.Cut(start(t, setup).write(c.sql), "\n")
		equal(t, count, fmt.Sprintf(`[{"affected_rows":%d}]`, c.affected))
		if !strings.Contains(more, c.more) || c.more == "" && more != "" {
			t.Errorf("%s: got %q, want %q", c.sql, more, c.more)
		}
	}
	f := start(t, setup)
	contains(t, f.read(`SELECT "b" FROM t`), `"b" is not a column`)
	equal(t, f.read("SELECT a FROM v"), `[{"a":"text"}]`)
	contains(t, f.OK("create_table", q("CREATE TABLE IF NOT EXISTS t(b)")), "already exists")
	contains(t, f.write("UPDATE t SET a = 2; PRAGMA journal_mode=TRUNCATE"), "did not change")
	contains(t, f.write("PRAGMA page_size=8192"), "need a VACUUM")
	equal(t, f.write("PRAGMA page_size=8192; VACUUM")+f.read("PRAGMA page_size"),
		`[{"affected_rows":0}][{"page_size":8192}]`)
	contains(t, f.Fail("write_query", q("PRAGMA journal_mode=WAL; nonsense")), "but the journal mode")
	f.write("CREATE VIRTUAL TABLE s USING fts4(a); INSERT INTO s VALUES ('x')")
	f.write("INSERT INTO s VALUES ('y')")
	contains(t, f.Fail("read_query", q("SELECT optimize(s) FROM s")), "use write_query")
}

func TestForeignKeysChangeInTheMiddleOfAScript(t *testing.T) {
	f := start(t, `PRAGMA foreign_keys=ON; CREATE TABLE p(id PRIMARY KEY); INSERT INTO p VALUES (1);
		CREATE TABLE c(p REFERENCES p(id) ON DELETE CASCADE); INSERT INTO c VALUES (1)`)
	f.write("CREATE TABLE p2(id PRIMARY KEY); PRAGMA foreign_keys=OFF; DROP TABLE p; ALTER TABLE p2 RENAME TO p")
	equal(t, f.read("SELECT p FROM c"), `[{"p":1}]`)
	contains(t, f.Fail("write_query", q("DELETE FROM p; PRAGMA foreign_keys=ON; INSERT INTO c VALUES (7)")),
		"FOREIGN KEY")
}

func TestAMistypedPathIsNoticed(t *testing.T) {
	meant := start(t, oneRow)
	for _, path := range []string{"/db.sqlit", "/dta/db.sqlite"} {
		f := startIn(t, meant.dir, "--db", meant.dir+path)
		for _, result := range []string{
			f.OK("list_tables", nil), f.read("SELECT name FROM sqlite_master"),
			f.Fail("describe_table", args{"table_name": "t"}), f.Fail("write_query", q("SELECT a FROM t")),
		} {
			contains(t, result, path+" does not exist yet", "--db, such as", meant.server.db.path)
		}
		contains(t, f.Fail("write_query", q("DELETE FROM t")), "empty file", meant.server.db.path)
		contains(t, f.write(oneRow), "This created the database", meant.server.db.path)
		equal(t, f.OK("list_tables", nil), `[{"name":"t"}]`)
	}
}

func TestADatabaseInATemporaryFolderSaysSo(t *testing.T) {
	if !ownMounts(t) {
		return
	}
	t.Setenv("MCP_BOX_WORKSPACE", "rw")
	tmp, workspace := smallDisk(t, "size=1m"), smallWorkspace(t, "size=1m")
	must(t, os.Symlink(tmp, workspace+"/link"))
	for _, path := range []string{tmp + "/a.db", tmp + "/new/a.db", workspace + "/link/b.db"} {
		contains(t, startIn(t, workspace, "--db", path).write(oneRow), "will not last", "--db under "+workspace)
	}
	f := startIn(t, workspace, "--db", tmp+"/a.db")
	contains(t, f.Fail("write_query", q("INSERT INTO t VALUES (zeroblob(2e6))")),
		"temporary folder of the sandbox, which is full")
	equal(t, startIn(t, workspace).server.notice, "")
}

func TestADatabaseReplacedOnTheHost(t *testing.T) {
	eachJournalMode(t, func(t *testing.T, setup string) {
		f := start(t, setup)
		replace := func(a int) {
			other := start(t, fmt.Sprint(setup, "; UPDATE t SET a = ", a))
			must(t, os.Rename(other.server.db.path, f.server.db.path))
		}
		replace(2)
		equal(t, f.read("SELECT a FROM t"), `[{"a":2}]`)

		call := queryArgs{Query: "UPDATE t SET a = 9; SELECT 1"}
		_, err := f.server.runScript(t.Context(), call, func(sql string) error {
			if strings.HasPrefix(sql, "SELECT") {
				replace(3)
			}
			return nil
		})
		contains(t, fmt.Sprint(err), "nothing was changed", "replaced or removed")
		equal(t, f.read("SELECT a FROM t"), `[{"a":3}]`)
	})
}

func TestAFileMountedAloneSaysWhenItIsStale(t *testing.T) {
	if !ownMounts(t) {
		return
	}
	whole, alone := start(t, "PRAGMA journal_mode=WAL; "+oneRow), start(t, oneRow)
	bind(t, whole.server.db.path, alone.server.db.path, false)
	contains(t, alone.read("SELECT a FROM t"), `[{"a":1}]`, "-wal file")
	must(t, os.Rename(start(t, oneRow).server.db.path, whole.server.db.path))
	contains(t, alone.Fail("read_query", q("SELECT a FROM t")), "replaced or removed", "restart")
}

func TestTwoServersLoseNoWrite(t *testing.T) {
	eachJournalMode(t, func(t *testing.T, setup string) {
		first := start(t, setup)
		var group sync.WaitGroup
		for _, f := range []fixture{first, startIn(t, first.dir)} {
			group.Go(func() {
				for range 50 {
					_, err := f.server.writeQuery(t.Context(), queryArgs{Query: "UPDATE t SET a = a + 1"})
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
		group.Wait()
		equal(t, first.read("SELECT a FROM t"), `[{"a":101}]`)
	})
}

func TestCallsAsModelsMakeThem(t *testing.T) {
	f := start(t, `CREATE TABLE "my ""t"(a); `+oneRow)
	for _, call := range []string{
		`{"query":"SELECT a FROM t;","sql":"","params":[]}`,
		`{"query":" ","sql":"SELECT a FROM t","params":{}}`,
		`{"query":"SELECT a FROM t;\n","sql":"SELECT a FROM t","params":""}`,
		`{"query":"SELECT a FROM t","params":"null"}`,
		`{"query":"SELECT a FROM t","params":[""]}`,
		`{"query":"SELECT a FROM t","params":"{}"}`,
		`{"query":"SELECT ? - 9007199254740992 a","params":"[9007199254740993]"}`,
		`{"query":"SELECT :a a","params":"{\"a\":1}"}`,
		`{"query":"SELECT $2 - $1 a","params":[4,5]}`,
		`{"query":"SELECT ?2 - ?1 a","params":[4,5]}`,
	} {
		equal(t, f.OK("read_query", json.RawMessage(call)), `[{"a":1}]`)
		equal(t, f.OK("write_query", json.RawMessage(call)), `[{"affected_rows":0}]`+"\nReturned:\n"+`[{"a":1}]`)
	}
	contains(t, f.Fail("read_query", args{"query": "SELECT ?", "params": "[1"}), "params")
	for _, name := range []string{`my "t`, `"my ""t"`, `[my "t]`, "`t`", "'t'", "main.t", " T "} {
		contains(t, f.OK("describe_table", args{"table_name": name}), `"name":"a"`)
	}

	t.Setenv("MCP_BOX_WORKSPACE", "ro")
	contains(t, startIn(t, f.dir).write("WITH x AS (SELECT a FROM t) SELECT * FROM x;"), `[{"a":1}]`)
	contains(t, startIn(t, f.dir).Fail("write_query", q("SELECT 1; DELETE FROM t")), "read-only")
}
