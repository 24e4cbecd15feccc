//go:build linux

package main

import (
	"math"
	"strconv"

	"github.com/ncruces/go-sqlite3"
)

// SQLite sorts a query that has a LIMIT by keeping the best OFFSET + LIMIT rows in a tree. That is quick while the
// tree fits in memory, and takes hours once each row is a seek on disk. Past this many rows the server
// runs the query without its LIMIT, which SQLite sorts by merging, and skips to the page itself.
const deepRows = 50_000

// A deepPage is a sorted query's LIMIT and OFFSET, and the SQL before them.
type deepPage struct {
	unlimited     string
	limit, offset int64
}

// findDeepPage looks at stmt, which was prepared from sql and has its values bound.
func findDeepPage(stmt *sqlite3.Stmt, sql string) (page deepPage, found bool) {
	tokens := outline(sql)
	limit := findWord(tokens, "LIMIT")
	if limit < 0 || findWord(tokens, "ORDER") < 0 || !isOneSelect(sql) || !needsSorting(stmt.Conn(), sql) {
		return page, false
	}
	page.unlimited = sql[:tokens[limit].start]

	// Here placeholders are replaced by their values.
	expanded := stmt.ExpandedSQL()
	clause := outline(expanded)
	clause = clause[findWord(clause, "LIMIT")+1:]
	count, skip := clause, []token(nil)
	if i := findWord(clause, "OFFSET"); i >= 0 {
		count, skip = clause[:i], clause[i+1:]
	} else if i := findWord(clause, ","); i >= 0 {
		skip, count = clause[:i], clause[i+1:]
	}
	evaluate := func(expression []token) (int64, error) {
		if len(expression) == 0 {
			return 0, nil
		}
		return strconv.ParseInt(firstValue(stmt.Conn(), "SELECT "+source(expanded, expression)), 10, 64)
	}
	n, limitErr := evaluate(count)
	offset, offsetErr := evaluate(skip)
	if n < 0 {
		n = math.MaxInt64
	}
	page.limit, page.offset = n, max(offset, 0)
	return page, limitErr == nil && offsetErr == nil && n > 0 && n > deepRows-page.offset
}

// needsSorting reports whether no index gives the order that the query asks for.
func needsSorting(c *sqlite3.Conn, sql string) bool {
	const parent, detail = 1, 3
	plan, _, err := c.Prepare("EXPLAIN QUERY PLAN " + skipBlank(sql))
	if err != nil {
		return false
	}
	defer plan.Close()
	for plan.Step() {
		if plan.ColumnInt(parent) == 0 && plan.ColumnText(detail) == "USE TEMP B-TREE FOR ORDER BY" {
			return true
		}
	}
	return false
}

// collect returns the page's rows. values are those of the whole query's placeholders, by index.
func (p deepPage) collect(c *sqlite3.Conn, values map[int]any, maxRows, maxBytes int) (rows, error) {
	stmt, _, err := c.Prepare(p.unlimited)
	if err != nil {
		return rows{}, err
	}
	defer stmt.Close()
	for i := 1; i <= stmt.BindCount(); i++ {
		if err := bindValue(stmt, i, values[i]); err != nil {
			return rows{}, err
		}
	}
	for range p.offset {
		if !stmt.Step() {
			return rows{}, stmt.Err()
		}
	}
	r, err := collect(stmt, int(min(int64(maxRows), p.limit)), maxBytes)
	r.more = r.more && int64(len(r.lines)) < p.limit
	return r, err
}
