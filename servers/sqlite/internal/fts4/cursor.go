package fts4

import (
	"math"

	"github.com/ncruces/go-sqlite3"
)

// A cursor goes through the content, or through the rows of a search.
type cursor struct {
	table   *table
	docid   int64
	done    bool
	content *statement // on the row; in a search, nil until a column is asked for

	search  *search
	match   match // what search answers
	nextKey func() (int64, bool)
}

func (t *table) Open() (sqlite3.VTabCursor, error) { return &cursor{table: t}, nil }

func (c *cursor) Close() error {
	c.content.release()
	c.content = nil
	return nil
}

func (c *cursor) Filter(column int, plan string, args ...sqlite3.Value) (err error) {
	c.Close()
	t := c.table
	r := t.readPlan(column, plan, args)
	switch {
	case r.low > r.high:
		c.done = true
		return nil
	case r.isMatch:
		err = c.startSearch(r)
	default:
		c.search = nil
		err = c.startScan(r)
	}
	if err != nil {
		return err
	}
	return c.Next()
}

func (c *cursor) startScan(r request) (err error) {
	clause, args := "ORDER BY x.rowid", []any(nil)
	if r.low != math.MinInt64 || r.high != math.MaxInt64 {
		clause, args = "WHERE x.rowid BETWEEN ? AND ? "+clause, []any{r.low, r.high}
	}
	if r.order == descending {
		clause += " DESC"
	}
	c.content, err = c.table.readContent(clause, args...)
	return err
}

func (c *cursor) startSearch(r request) error {
	t := c.table
	// The inner loop of a join asks the same again and again.
	if c.search == nil || c.match != r.match {
		found, err := t.search(r.match.text, r.match.column, r.match.language)
		if err != nil {
			return err
		}
		c.search, c.match = found, r.match
	}
	a, b := t.order.flip(r.low), t.order.flip(r.high)
	c.nextKey = c.search.rows.keys(min(a, b), max(a, b), r.order != t.order)
	return nil
}

func (c *cursor) Next() error {
	if c.search != nil {
		c.Close()
		key, found := c.nextKey()
		c.docid, c.done = c.table.order.flip(key), !found
		return nil
	}
	found, err := c.table.step(c.content)
	if c.done = !found; found {
		c.docid = c.content.ColumnInt64(0)
	}
	return err
}

func (c *cursor) EOF() bool             { return c.done }
func (c *cursor) RowID() (int64, error) { return c.docid, nil }

func (c *cursor) Column(ctx sqlite3.Context, n int) (err error) {
	switch t := c.table; {
	case n == t.selfColumn():
		ctx.ResultPointer(row{t, c.search, c.docid})
	case n == t.docidColumn():
		ctx.ResultInt64(c.docid)
	case n == t.languageColumn() && c.search != nil:
		ctx.ResultInt64(c.search.language)
	case n == t.languageColumn():
		ctx.ResultValue(c.content.ColumnValue(len(t.columns) + 1))
	default:
		if c.content == nil {
			c.content, err = t.matchedContent(c.docid)
		}
		if c.content != nil {
			ctx.ResultValue(c.content.ColumnValue(n + 1))
		}
	}
	return err
}
