package fts4

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"
)

func gives(t *testing.T, c *sqlite3.Conn, sql, want string) {
	t.Helper()
	if got, err := rowsOf(c, sql); err != nil || strings.TrimSpace(got) != want {
		t.Errorf("%s gives %q, %v; want %q", sql, got, err, want)
	}
}

func fails(t *testing.T, c *sqlite3.Conn, sql, want string) {
	t.Helper()
	if err := c.Exec(sql); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s gives %v; want an error with %q", sql, err, want)
	}
}

const createS = "CREATE VIRTUAL TABLE s USING fts4(a);"

func TestPendingTermsSurviveChangesOfSchema(t *testing.T) {
	const insert = "INSERT INTO s(docid, a) VALUES (1, 'x');"
	const update = "UPDATE s SET a = 'y' WHERE docid = 1;"
	const other = "INSERT INTO s(docid, a) VALUES (1, 'y');"
	for _, script := range []string{
		"BEGIN;" + createS + "SAVEPOINT p;" + insert + "ROLLBACK TO p;" + other + "COMMIT",
		"BEGIN; SAVEPOINT p;" + createS + insert + "ROLLBACK TO p;" + createS + other + "COMMIT",
		createS + "BEGIN;" + insert + "DROP TABLE s;" + createS + other + "COMMIT",
		createS + "BEGIN;" + insert + "PRAGMA writable_schema=RESET;" + update + "COMMIT",
		createS + "BEGIN;" + insert + "CREATE TABLE t(a); ALTER TABLE t ADD b;" + update + "COMMIT",
		createS + "BEGIN;" + insert + "ALTER TABLE s RENAME TO r; ALTER TABLE r RENAME TO s;" + update + "COMMIT",
		createS + "BEGIN;" + other + "SAVEPOINT p; DROP TABLE s; ROLLBACK TO p; COMMIT",
	} {
		t.Run(script, func(t *testing.T) {
			c := inMemory(t, script)
			gives(t, c, "SELECT docid, a FROM s WHERE s MATCH 'y NOT x'", "1|y")
			gives(t, c, "PRAGMA integrity_check", "ok")
		})
	}
}

func TestAWriteThatStopsHalfWayCannotCommit(t *testing.T) {
	c := inMemory(t, createS+"INSERT INTO s VALUES ('x'), ('y'); DROP TABLE s_docsize; BEGIN")
	fails(t, c, "DELETE FROM s WHERE docid = 1", "s_docsize")
	fails(t, c, "COMMIT", "s_docsize")
	gives(t, c, "SELECT docid FROM s WHERE s MATCH 'x'", "1")
}

func TestRefusals(t *testing.T) {
	c := inMemory(t, createS+`INSERT INTO s VALUES ('x x x x x x x x x x x x');
		CREATE VIRTUAL TABLE loop USING fts4(a, content=loop); CREATE VIRTUAL TABLE bare USING fts4(a, content="");
		CREATE VIRTUAL TABLE zipped USING fts4(a, compress=zip, uncompress=unzip);
		CREATE VIRTUAL TABLE terms USING fts4aux(s_content)`)
	set(t, &maxSearchBytes, 10)
	for sql, want := range map[string]string{
		"CREATE VIRTUAL TABLE u USING fts4(tokenize=icu)":                  "unknown tokenizer: icu",
		`SELECT * FROM s WHERE s MATCH 'a:"x y"'`:                          "must be followed by a word",
		"SELECT * FROM s WHERE s MATCH 'x NEAR/99999999999 y'":             "too great",
		"SELECT * FROM s WHERE s MATCH '" + strings.Repeat("(", 999) + "'": "too deeply",
		"SELECT * FROM s WHERE s MATCH 'x'":                                "too much memory",
		"SELECT * FROM loop":                                               "from itself",
		"INSERT INTO loop(loop) VALUES ('rebuild')":                        "from itself",
		"INSERT INTO bare(bare) VALUES ('rebuild')":                        "contentless",
		"INSERT INTO zipped VALUES ('x')":                                  "no such function",
		"SELECT * FROM terms":                                              "not an FTS3 or FTS4 table",
	} {
		fails(t, c, sql, want)
	}
}

// These are the answers that SQLite documents, and does not give.
func TestHitsInCompoundQueries(t *testing.T) {
	c := inMemory(t, createS+"INSERT INTO s VALUES ('x y z x'), ('x y'), ('z w')")
	gives(t, c, "SELECT offsets(s) FROM s WHERE s MATCH 'z OR (w x NEAR/0 y)' LIMIT 1", "0 2 0 1 0 3 2 1 0 0 4 1")
	gives(t, c, "SELECT hex(matchinfo(s, 'y')) FROM s WHERE s MATCH 'y NOT (x w)' LIMIT 1", "01000000")
	gives(t, c, "SELECT hex(substr(matchinfo(s, 'x'), 5, 8)) FROM s WHERE s MATCH 'x NEAR/0 y z'", "0200000002000000")
}

func TestTheUsersTablesMayBeNamedAfterOurs(t *testing.T) {
	c := inMemory(t, createS)
	_, err := c.Config(sqlite3.DBCONFIG_DEFENSIVE, true)
	must(t, err)
	gives(t, c, "CREATE TABLE s_notes AS SELECT 1", "")
	gives(t, c, "UPDATE s_notes SET [1] = 2 RETURNING *", "2")
}

func TestADamagedIndexIsAnError(t *testing.T) {
	set(t, &nodeSize, 40)
	c := inMemory(t, `CREATE VIRTUAL TABLE s USING fts4(a, b); CREATE VIRTUAL TABLE terms USING fts4aux(s);
		INSERT INTO s SELECT 'x w' || value, 'y x' FROM generate_series(1, 70); DELETE FROM s WHERE docid % 5 = 0`)
	g := generator{Rand: rand.New(rand.NewPCG(*firstSeed, 0))}
	noticed := 0
	for range 30 * *seeds {
		table, column, _ := strings.Cut(g.pick("s_segments block", "s_segments block", "s_segdir root",
			"s_segdir "+g.pick("start_block", "leaves_end_block", "end_block", "level"), "s_stat value"), " ")
		value := fmt.Sprintf("CAST(substr(%s, 1, %d) || x'%02x' || substr(%[1]s, %[2]d + 2) AS BLOB)",
			column, g.IntN(1+g.IntN(30)), g.IntN(1+g.IntN(256)))
		value = g.pick(value, value, value, g.pick("NULL", "-1", "3", "9e18"))
		must(t, c.Exec(fmt.Sprintf("BEGIN; UPDATE OR IGNORE %s SET %s = %s WHERE rowid %% 2 = %d AND rowid >= %d",
			table, column, value, g.IntN(2), g.IntN(1+g.IntN(20)))))
		for _, sql := range []string{
			`SELECT snippet(s), offsets(s), matchinfo(s, 'xybsnal') FROM s WHERE s MATCH 'w3* OR "y x" OR x NEAR w7'`,
			"SELECT * FROM terms",
			"INSERT INTO s(s) VALUES ('integrity-check')", "INSERT INTO s(s) VALUES ('optimize')",
		} {
			if err := c.Exec(sql); errors.Is(err, sqlite3.CORRUPT) {
				noticed++
			} else if err != nil {
				t.Errorf("%s after %s = %s: %v", sql, column, value, err)
			}
		}
		must(t, c.Exec("ROLLBACK"))
	}
	if noticed == 0 {
		t.Error("no damage was noticed")
	}
	must(t, c.Exec("DELETE FROM s_segments WHERE blockid = 2"))
	gives(t, c, "PRAGMA integrity_check", "malformed inverted index for full-text table main.s")
	gives(t, c, "INSERT INTO s(s) VALUES ('rebuild')", "")
	gives(t, c, "PRAGMA integrity_check", "ok")
}
