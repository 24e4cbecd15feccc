//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

const (
	oneRow   = "CREATE TABLE t(a); INSERT INTO t VALUES (1)"
	counting = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n) "
)

func TestReadQueryChangesNothing(t *testing.T) {
	f := start(t, oneRow)
	for _, sql := range []string{
		"WITH x AS (SELECT 1) DELETE FROM t", "DELETE FROM t RETURNING a", "/* SELECT */ UPDATE t SET a = 2", "DROP TABLE t",
		"PRAGMA user_version=7", "PRAGMA main.user_version(7)", "PRAGMA query_only=OFF", "PRAGMA journal_mode=WAL", "PRAGMA optimize",
		"SELECT * FROM pragma_optimize", "EXPLAIN PRAGMA query_only=OFF", "PRAGMA user_version=''", "PRAGMA wal_checkpoint",
		"VACUUM", "VACUUM INTO '" + f.dir + "/f'", "ATTACH '" + f.dir + "/f' AS b", "ATTACH '" + f.dir + "/' || 'f' AS b",
		"CREATE TEMP TABLE u(a)", "BEGIN EXCLUSIVE", "SAVEPOINT s", "ANALYZE",
	} {
		contains(t, sql+": "+f.Fail("read_query", q(sql)), "use write_query")
	}
	contains(t, f.Fail("read_query", q("SELECT 1; DELETE FROM t")), "one statement")
	contains(t, f.Fail("read_query", q("SELECT 1\x00; DELETE FROM t")), "NUL")
	equal(t, f.read("SELECT a, user_version FROM t, pragma_user_version"), `[{"a":1,"user_version":0}]`)
	equal(t, listing(t, f.dir), "db.sqlite")

	f.write("PRAGMA user_version=7; WITH x AS (SELECT 1) DELETE FROM t")
	equal(t, f.read("SELECT count(*) n, (SELECT * FROM pragma_user_version) v FROM t"), `[{"n":0,"v":7}]`)
}

func TestReadQueryTakesEveryRead(t *testing.T) {
	f := start(t, oneRow)
	for sql, want := range map[string]string{
		"SELECT ';' AS a; -- done; really":            `[{"a":";"}]`,
		"\ufeff-- note\r\n/* ; */ select a from t;;":  `[{"a":1}]`,
		"WITH x AS (SELECT a FROM t) SELECT * FROM x": `[{"a":1}]`,
		"VALUES (1)":                                            `[{"column1":1}]`,
		"SELECT a FROM t WHERE 0":                               `[]`,
		"PRAGMA journal_mode":                                   `[{"journal_mode":"delete"}]`,
		"PRAGMA table_info(t)":                                  `"name":"a"`,
		"PRAGMA integrity_check":                                `"ok"`,
		"EXPLAIN QUERY PLAN DELETE FROM t WHERE a":              "SCAN t",
		`SELECT "text" AS a`:                                    `[{"a":"text"}]`,
		`SELECT value ->> 'b' AS a FROM json_each('[{"b":2}]')`: `[{"a":2}]`,
		"SELECT 'abc' REGEXP '^a.c$' AS a":                      `[{"a":1}]`,
	} {
		contains(t, f.read(sql), want)
	}
	equal(t, f.OK("read_query", args{"sql": "SELECT a FROM t", "query": nil, "params": nil}), `[{"a":1}]`)
}

func TestVirtualTables(t *testing.T) {
	f := start(t, `CREATE TABLE notes(body); CREATE VIRTUAL TABLE search USING fts5(body, content=notes);
		CREATE TRIGGER added AFTER INSERT ON notes BEGIN INSERT INTO search(rowid, body) VALUES (new.rowid, new.body); END;
		CREATE VIRTUAL TABLE box USING rtree(id, low, high); INSERT INTO box VALUES (1, 0, 2)`)
	equal(t, f.write("INSERT INTO notes VALUES ('café au lait'), ('tea')"), `[{"affected_rows":2}]`)
	equal(t, f.read("SELECT highlight(search, 0, '<', '>') AS hit FROM search('cafe') ORDER BY rank"), `[{"hit":"<café> au lait"}]`)
	equal(t, f.read("SELECT id FROM box WHERE low < 1"), `[{"id":1}]`)
	contains(t, f.Fail("read_query", q("INSERT INTO search(search) VALUES ('delete-all')")), "use write_query")
	contains(t, f.OK("describe_table", args{"table_name": "search"}), `"name":"body"`)
}

func TestValuesStayDistinct(t *testing.T) {
	f := start(t, "")
	for sql, want := range map[string]string{
		`1 a, 2 a, 3 "a:1", 4 a`:                              `{"a":1,"a:2":2,"a:1":3,"a:3":4}`,
		`NULL a, 'NULL' b, '' c, x'' d, x'00ff' e`:            `{"a":null,"b":"NULL","c":"","d":{"blob":""},"e":{"blob":"00ff"}}`,
		`9223372036854775807 a, -9007199254740993 b`:          `{"a":9223372036854775807,"b":-9007199254740993}`,
		`1.0 a, 0.1 b, 1e300 c, 9e999 d, -9e999 e, '1' f`:     `{"a":1.0,"b":0.1,"c":1e+300,"d":9e999,"e":-9e999,"f":"1"}`,
		`'a | b' || char(10, 0, 34) a, CAST(x'e9' AS TEXT) b`: `{"a":"a | b\n\u0000\"","b":{"invalid_utf8":"e9"}}`,
	} {
		equal(t, f.read("SELECT "+sql), "["+want+"]")
	}
}

func TestParams(t *testing.T) {
	f := start(t, "")
	call := func(sql, params string) args { return args{"query": sql, "params": json.RawMessage(params)} }
	equal(t, f.OK("read_query", call("SELECT ? a, ? b, ? c, ? d, ? e, ? f, ? g, ? h, ? i",
		`[9007199254740993, 1.0, "'; DROP TABLE t; --", null, true, {"blob":"00ff"}, {"blob":""}, {"k":[1]}, ""]`)),
		`[{"a":9007199254740993,"b":1.0,"c":"'; DROP TABLE t; --","d":null,"e":1,"f":{"blob":"00ff"},"g":{"blob":""},"h":"{\"k\":[1]}","i":""}]`)
	equal(t, f.OK("read_query", call("SELECT :a a, @b b, :a c", `{"a":1,"@b":null}`)), `[{"a":1,"b":null,"c":1}]`)
	for _, c := range [][3]string{
		{"SELECT ?", `[]`, "more placeholders"}, {"SELECT ?", `[1,2]`, "has 2 values"}, {"SELECT ?", `{"a":1}`, "must be an array"},
		{"SELECT :a", `{}`, "no value for :a"}, {"SELECT 1", `{"a":1}`, "no placeholder"}, {"SELECT ?", `1`, "params"},
		{"SELECT ?", `[99999999999999999999]`, "64 bits"}, {"SELECT ?", `[{"blob":"z"}]`, "hex"},
	} {
		contains(t, f.Fail("read_query", call(c[0], c[1])), c[2])
	}
	f.OK("write_query", call("CREATE TABLE t(a); INSERT INTO t VALUES (?); INSERT INTO t VALUES (?)", `[1,2]`))
	equal(t, f.read("SELECT sum(a) a FROM t"), `[{"a":3}]`)
}

func TestResultsAreCapped(t *testing.T) {
	f := start(t, "")
	contains(t, f.read(counting+"SELECT i FROM n"), `{"i":1000}]`, "LIMIT 1001 OFFSET 1000")
	if got := f.read(counting + "SELECT i FROM n LIMIT 1000"); !json.Valid([]byte(got)) {
		t.Errorf("a result that fits has a note: %s", serve.Tail(got, 200))
	}
	for sql, want := range map[string]string{
		counting + "SELECT printf('%.1000c', 'x') a FROM n":           "OFFSET 47",
		"SELECT 1 id, zeroblob(5000000) a, printf('%.99999c', 'é') b": `"total_bytes":5000000`,
		"SELECT replace(printf('%.40000c', 'x'), 'x', char(1))":       "substr(",
	} {
		got := f.read(sql)
		if contains(t, got, want); len(got) > serve.MaxText+500 {
			t.Errorf("%s gave %d bytes", sql, len(got))
		}
	}
	contains(t, f.Fail("read_query", q("SELECT length(randomblob(500000000))")), "128 MiB")
	equal(t, f.read("SELECT 1 a"), `[{"a":1}]`)
}

func TestEndlessQueriesStop(t *testing.T) {
	f := start(t, oneRow)
	hurried := startIn(t, f.dir, "--timeout=200ms")
	contains(t, hurried.Fail("read_query", q(counting+"SELECT count(*) FROM n")), "time limit of 200ms")
	contains(t, hurried.Fail("write_query", q("DELETE FROM t; "+counting+"SELECT count(*) FROM n")), "time limit", "nothing was changed")

	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, cancel)
	_, err := f.server.writeQuery(ctx, queryArgs{Query: "DELETE FROM t; " + counting + "SELECT count(*) FROM n"})
	contains(t, fmt.Sprint(err), "cancelled")
	equal(t, f.write("UPDATE t SET a = 2"), `[{"affected_rows":1}]`)
}

func TestErrorsNameTheFix(t *testing.T) {
	f := start(t, oneRow)
	for _, tool := range []string{"read_query", "write_query"} {
		for sql, want := range map[string]string{
			"SELEC 1": "syntax error", "SELECT * FROM u": "list_tables", "SELECT b FROM t": "describe_table", " -- nothing": "no SQL",
			"SELECT json('{')": "malformed JSON", "SELECT " + strings.Repeat("(", 100000): "Recursion limit",
		} {
			contains(t, f.Fail(tool, q(sql)), want)
		}
		contains(t, f.Fail(tool, args{"query": "SELECT 1", "sql": "SELECT 2"}), "only one")
	}
}

func TestSchemaTools(t *testing.T) {
	f := start(t, `CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT); CREATE TABLE "order"(a); CREATE TABLE sqlitefoo(a);
		CREATE TABLE "my table"(a TEXT NOT NULL DEFAULT 'x', b REFERENCES t(id) ON DELETE CASCADE, c AS (b + 1));
		CREATE UNIQUE INDEX i ON "my table"(b, a); CREATE VIEW v AS SELECT 1 AS one`)
	contains(t, f.Fail("describe_table", args{"table_name": "t); DROP TABLE t; --"}), "no such table")
	equal(t, f.OK("list_tables", nil), `[{"name":"my table"},
{"name":"order"},
{"name":"sqlitefoo"},
{"name":"t"}]
Views:
[{"name":"v"}]`)
	equal(t, f.OK("describe_table", args{"table_name": "order"}), `[{"cid":0,"name":"a","type":"","notnull":0,"dflt_value":null,"pk":0}]`)
	contains(t, f.OK("describe_table", args{"table_name": "v"}), `"name":"one"`)
	contains(t, f.OK("describe_table", args{"table_name": "my table"}), `"type":"TEXT","notnull":1,"dflt_value":"'x'"`, `"name":"c"`,
		"Indexes:\n"+`[{"name":"i","unique":1,"origin":"c","partial":0,"columns":"b, a"`,
		"Foreign keys:\n"+`[{"id":0,"seq":0,"from":"b","table":"t","to":"id","on_update":"NO ACTION","on_delete":"CASCADE"}]`)
}

// FuzzSkipBlank checks that what is skipped is nothing to SQLite either.
func FuzzSkipBlank(f *testing.F) {
	c, err := sqlite3.Open(":memory:")
	must(f, err)
	defer c.Close()
	for _, seed := range []string{"-- a\n;/* b */", "/*/ SELECT 1", "/**/SELECT 1", "--\rSELECT 1", "\ufeff;"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		skipped := sql[:len(sql)-len(skipBlank(sql))]
		if stmt, _, _ := c.Prepare(skipped); stmt != nil {
			stmt.Close()
			t.Errorf("%q holds a statement", skipped)
		}
	})
}

func TestDeepPagesAreThoseOfSQLite(t *testing.T) {
	f := start(t, "CREATE TABLE t AS SELECT value a, value % 9 k FROM generate_series(1, 60000)", "--max-rows=3")
	for _, c := range []struct {
		clause string
		params []int
		deep   bool
	}{
		{"ORDER BY k LIMIT 3 OFFSET 55000", nil, true},
		{"ORDER BY k DESC LIMIT 55000, 4;", nil, true},
		{"ORDER BY k LIMIT -1", nil, true},
		{"ORDER BY k LIMIT 9 OFFSET (SELECT count(*) - 2 FROM t)", nil, true},
		{"ORDER BY k LIMIT 9223372036854775807 OFFSET 70000", nil, true},
		{"WHERE a > $3 ORDER BY k LIMIT $1 OFFSET $2", []int{2, 51000, 77}, true},
		{"ORDER BY k LIMIT 0 OFFSET 55000", nil, false},
		{"ORDER BY k LIMIT 2 OFFSET 100", nil, false},
		{"ORDER BY rowid LIMIT 2 OFFSET 55000", nil, false},
	} {
		sql := "SELECT a, k FROM t " + c.clause
		call := args{"query": sql, "params": c.params}
		// write_query runs the statement as it is.
		equal(t, `[{"affected_rows":0}]`+"\nReturned:\n"+f.OK("read_query", call), f.OK("write_query", call))
		must(t, f.server.db.read(t.Context(), func(conn *sqlite3.Conn) error {
			stmt, _, err := conn.Prepare(sql)
			must(t, err)
			defer stmt.Close()
			for n, i := range bindOrder(stmt) {
				must(t, stmt.BindInt(i, c.params[n]))
			}
			if _, deep := findDeepPage(stmt, sql); deep != c.deep {
				t.Errorf("%s: deep is %v", sql, deep)
			}
			return nil
		}))
	}
}
