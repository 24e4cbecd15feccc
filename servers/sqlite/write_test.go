//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lowcache/mcp-box/servers/internal/serve"
	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

func TestWritesCommit(t *testing.T) {
	f := start(t, "CREATE TABLE t(a PRIMARY KEY)")
	for _, c := range []struct {
		sql      string
		affected int
	}{
		{"REPLACE INTO t VALUES (1)", 1},
		{"INSERT INTO t VALUES (2), (3); CREATE TABLE u(a); -- done", 2},
		{"PRAGMA foreign_keys=OFF;\r\nBEGIN TRANSACTION;\r\nINSERT INTO t VALUES (4);\r\nCOMMIT;\r\n", 1},
		{"SAVEPOINT s; DROP TABLE t; ROLLBACK TO s; RELEASE s", 0},
		{"VACUUM", 0},
	} {
		equal(t, f.write(c.sql), fmt.Sprintf(`[{"affected_rows":%d}]`, c.affected))
	}
	equal(t, startIn(t, f.dir).read("SELECT sum(a) a FROM t"), `[{"a":10}]`)
	contains(t, f.write("PRAGMA journal_mode=WAL; CREATE TABLE w(a)"), `"journal_mode":"wal"`)
	contains(t, f.write(counting+"INSERT INTO u SELECT i FROM n LIMIT 1500 RETURNING a"),
		`"affected_rows":1500`, `{"a":1000}]`,
		"do not repeat", "was not kept")
	equal(t, f.read("SELECT count(*) a FROM u"), `[{"a":1500}]`)
	equal(t, listing(t, f.dir), "db.sqlite")
}

func TestWritesAreAllOrNothing(t *testing.T) {
	f := start(t, "CREATE TABLE t(a UNIQUE); INSERT INTO t VALUES (1)")
	const insert = "INSERT INTO t VALUES (2); "
	for sql, want := range map[string]string{
		insert + "INSERT INTO t VALUES (1)":                        "statement 2: constraint failed",
		insert + "CREATE TABLE u(a); nonsense":                     "statement 3",
		insert + "COMMIT; INSERT INTO t VALUES (1)":                "UNIQUE",
		"BEGIN; " + insert + "END; INSERT INTO t VALUES (1)":       "UNIQUE",
		"SAVEPOINT s; " + insert + "RELEASE s; nonsense":           "syntax error",
		insert + "INSERT OR ROLLBACK INTO t VALUES (1); " + insert: "UNIQUE",
		"INSERT OR FAIL INTO t VALUES (2), (1)":                    "UNIQUE",
		insert + "INSERT INTO t VALUES (?)":                        "placeholders",
		insert + "ROLLBACK":                                        "ROLLBACK",
		insert + "VACUUM":                                          "call of its own",
		"VACUUM; " + insert:                                        "call of its own",
		"BEGIN; " + insert:                                         "cannot span calls",
		"SAVEPOINT s":                                              "cannot span calls",
		"PRAGMA journal_mode=MEMORY; " + insert:                    "corrupts",
		insert + "ATTACH '" + f.dir + "/' || 'f' AS b":             "one database file",
		"VACUUM INTO '" + f.dir + "/f'":                            "one database file",
		"PRAGMA writable_schema=ON; DELETE FROM sqlite_schema":     "may not be modified",
	} {
		contains(t, sql+": "+f.Fail("write_query", q(sql)), "nothing was changed", want)
		equal(t, f.read("SELECT a FROM t")+f.OK("list_tables", nil), `[{"a":1}][{"name":"t"}]`)
	}
	equal(t, listing(t, f.dir), "db.sqlite")
}

func TestExhaustionRollsBackAndUnlocks(t *testing.T) {
	f := start(t, oneRow)
	contains(t, f.Fail("write_query", q("DELETE FROM t; SELECT 1"+strings.Repeat("+1", 990))), "nested too deeply")
	contains(t, f.Fail("write_query", q("DELETE FROM t; SELECT randomblob(500000000)")), "128 MiB")
	equal(t, f.write("UPDATE t SET a = 2"), `[{"affected_rows":1}]`)
}

func TestLongScripts(t *testing.T) {
	f := start(t, "CREATE TABLE t(a); CREATE TABLE log(a)")
	var script strings.Builder
	size := 0
	for n := 1; n < 3000; n += 37 {
		noise := strings.Repeat(";x", n)
		fmt.Fprintf(&script, "INSERT INTO t VALUES ('%[1]s'); DELETE FROM t /* %[1]s */ -- %[1]s\n WHERE 0;", noise)
		size += len(noise)
	}
	script.WriteString("CREATE TRIGGER g AFTER DELETE ON t BEGIN " + strings.Repeat("INSERT INTO log VALUES (1);", 200) + " END; SELECT sum(length(a)) a FROM t")
	contains(t, f.write(script.String()), fmt.Sprintf(`[{"a":%d}]`, size))
}

func TestForeignKeysSettingLasts(t *testing.T) {
	f := start(t, "CREATE TABLE p(id PRIMARY KEY); CREATE TABLE c(p REFERENCES p(id))")
	const orphan = "INSERT INTO c VALUES (1)"
	f.write(orphan)
	f.write("PRAGMA foreign_keys = ON")
	contains(t, f.Fail("write_query", q(orphan)), "FOREIGN KEY")
	f.write("PRAGMA foreign_keys=OFF; BEGIN; " + orphan + "; COMMIT; PRAGMA foreign_keys=ON")
	contains(t, f.Fail("write_query", q(orphan)), "FOREIGN KEY")
	equal(t, f.read("PRAGMA foreign_keys"), `[{"foreign_keys":1}]`)
}

func TestCreateTableOnlyCreates(t *testing.T) {
	f := start(t, oneRow)
	equal(t, f.OK("create_table", q("-- note\ncreate /* a */ table u(a); CREATE INDEX i ON u(a)")), "Table created successfully")
	f.OK("create_table", args{"sql": "CREATE VIRTUAL TABLE s USING fts5(a)"})
	for _, sql := range []string{"DROP TABLE t", "CREATE TABLE v(a); DELETE FROM t", "CREATE TRIGGER g AFTER INSERT ON u BEGIN DELETE FROM t; END"} {
		contains(t, f.Fail("create_table", q(sql)), "use write_query")
	}
	contains(t, f.Fail("create_table", q("CREATE TABLE u(a)")), "already exists")
	f.Fail("describe_table", args{"table_name": "v"})
	equal(t, f.read("SELECT a FROM t"), `[{"a":1}]`)
}

func TestConcurrentCalls(t *testing.T) {
	f := start(t, oneRow)
	var group sync.WaitGroup
	for range 20 {
		for tool, sql := range map[string]string{"write_query": "UPDATE t SET a = a + 1", "read_query": "SELECT a FROM t"} {
			group.Go(func() {
				if res := f.Call(tool, q(sql)); res.IsError {
					t.Error(servetest.Text(res))
				}
			})
		}
	}
	group.Wait()
	equal(t, f.read("SELECT a FROM t"), `[{"a":21}]`)
}

func TestDatabasePath(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("SQLITE_DB_PATH", dir+"/env.db")
	t.Setenv("MCP_BOX_HOST_WORKSPACE", "/home/user/project")
	const odd = "new dir/é?mode=memory#%41+.db"
	for name, arguments := range map[string][]string{
		"env.db": nil, "a.db": {"--db", dir + "/a.db"}, "b.db": {"--db-path=" + dir + "/b.db"},
		"c.db": {"--db", "/home/user/project/c.db"}, odd: {"--db", dir + "/" + odd},
	} {
		f := startIn(t, dir, arguments...)
		contains(t, f.OK("list_tables", nil), "[]\n", "does not exist yet")
		contains(t, f.Fail("read_query", q("SELECT * FROM t")), "does not exist yet")
		if exists(dir + "/" + name) {
			t.Errorf("reading created %s", name)
		}
		f.write(oneRow)
		if !exists(dir + "/" + name) {
			t.Errorf("writing did not create %s", name)
		}
	}
	must(t, os.WriteFile(dir+"/text", []byte(strings.Repeat("text\n", 100)), 0o644))
	contains(t, startIn(t, dir, "--db", dir+"/text").Fail("write_query", q(oneRow)), "not a SQLite database")
	contains(t, startIn(t, dir, "--db", dir).Fail("list_tables", nil), "not a regular file")
	for _, arguments := range [][]string{{"a.db"}, {"--db"}, {"--db", ":memory:"}, {"--max-rows=0"}, {"--unknown"}} {
		if _, err := newServer(arguments, dir); err == nil {
			t.Errorf("%q was accepted", arguments)
		}
	}
}

func TestWorkspaceModes(t *testing.T) {
	t.Setenv("MCP_BOX_WORKSPACE", "none")
	f := start(t, "")
	contains(t, f.InitializeResult().Instructions, "will not last")
	contains(t, f.OK("create_table", q("CREATE TABLE t(a)")), "will not last")
	contains(t, f.write("INSERT INTO t VALUES (1)"), "will not last", "--workspace")

	t.Setenv("MCP_BOX_WORKSPACE", "ro")
	f = startIn(t, f.dir)
	contains(t, f.Fail("write_query", q("DELETE FROM t")), "read-only", ":ro")
	contains(t, startIn(t, t.TempDir()).Fail("list_tables", nil), "does not exist", "--db")

	t.Setenv("MCP_BOX_WORKSPACE", "rw")
	equal(t, startIn(t, f.dir).write("DELETE FROM t"), `[{"affected_rows":1}]`)
}

func TestMemo(t *testing.T) {
	servetest.EachRevision(t, func(t *testing.T, revision string) {
		s, err := newServer(nil, t.TempDir())
		must(t, err)
		c := servetest.Connect(t, s.tools(), revision)
		memo := func() string {
			res, err := c.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "memo://insights"})
			must(t, err)
			return res.Contents[0].Text
		}
		contains(t, memo(), "No insights")
		c.OK("append_insight", args{"insight": "sales rose"})
		c.OK("append_insight", args{"insight": "costs fell"})
		contains(t, c.Fail("append_insight", args{"insight": strings.Repeat("x", serve.MaxText)}), "room for only")
		equal(t, memo(), "Insights:\n\n- sales rose\n- costs fell\n")
	})
}

func TestLimitIsNotMisledByATableOfTheSameName(t *testing.T) {
	for sql, want := range map[string]string{
		"WITH t AS (SELECT * FROM main.t WHERE a > 1) DELETE FROM t LIMIT 1":                                  "2,3",
		"WITH T AS (SELECT 2 a) UPDATE t SET a = 0 WHERE t.a IN t LIMIT 1":                                    "1,0,3",
		"CREATE TEMP TABLE t(k PRIMARY KEY) WITHOUT ROWID; DELETE FROM t LIMIT 1; DELETE FROM MAIN.t LIMIT 2": "3",
	} {
		f := start(t, "CREATE TABLE t(a); INSERT INTO t VALUES (1), (2), (3)")
		f.write(sql)
		equal(t, f.read("SELECT group_concat(a) a FROM t"), `[{"a":"`+want+`"}]`)
	}
}

func TestArraysInParams(t *testing.T) {
	f := start(t, "CREATE TABLE t(a, b)")
	call := func(sql, params string) args { return args{"query": sql, "params": json.RawMessage(params)} }
	for sql, params := range map[string]string{
		"INSERT INTO t VALUES (?, ?)":   `[["p","q"],["r","s"]]`,
		"INSERT INTO t VALUES (:a, :b)": `[{"a":1,"b":2},{"a":3,"b":4}]`,
	} {
		contains(t, f.Fail("write_query", call(sql, params)), "list of rows")
	}
	equal(t, f.OK("write_query", call("INSERT INTO t VALUES (json(?), json(?))", `[[1],[2]]`)), `[{"affected_rows":1}]`)
	contains(t, f.OK("write_query", call("INSERT INTO t VALUES (?, ?)", `[1,[2]]`)), "its JSON text")
	contains(t, f.OK("read_query", call("SELECT a FROM t WHERE a IN (?)", `[[1,2]]`)), "json_each")
	equal(t, f.OK("read_query", call("SELECT a FROM t WHERE a IN (SELECT value FROM json_each(?))", `[[1,2]]`)),
		`[{"a":1}]`)
	contains(t, f.OK("write_query", call("DELETE FROM t WHERE a IN (?)", `[[1,2]]`)), `"affected_rows":0`, "json_each")
	for _, none := range []string{"0", "false"} {
		equal(t, f.OK("read_query", call("SELECT count(*) n FROM t", none)), `[{"n":2}]`)
	}
	contains(t, f.Fail("read_query", call("SELECT ?", "7")), "params must be an array")
}

func TestGeneratedColumnsAreNamed(t *testing.T) {
	f := start(t, "CREATE TABLE t(a, b AS (a + 1), c AS (a + 2) STORED)")
	contains(t, f.OK("describe_table", args{"table_name": "t"}),
		"cannot be written:\n"+`[{"name":"b","kind":"VIRTUAL"},`+"\n"+`{"name":"c","kind":"STORED"}]`)
}
