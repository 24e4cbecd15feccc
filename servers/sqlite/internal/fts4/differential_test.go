package fts4

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	firstSeed = flag.Uint64("first-seed", 0, "where TestTakingTurnsWithSQLite starts")
	seeds     = flag.Uint64("seeds", 8, "how many tables it tries")
)

// We and the sqlite3 program take turns to write one file, and the program alone makes the same writes to another.
// After each turn, both must find the shared file sound, and answer from it as the program does from its own.
func TestTakingTurnsWithSQLite(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
			set(t, &nodeSize, []int{24, 100, 477}[g.IntN(3)])
			set(t, &maxPendingBytes, []int{1000, 1 << 20}[g.IntN(2)])
			shared, reference := filepath.Join(t.TempDir(), "shared"), filepath.Join(t.TempDir(), "reference")
			schema := g.schema()
			t.Log(schema[1])
			for turn := range 6 {
				writes := g.writes()
				if turn == 0 {
					writes = append(schema, writes...)
				}
				// Small pages make SQLite's trees deep. But it only estimates for a term that fills many pages.
				checks := slices.Concat([]string{"PRAGMA page_size=8192", "VACUUM"}, g.queries(),
					[]string{"INSERT INTO s(s) VALUES ('integrity-check')", "PRAGMA page_size=512", "VACUUM"})
				want := theirs(t, reference, slices.Concat(writes, checks))
				wantWrites, wantChecks := want[:len(writes)], want[len(writes):]
				if slices.Contains(wantChecks, failed) {
					t.Fatalf("SQLite fails on its own: %s", checks[slices.Index(wantChecks, failed)])
				}
				writer := ours
				if g.IntN(5) < 2 {
					writer = theirs
				}
				agree(t, "writing", writes, writer(t, shared, writes), wantWrites)
				agree(t, "SQLite reading", checks, theirs(t, shared, checks), wantChecks)
				agree(t, "our reading", checks, ours(t, shared, checks), wantChecks)
				if t.Failed() {
					t.Fatalf("in turn %d", turn)
				}
			}
		})
	}
}

// SQLite's merge stops part-way, leaving a segment that it means to add to and others that it has cut short.
func TestUnfinishedMerges(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	fill := func(from int) string {
		return fmt.Sprintf("REPLACE INTO s(docid, a) SELECT value, printf('%%.40c%%d x', 'w', value * 7 + %d) "+
			"FROM generate_series(%[1]d, 1500, 2)", from)
	}
	checks := []string{
		"INSERT INTO s(s) VALUES ('integrity-check')", "SELECT * FROM terms",
		"SELECT sum((SELECT sum(docid) FROM s WHERE s MATCH term)) FROM terms WHERE col = '*'",
	}
	theirs(t, path, []string{
		"PRAGMA page_size=512", "CREATE VIRTUAL TABLE s USING fts4(a)", "CREATE VIRTUAL TABLE terms USING fts4aux(s)",
	})
	writes := []string{fill(5), "DELETE FROM s WHERE docid % 3 = 0", "INSERT INTO s(s) VALUES ('merge=1,2')"}
	for i, write := range writes {
		unfinished := theirs(t, path, []string{
			fill(i), fill(i + 1), fill(i + 2), "INSERT INTO s(s) VALUES ('merge=9,2')",
			"SELECT count(*) > 0 FROM s_segdir WHERE end_block LIKE '% -%'",
		})[4]
		if unfinished != "1\n" {
			t.Fatal("SQLite finished its merge")
		}
		for _, step := range []func() []string{
			func() []string { return ours(t, path, []string{write}) },
			func() []string { return theirs(t, path, []string{"INSERT INTO s(s) VALUES ('merge=5,2')"}) },
		} {
			result, want := step(), theirs(t, path, checks)
			if slices.Contains(append(result, want...), failed) {
				t.Fatalf("something failed after %s", write)
			}
			agree(t, write, checks, ours(t, path, checks), want)
		}
	}
}

// Queries are made of any pieces, so most are odd and many are malformed.
func TestQuerySyntax(t *testing.T) {
	g := generator{Rand: rand.New(rand.NewPCG(*firstSeed, 0))}
	for _, table := range []string{"fts3(a, b)", "fts4(a, b, tokenize=unicode61)"} {
		script := []string{
			"CREATE VIRTUAL TABLE s USING " + table,
			"INSERT INTO s VALUES ('x y z a', 'b or x'), ('y xx', 'z near 1 and'), ('b x', 'y'), ('z', 'not a y x')",
		}
		for range 100 * *seeds {
			var match string
			for range 1 + g.IntN(7) {
				match += g.pick("x", "y", "z", "x", "y", "AND", "OR", "NOT", "NEAR", "NEAR/1", "or", "(", ")", `"`, "*",
					"^", "-", "a:", "B:", `"x y"`, "(x OR z)", `""`) + g.pick(" ", " ", "")
			}
			if !strings.Contains(match, `:"`) && !strings.Contains(match, ":(") && !strings.Contains(match, ":)") {
				script = append(script, "SELECT docid, hex(matchinfo(s, 'p')) FROM s WHERE s MATCH '"+match+"'")
			}
		}
		sameAsSQLite(t, script...)
	}
}

func TestDeclarations(t *testing.T) {
	var script []string
	for _, table := range []string{
		"fts3", "fts4()", `FTS4(a int, "b c" text, [d], 'e''f', é$)`, "fts3(a, x=y, tokenize porter, tokenize=simple)",
		`fts4(a, tokenize = "unicode61" 'tokenchars=-')`, `fts4(a, PREFIX='2,0,3', Order=DESC, languageid="l")`,
		"fts4(content=c)", "fts4(content=c, languageid=l)", "fts4(a, b, notindexed=B, matchinfo=FTS3)",
		"fts4(a, compress=upper, uncompress=lower)", `fts4(a, prefix="")`,
		// These are refused.
		"fts4(a, x=y)", "fts4(a, a)", "fts4(docid)", "fts4(s)", "fts4(a, prefix=x)", "fts4(a, order=up)",
		"fts4(a, matchinfo=fts4)", "fts4(a, notindexed=b)", "fts4(a, compress=upper)", "fts4(content=gone)",
		"fts4(tokenize=PORTER)", "fts4(tokenize=unicode61 x)", "fts4(tokenize=porter, tokenize=simple)",
	} {
		script = append(script, "CREATE VIRTUAL TABLE s USING "+table, "SELECT name FROM pragma_table_info('s')",
			"INSERT INTO s(docid, a) VALUES (7, 'Well-running é')", "SELECT * FROM s", "SELECT hex(value) FROM s_stat",
			"SELECT level, idx, end_block, hex(root) FROM s_segdir", "ALTER TABLE s RENAME TO [r']",
			"SELECT name, sql FROM sqlite_master", "DROP TABLE [r']", "SELECT name FROM sqlite_master")
	}
	sameAsSQLite(t, append([]string{"CREATE TABLE c(a, l)"}, script...)...)
}

func TestOddStatements(t *testing.T) {
	const state = "SELECT docid, quote(a), last_insert_rowid() FROM s WHERE s MATCH 'x'"
	sameAsSQLite(t, "CREATE VIRTUAL TABLE s USING fts4(a)", "CREATE VIRTUAL TABLE temp.terms USING fts4aux(main, s)",
		"INSERT INTO s(docid, a) VALUES ('5', 'x'), (6.0, 'x y' || char(0) || ' z')", state,
		"INSERT INTO s(docid, a) VALUES (1.5, 'x')", "INSERT INTO s(docid, a) VALUES ('no', 'x')",
		"INSERT INTO s(docid, rowid, a) VALUES (1, 2, 'x')", "INSERT INTO s(rowid, a) VALUES (5, 'x')",
		"INSERT INTO s(rowid, a) VALUES (-9223372036854775808, 'x'), (9223372036854775807, 'y')",
		"UPDATE s SET rowid = 50 WHERE docid = 5", "UPDATE s SET docid = NULL WHERE docid = 5",
		"SELECT docid FROM s WHERE docid IN ('5', 6.0, 6.5, NULL, 'x')", "SELECT docid FROM s WHERE docid > 5.5",
		"SELECT docid FROM s WHERE s MATCH NULL", "SELECT docid FROM s WHERE s MATCH 'x' AND s MATCH 'y'",
		"SELECT docid FROM s WHERE s MATCH 'y' OR docid = 5 ORDER BY 1",
		"SELECT column1, docid FROM (VALUES ('x'), ('y')) JOIN s ON s MATCH column1 ORDER BY 1, 2",
		"SELECT quote(snippet(s)), quote(offsets(s)), quote(matchinfo(s)), quote(s) FROM s",
		"SELECT snippet(a) FROM s", "SELECT matchinfo(s, 'q') FROM s WHERE s MATCH 'x'",
		"SELECT snippet(s, '[', ']', '~', -1, 99) FROM s WHERE s MATCH 'x' AND docid = 5",
		"SELECT * FROM terms", "SELECT * FROM terms WHERE term > 'x'", "SELECT * FROM terms WHERE term = 'x'",
		"SELECT optimize(s) FROM s LIMIT 1", "SELECT optimize(s) FROM s LIMIT 1", "INSERT INTO s(s) VALUES ('no')",
		"INSERT INTO s(s) VALUES ('merge=1,1')", "INSERT INTO s(s) VALUES ('integrity-check')",

		`CREATE VIRTUAL TABLE bare USING fts4(a, content="")`, "INSERT INTO bare VALUES ('x')",
		"INSERT INTO bare(docid, a) VALUES (1, 'x'), (1, 'y x')", "DELETE FROM bare WHERE bare MATCH 'x'",
		"SELECT docid, hex(matchinfo(bare, 'xnal')) FROM bare WHERE a MATCH 'x'", "SELECT * FROM bare",
		"SELECT snippet(bare) FROM bare WHERE a MATCH 'x'",

		"CREATE TABLE c(a)", "INSERT INTO c VALUES ('x y'), ('z x')", "CREATE VIRTUAL TABLE e USING fts4(content=c)",
		"INSERT INTO e(e) VALUES ('rebuild')", "DELETE FROM c WHERE rowid = 1", "UPDATE c SET a = 'q'",
		"SELECT docid, quote(a), quote(snippet(e)), quote(offsets(e)) FROM e WHERE e MATCH 'x'",
		"INSERT INTO e(e) VALUES ('integrity-check')")
}
