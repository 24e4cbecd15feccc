//go:build linux

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"
)

// hostRows returns what the sqlite3 program gives for sql, in the form of [plainRows].
func hostRows(t *testing.T, path, sql string) string {
	t.Helper()
	needProgram(t, "sqlite3")
	out, err := exec.Command("sqlite3", "-batch", "-init", os.DevNull, "-json", path, sql).CombinedOutput()
	if err != nil {
		t.Fatalf("sqlite3 %q: %v: %s", sql, err, out)
	}
	return plainRows(t, string(out)+"[]") // it prints nothing for no rows
}

// plainRows returns the JSON at the start of text without its layout.
func plainRows(t *testing.T, text string) string {
	t.Helper()
	var rows any
	must(t, json.NewDecoder(strings.NewReader(text)).Decode(&rows))
	return jsonText(rows)
}

const documents = `INSERT INTO s(rowid, a, b) VALUES (1, 'Running dogs', 'the café is open'),
	(2, 'a dog runs', 'closed'), (3, 'cats', 'CAFÉ cafe Ünïcode')`

// Each database is made by the sqlite3 program. The server changes one copy and the program another, and both must
// then give the same answers about either copy.
func TestSameAsTheSqlite3Program(t *testing.T) {
	const many = counting + "INSERT INTO s(a, b) SELECT 'dog w' || i, 'x' || (i % 7) FROM n LIMIT 3000; "
	const change = many + "UPDATE s SET a = 'running cats' WHERE rowid = 2; DELETE FROM s WHERE rowid % 5 = 0"
	search := []string{
		`SELECT rowid r, snippet(s) s, offsets(s) o, hex(matchinfo(s, 'pcx')) m FROM s WHERE s MATCH 'run* OR cafe'`,
		`SELECT count(*) n FROM s WHERE s MATCH '(dog AND b:x3) NOT w1*'`,
		`SELECT rowid r FROM s WHERE s MATCH '"is open" OR (running NEAR/1 cats)' ORDER BY rowid DESC`,
	}
	cases := map[string]struct {
		setup, change string
		queries       []string
	}{
		"fts3":        {"CREATE VIRTUAL TABLE s USING fts3(a, b); " + documents, change, search},
		"fts4 porter": {"CREATE VIRTUAL TABLE s USING fts4(a, b, tokenize=porter); " + documents, change, search},
		"fts4 unicode61": {
			`CREATE VIRTUAL TABLE s USING FTS4(a, b, tokenize=unicode61 "remove_diacritics=2",
			prefix="2,3", order=desc); ` + documents,
			change + "; INSERT INTO s(s) VALUES ('merge=100,2'), ('optimize'), ('integrity-check')", search,
		},
		"fts4 in UTF-16": {
			"PRAGMA encoding='UTF-16be'; CREATE VIRTUAL TABLE s USING fts4(a, b); " + documents,
			change + "; ALTER TABLE s RENAME TO r; ALTER TABLE r RENAME TO s", search,
		},
		"fts4 contentless": {
			`CREATE VIRTUAL TABLE s USING fts4(content="", a, b); CREATE VIRTUAL TABLE terms USING fts4aux(s);
			CREATE VIRTUAL TABLE words USING fts3tokenize(porter)`,
			strings.Replace(documents, "rowid", "docid", 1),
			[]string{
				"SELECT docid FROM s WHERE s MATCH 'dog*'", "SELECT * FROM terms",
				"SELECT * FROM words WHERE input = 'Running dogs'",
			},
		},
		"fts4 filled by triggers": {
			`CREATE TABLE t(a); CREATE VIRTUAL TABLE s USING fts4(content=t, a);
			CREATE TRIGGER added AFTER INSERT ON t BEGIN INSERT INTO s(docid, a) VALUES (new.rowid, new.a); END;
			CREATE TRIGGER removed BEFORE DELETE ON t BEGIN DELETE FROM s WHERE docid = old.rowid; END`,
			"INSERT INTO t VALUES ('red fox'), ('red hen'); DELETE FROM t WHERE rowid = 1",
			[]string{"SELECT snippet(s) s FROM s WHERE a MATCH 'red'"},
		},
		"fts5 trigram": {
			"CREATE VIRTUAL TABLE s USING fts5(a, b, tokenize=trigram); CREATE VIRTUAL TABLE v USING fts5vocab(s, row)",
			documents,
			[]string{"SELECT highlight(s, 0, '<', '>') h FROM s('unn')", "SELECT * FROM v"},
		},
		"rtree": {
			"CREATE VIRTUAL TABLE r USING rtree(id, x0, x1, +name); " +
				"CREATE VIRTUAL TABLE i32 USING rtree_i32(id, x0, x1)",
			counting + "INSERT INTO r SELECT i, i, i + 2, 'n' || i FROM n LIMIT 500; INSERT INTO i32 VALUES (1, 2, 3)",
			[]string{
				"SELECT id, name FROM r WHERE x0 < 9 AND x1 > 7 ORDER BY 1", "SELECT *, rtreecheck('r') c FROM i32",
			},
		},
		"functions in the schema": {
			`CREATE TABLE t(a TEXT COLLATE uint CHECK (a != "no"), j TEXT DEFAULT "[4]", s TEXT AS (soundex(a)) STORED,
			r REAL AS (sqrt(j ->> 0)), h TEXT AS (hex(sha3(a))), CHECK (a REGEXP '^[a-z]')) STRICT;
			CREATE INDEX i ON t(a); CREATE VIEW v AS SELECT *, "text" k FROM t, generate_series(1, 2)`,
			`INSERT INTO t(a) VALUES ('x10'), ('x9')`,
			[]string{"SELECT * FROM v ORDER BY a, value"},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			ours, theirs := start(t, ""), start(t, "")
			hostRows(t, ours.server.db.path, c.setup)
			hostRows(t, theirs.server.db.path, c.setup+"; "+c.change)
			ours.write(c.change)
			for _, sql := range append(c.queries, "PRAGMA integrity_check") {
				want := hostRows(t, theirs.server.db.path, sql)
				if want == "[]" {
					t.Errorf("%s finds nothing", sql)
				}
				equal(t, plainRows(t, ours.read(sql)), want)
				equal(t, plainRows(t, theirs.read(sql)), want)
				equal(t, hostRows(t, ours.server.db.path, sql), want)
			}
			ours.write("VACUUM")
		})
	}
}

func TestDbstat(t *testing.T) {
	for _, pragmas := range []string{"page_size=512", "page_size=65536", "journal_mode=wal", "auto_vacuum=full"} {
		t.Run(pragmas, func(t *testing.T) {
			f := start(t, "", "--max-rows=5000")
			path := f.server.db.path
			// The program stays open, so that in WAL mode the pages are still in the log.
			openOnHost(t, path).run("PRAGMA " + pragmas + `; CREATE TABLE t(a, b); CREATE INDEX i ON t(b);
				CREATE TABLE w(a PRIMARY KEY) WITHOUT ROWID; CREATE TABLE one AS SELECT 1;
				CREATE VIRTUAL TABLE kept USING dbstat; ` +
				counting + `INSERT INTO t SELECT i, randomblob(i * i) FROM n LIMIT 300;
				INSERT INTO w SELECT b FROM t LIMIT 99; DELETE FROM t WHERE a % 3 = 0`)
			for _, sql := range []string{
				`SELECT name, path, pageno, pagetype, ncell, payload, unused, mx_payload, pgsize FROM dbstat
					WHERE pageno % 97 < 2 ORDER BY pageno LIMIT 200`,
				"SELECT name, pageno, ncell, payload, unused, mx_payload, pgsize FROM dbstat('main', 1) ORDER BY name",
				"SELECT s.name, sum(pgsize) n FROM sqlite_schema s JOIN kept USING (name) GROUP BY 1",
				"SELECT path, pgoffset FROM dbstat WHERE name = 'one'",
			} {
				equal(t, plainRows(t, f.read(sql)), hostRows(t, path, sql))
			}
			contains(t, f.write("CREATE VIRTUAL TABLE temp.s USING dbstat(main); "+
				"SELECT name FROM s, dbstat USING (name) LIMIT 1"), "sqlite_schema")
			contains(t, f.Fail("write_query", q("DELETE FROM t; SELECT * FROM dbstat")), "only what is committed")
			f.write("DROP TABLE kept")
		})
	}
}

func TestUpdateAndDeleteTakeLimit(t *testing.T) {
	for _, table := range []string{
		`"my t"(a, b)`, `"my t"(a, b, rowid DEFAULT 1)`, `"my t"(a, b, c DEFAULT 0, PRIMARY KEY (c, a)) WITHOUT ROWID`,
	} {
		for sql, want := range map[string]string{
			`DELETE FROM "my t" ORDER BY a DESC LIMIT 1`:                                              "1x 2x",
			`delete from main.[my t] AS x where x.a > 1 or b = 'limit;' /* ( */ order by a limit 1;`:  "1x 3x",
			`UPDATE OR IGNORE "my t" SET b = a IS NOT DISTINCT FROM 2 ORDER BY a LIMIT 1 OFFSET 1`:    "1x 21 3x",
			`WITH k AS (SELECT 1) DELETE FROM "my t" WHERE a NOT IN k RETURNING a ORDER BY a LIMIT 1`: "1x 3x",
			`DELETE FROM "my t" LIMIT 0; UPDATE "my t" SET b = ''';' ORDER BY a LIMIT 2; SELECT 1`:    "1'; 2'; 3x",
			`DELETE FROM "my t" WHERE a IN (SELECT a FROM "my t" ORDER BY a LIMIT 2)`:                 "3x",
		} {
			f := start(t, "CREATE TABLE "+table+`; INSERT INTO "my t"(a, b) VALUES (1, 'x'), (2, 'x'), (3, 'x')`)
			f.write(sql)
			equal(t, f.read(`SELECT group_concat(a || b, ' ' ORDER BY a) v FROM "my t"`), `[{"v":"`+want+`"}]`)
		}
	}
	f := start(t, oneRow+", (2), (3); CREATE VIEW v AS SELECT * FROM t")
	const update = "UPDATE t SET a = ? WHERE a > ? RETURNING a ORDER BY a LIMIT ?"
	equal(t, f.OK("write_query", args{"query": update, "params": []int{9, 1, 1}}),
		`[{"affected_rows":1}]`+"\nReturned:\n"+`[{"a":9}]`)
	for _, sql := range []string{"DELETE FROM v LIMIT 1", "UPDATE t SET a = 1 FROM v LIMIT 1",
		"DELETE FROM t RETURNING ? LIMIT ?", "DELETE FROM t WHERE 0 UNION SELECT 1 LIMIT 1",
	} {
		contains(t, f.Fail("write_query", q(sql)), "WHERE key IN")
	}
	contains(t, f.Fail("write_query", q("DELETE FROM u LIMIT 1")), "no such table")
	for _, sql := range []string{
		"DELETE FROM t LIMIT", "DELETE FROM t WHERE LIMIT 1", "DELETE FROM t LIMIT 1) OR (1", "DELETE LIMIT 1",
	} {
		f.Fail("write_query", q(sql))
	}
	equal(t, f.read("SELECT sum(a) a FROM t"), `[{"a":13}]`)
}

func TestWhatAnotherProgramAddedSpoilsOnlyItsOwnTables(t *testing.T) {
	f := start(t, oneRow)
	c, err := sqlite3.Open(f.server.db.path)
	must(t, err)
	must(t, c.AnyCollationNeeded())
	must(t, c.Exec(`CREATE TABLE names(n COLLATE LOCALIZED); CREATE INDEX i ON names(n); INSERT INTO names VALUES ('x');
		PRAGMA writable_schema=ON; INSERT INTO sqlite_schema VALUES
		('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING vec0(e float[4])'),
		('table', 's', 's', 0, 'CREATE VIRTUAL TABLE s USING fts4(a, tokenize=icu)')`))
	must(t, c.Close())

	contains(t, f.OK("list_tables", nil), `"names"`, `"t"`, `"v"`)
	equal(t, f.write("UPDATE t SET a = 2 LIMIT 1")+f.read("SELECT a FROM t"), `[{"affected_rows":1}][{"a":2}]`)
	contains(t, f.Fail("describe_table", args{"table_name": "v"}), "vec0", "other tables work")
	contains(t, f.Fail("read_query", q("SELECT * FROM s")), "icu", "other tables work")
	contains(t, f.Fail("read_query", q("SELECT n FROM names ORDER BY n")), "LOCALIZED", "NOT INDEXED")
	equal(t, f.read("SELECT n FROM names NOT INDEXED ORDER BY n COLLATE NOCASE"), `[{"n":"x"}]`)
}

func TestFilesThatAreNoDatabase(t *testing.T) {
	f := start(t, oneRow)
	whole, err := os.ReadFile(f.server.db.path)
	must(t, err)
	for content, want := range map[string]string{
		"x": "not a SQLite database", strings.Repeat("\x9c\x01", 4096): "encrypted",
		string(whole[:4096]): "damaged or incomplete",
	} {
		must(t, os.WriteFile(f.server.db.path, []byte(content), 0o644))
		contains(t, f.Fail("read_query", q("SELECT * FROM t")), want)
		contains(t, f.Fail("write_query", q("CREATE TABLE u(a)")), want)
		after, err := os.ReadFile(f.server.db.path)
		must(t, err)
		equal(t, string(after), content)
	}
}

// FuzzOutline checks that each token is a piece of the SQL, after the one before it.
func FuzzOutline(f *testing.F) {
	for _, seed := range []string{"a 'b''c' [d] (e (f)) ?1;g", "'", "[", `""`, ")(", "é\xff", "a--b\n/*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		end := 0
		for _, token := range outline(sql) {
			if token.text == "" || token.start < end || sql[token.start:token.end()] != token.text {
				t.Errorf("%v is misplaced", token)
			}
			end = token.end()
		}
	})
}
