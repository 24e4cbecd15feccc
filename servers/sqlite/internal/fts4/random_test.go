package fts4

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
)

// A generator makes up a table s(a, b), and statements for it.
type generator struct {
	*rand.Rand
	fts4, external, languages, docsize bool
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) schema() []string {
	options := "a, b" + g.pick("", "", ", tokenize=porter", ", tokenize=unicode61")
	module := "fts3"
	if g.fts4 = g.IntN(5) > 0; g.fts4 {
		module = "fts4"
		options += g.pick("", ", order=desc") + g.pick("", `, prefix="1,3"`) + g.pick("", "", "", ", notindexed=b") +
			g.pick("", "", ", languageid=l") + g.pick("", "", "", ", matchinfo=fts3") + g.pick("", "", ", content=c")
		g.external, g.languages = strings.Contains(options, "content"), strings.Contains(options, "languageid")
		g.docsize = !strings.Contains(options, "matchinfo")
	}
	script := []string{"PRAGMA page_size=512", "CREATE VIRTUAL TABLE s USING " + module + "(" + options + ")"}
	if !g.fts4 { // this adds s_stat, and SQLite cannot commit if a rollback takes that away again
		script = append(script, "INSERT INTO s(s) VALUES ('automerge=0')")
	}
	if !g.external {
		return script
	}
	remove := " ON c BEGIN DELETE FROM s WHERE docid = old.docid; END"
	add := " ON c BEGIN INSERT INTO s(docid, a, b" + g.language(", l") + ") " +
		"VALUES (new.docid, new.a, new.b" + g.language(", new.l") + "); END"
	return append(script, "CREATE TABLE c(docid INTEGER PRIMARY KEY, a, b, l DEFAULT 0)",
		"CREATE TRIGGER bd BEFORE DELETE"+remove, "CREATE TRIGGER bu BEFORE UPDATE"+remove,
		"CREATE TRIGGER ai AFTER INSERT"+add, "CREATE TRIGGER au AFTER UPDATE"+add)
}

func (g *generator) language(sql string) string {
	if g.languages {
		return sql
	}
	return ""
}

func (g *generator) word() string {
	if g.IntN(4) == 0 {
		return fmt.Sprintf("w%d", g.IntN(1+g.IntN(900)))
	}
	return g.pick("x", "y", "z", "ab", "abc", "abd", "run", "Running", "runs", "café", "CAFE")
}

func (g *generator) text() string {
	if g.IntN(12) == 0 {
		return g.pick("NULL", "''", "12.5", "' - '", "x'782079'")
	}
	text := g.pick("", "", "(")
	for range 1 + g.IntN(1+g.IntN(50)) {
		text += g.word() + g.pick(" ", " ", ", ")
	}
	return "'" + text + "'"
}

func (g *generator) docid() string {
	if g.IntN(15) == 0 {
		return g.pick("0", "-1", "-4000000000000", "4000000000000")
	}
	return fmt.Sprint(g.IntN(120))
}

func (g *generator) write() string {
	table, conflict := "s", g.pick("", "", "OR REPLACE", "OR IGNORE", "OR FAIL")
	if g.external {
		table, conflict = "c", "" // a conflict there would skip a trigger
	}
	language := g.language(", " + g.pick("0", "0", "2"))
	switch n := g.IntN(40); {
	case n < 22:
		var rows []string
		for range 1 + g.IntN(1+g.IntN(8)) {
			rows = append(rows, "("+g.pick("NULL", g.docid())+", "+g.text()+", "+g.text()+language+")")
		}
		return fmt.Sprintf("INSERT %s INTO %s(docid, a, b%s) VALUES %s",
			conflict, table, g.language(", l"), strings.Join(rows, ", "))
	case n < 26:
		return fmt.Sprintf("UPDATE %s SET %s = %s WHERE docid %% 9 = %d", table, g.pick("a", "b"), g.text(), g.IntN(9))
	case n < 29:
		return fmt.Sprintf("UPDATE %s %s SET docid = %s%s WHERE docid = %s",
			conflict, table, g.docid(), g.language(", l = 2 - l"), g.docid())
	case n < 32:
		return fmt.Sprintf("DELETE FROM %s WHERE docid %s", table, g.pick("= "+g.docid(), "% 17 = "+g.docid()))
	case n < 33:
		return fmt.Sprintf("DELETE FROM %s WHERE docid IN (SELECT docid FROM s WHERE s MATCH 'w%d*')",
			table, g.IntN(50))
	case n < 37:
		return fmt.Sprintf("INSERT INTO s(s) VALUES ('merge=%d,%d')", 1+g.IntN(4), 2+g.IntN(3))
	case g.IntN(25) == 0:
		return "DELETE FROM " + table
	case g.IntN(5) == 0:
		return "INSERT INTO s(s) VALUES ('" + g.pick("optimize", "rebuild", "automerge=2", "automerge=0") + "')"
	}
	return "SELECT count(*) FROM s WHERE s MATCH 'x'"
}

func (g *generator) writes() []string {
	var script []string
	for range 1 + g.IntN(30) {
		if g.IntN(6) > 0 {
			script = append(script, g.write())
			continue
		}
		script = append(script, "BEGIN")
		for range g.IntN(10) {
			script = append(script, g.pick(g.write(), g.write(), g.pick("SAVEPOINT p", "SAVEPOINT p", "ROLLBACK TO p")))
		}
		script = append(script, g.pick("COMMIT", "COMMIT", "ROLLBACK"))
	}
	return script
}

func (g *generator) term() string {
	return g.pick(g.word(), g.word(), g.word(), g.pick("a*", "ab*", "run*", "w1*", "w*", "^x", "^a*"))
}

func (g *generator) phrase() string {
	return g.pick(g.term(), g.term(), g.pick("a:", "b:")+g.term(), `"`+g.term()+" "+g.term()+`"`)
}

func (g *generator) match(depth int) string {
	switch n := g.IntN(6); {
	case n == 0:
		near := g.phrase()
		for range 1 + g.IntN(2) {
			near += g.pick(" NEAR ", " NEAR/0 ", " NEAR/2 ") + g.phrase()
		}
		return near
	case n == 1 || depth == 0:
		return g.phrase()
	}
	joined := g.match(depth-1) + g.pick("  ", " AND ", " OR ", " OR ", " NOT ") + g.match(depth-1)
	return g.pick(joined, "("+joined+")")
}

// soundLetters returns those of matchinfo for which SQLite gives what it documents. Otherwise its x depends on the row
// that first asks, and its y and b count hits to the right of NOT as those of other phrases.
func soundLetters(match string) (letters string) {
	if !strings.Contains(match, "NEAR") || !compound.MatchString(match) {
		letters += "x"
	}
	if !strings.Contains(match, "NOT") {
		letters += "yb"
	}
	return letters
}

var compound = regexp.MustCompile(`AND|OR|NOT|  `)

func (g *generator) queries() []string {
	script := []string{"SELECT docid, quote(a), quote(b)" + g.language(", l") + " FROM s ORDER BY docid"}
	if g.docsize {
		script = append(script, "SELECT docid, hex(size) FROM s_docsize")
	}
	letters := "pcs"
	if g.fts4 {
		letters += "na"
	}
	if g.docsize {
		letters += "l"
	}
	for range 12 {
		match := g.match(g.IntN(3))
		columns := fmt.Sprintf("docid, offsets(s), hex(matchinfo(s, '%s')), quote(snippet(s, '[', ']', '~', %d, %d))",
			letters+soundLetters(match), g.IntN(4)/2*g.IntN(3)-1, g.IntN(24)-8)
		filter := " AND docid <> 0" // for which recent versions of SQLite report no hits
		if strings.Contains(match, "NEAR") && strings.Contains(match, "OR") {
			// In a row that the other side of OR matches, SQLite reports hits that are not near.
			columns, filter = "docid", ""
		}
		script = append(script, fmt.Sprintf("SELECT %s FROM s WHERE %s MATCH '%s' %s %s ORDER BY docid %s",
			columns, g.pick("s", "s", "s", "a"), match, g.language(g.pick("", "AND l = 2"))+filter,
			g.pick("", "", "", "AND docid > "+g.docid(), "AND docid <= "+g.docid()), g.pick("ASC", "DESC")))
	}
	return script
}
