//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

var errLimit = errors.New("LIMIT cannot be used in this UPDATE or DELETE; " +
	"choose the rows with WHERE key IN (SELECT key FROM ... LIMIT n)")

// rewriteLimit returns the first statement of sql in a form that the driver takes, and what follows it, if it is an
// UPDATE or DELETE with a LIMIT. Otherwise statement is empty. Debian's SQLite takes
//
//	DELETE FROM t WHERE a RETURNING b ORDER BY c LIMIT 1
//
// and runs it as this does:
//
//	DELETE FROM t WHERE (rowid) IN (SELECT rowid FROM main.t WHERE a ORDER BY c LIMIT 1) RETURNING b
func rewriteLimit(c *sqlite3.Conn, sql string) (statement, tail string, err error) {
	if !startsWith(sql, "UPDATE", "DELETE", "WITH") {
		return "", "", nil
	}
	tokens := outline(sql)
	verb := findVerb(tokens)
	if verb < 0 || !tokens[verb].is("UPDATE", "DELETE") || findWord(tokens, "LIMIT") < 0 {
		return "", "", nil
	}
	// before splits off the tokens that come before the first of the words.
	rest := tokens[verb+1:]
	before := func(words ...string) (part []token) {
		at := findWord(rest, words...)
		if at < 0 {
			at = len(rest)
		}
		part, rest = rest[:at], rest[at:]
		return part
	}
	target := before("SET", "WHERE", "RETURNING", "ORDER", "LIMIT")
	assignments := before("WHERE", "RETURNING", "ORDER", "LIMIT")
	head := tokens[:len(tokens)-len(rest)]
	where := before("RETURNING", "ORDER", "LIMIT")
	returning := before("ORDER", "LIMIT")

	switch {
	case len(target) > 1 && target[0].is("FROM"):
		target = target[1:]
	case len(target) > 2 && target[0].is("OR"): // UPDATE OR IGNORE t
		target = target[2:]
	}
	text := func(part []token) string { return source(sql, part) }
	// Moving RETURNING to the end must not change the order in which placeholders take their values.
	const placeholders = "?:@$"
	reorders := strings.ContainsAny(text(returning), placeholders) && strings.ContainsAny(text(rest), placeholders)
	// These are mistakes here, but would have a meaning in the SELECT.
	selectOnly := findWord(tokens, "GROUP", "HAVING", "UNION", "EXCEPT", "INTERSECT") >= 0
	if len(target) == 0 || joinsTables(assignments) || reorders || selectOnly {
		return "", "", errLimit
	}
	// The SELECT names the schema, or a WITH table of the same name would take the target's place there.
	var schema string
	if len(target) > 2 && target[1].is(".") {
		schema, target = unquote(target[0].text), target[2:]
	} else {
		schema = schemaOf(c, unquote(target[0].text))
	}
	key, err := rowKey(c, schema, unquote(target[0].text))
	if err != nil {
		return "", "", err
	}
	statement = fmt.Sprintf("%s WHERE (%s) IN (SELECT %[2]s FROM %s.%s %s %s) %s",
		text(head), key, sqlite3.QuoteIdentifier(schema), text(target), text(where), text(rest), text(returning))
	return statement, sql[tokens[len(tokens)-1].end():], nil
}

// joinsTables reports whether a SET clause goes on to FROM, other than in IS DISTINCT FROM.
func joinsTables(assignments []token) bool {
	for i := 1; i < len(assignments); i++ {
		if assignments[i].is("FROM") && !assignments[i-1].is("DISTINCT") {
			return true
		}
	}
	return false
}

// schemaOf returns the schema in which SQLite finds a table that is named without one.
func schemaOf(c *sqlite3.Conn, table string) string {
	sql := "SELECT schema FROM pragma_table_list(" + sqlite3.Quote(table) + ") WHERE schema = 'temp'"
	return cmp.Or(firstValue(c, sql), "main")
}

// rowKey returns the columns that tell a table's rows apart.
func rowKey(c *sqlite3.Conn, schema, table string) (string, error) {
	stmt, _, err := c.Prepare(`SELECT t.type, t.wr, c.name, c.pk
		FROM pragma_table_list(?1) AS t, pragma_table_xinfo(?1, t.schema) AS c WHERE t.schema = lower(?2)`)
	if err != nil {
		return "", err
	}
	defer stmt.Close()
	if err := errors.Join(stmt.BindText(1, table), stmt.BindText(2, schema)); err != nil {
		return "", err
	}
	var primaryKey []string
	rowidNames := []string{"rowid", "_rowid_", "oid"} // a column may have taken any of them
	for stmt.Step() {
		kind, withoutRowid, column := stmt.ColumnText(0), stmt.ColumnBool(1), stmt.ColumnText(2)
		if kind == "view" {
			return "", errLimit
		}
		if withoutRowid && stmt.ColumnBool(3) {
			primaryKey = append(primaryKey, sqlite3.QuoteIdentifier(column))
		}
		rowidNames = slices.DeleteFunc(rowidNames, func(name string) bool { return strings.EqualFold(name, column) })
	}
	switch {
	case stmt.Err() != nil:
		return "", stmt.Err()
	case len(primaryKey) > 0:
		return strings.Join(primaryKey, ", "), nil
	case len(rowidNames) == 0:
		return "", errLimit
	}
	return rowidNames[0], nil
}
