// Package dbstat gives a connection the dbstat table, which tells what each page of the database holds.
// SQLite's own needs internals that the driver does not export, so this one reads the file.
//
// https://sqlite.org/dbstat.html
package dbstat

import (
	"errors"
	"iter"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

const declaration = `CREATE TABLE x(name TEXT, path TEXT, pageno INTEGER, pagetype TEXT, ncell INTEGER,
	payload INTEGER, unused INTEGER, mx_payload INTEGER, pgoffset INTEGER, pgsize INTEGER,
	schema TEXT HIDDEN, aggregate BOOLEAN HIDDEN)`

const nameColumn, schemaColumn, aggregateColumn = 0, 10, 11

// The columns whose "=" conditions are arguments, in the order that Filter gets them.
var argumentColumns = [...]int{nameColumn, schemaColumn, aggregateColumn}

// Register adds the table dbstat to c, and opens those that were made with CREATE VIRTUAL TABLE.
func Register(c *sqlite3.Conn) error { return register(c, nil) }

// AllowCreate lets CREATE VIRTUAL TABLE use the module until restore is called. The driver's
// modules either allow that or are a table under their own name, and SQLite's dbstat does both.
func AllowCreate(c *sqlite3.Conn) (restore func(), err error) {
	return func() { _ = Register(c) }, register(c, connect)
}

func register(c *sqlite3.Conn, create sqlite3.VTabConstructor[table]) error {
	//nolint:staticcheck // the method that replaces it needs Go 1.27
	return sqlite3.CreateModule(c, "dbstat", create, connect)
}

func connect(c *sqlite3.Conn, _, _, _ string, _ ...string) (table, error) {
	return table{c}, c.DeclareVTab(declaration)
}

type table struct{ conn *sqlite3.Conn }

func (t table) Open() (sqlite3.VTabCursor, error) { return &cursor{conn: t.conn, stop: func() {}}, nil }

// BestIndex sets one bit of IdxNum for each argument that the query gives.
func (table) BestIndex(plan *sqlite3.IndexInfo) error {
	given := 0
	for bit, column := range argumentColumns {
		for i, condition := range plan.Constraint {
			if condition.Column != column || condition.Op != sqlite3.INDEX_CONSTRAINT_EQ {
				continue
			}
			if !condition.Usable && column == nameColumn {
				continue
			} else if !condition.Usable {
				return sqlite3.CONSTRAINT // asks for a plan in which the value is known
			}
			given++
			plan.ConstraintUsage[i].ArgvIndex = given
			plan.IdxNum |= 1 << bit
			break
		}
	}
	plan.EstimatedCost = 1000 / float64(1+given)
	return nil
}

type cursor struct {
	conn *sqlite3.Conn
	next func() (page, error, bool)
	stop func()

	schema    string
	aggregate bool // one row for each table or index, not for each page

	row   page
	rowID int64
	ended bool
}

func (c *cursor) Filter(given int, _ string, values ...sqlite3.Value) error {
	arguments := [len(argumentColumns)]string{"", "main", "0"}
	for bit := range arguments {
		if given&(1<<bit) != 0 {
			arguments[bit], values = values[0].Text(), values[1:]
		}
	}
	c.schema, c.aggregate = arguments[1], arguments[2] != "0"
	if !strings.EqualFold(c.schema, "main") {
		return errors.New("dbstat describes only the schema main")
	}
	c.stop()
	c.next, c.stop = iter.Pull2(func(yield func(page, error) bool) {
		err := c.scan(arguments[0], func(p page) bool { return yield(p, nil) })
		if err != nil && !errors.Is(err, errStopped) {
			yield(page{}, err)
		}
	})
	return c.Next()
}

// scan yields the rows for one table or index, or for all if only is empty.
func (c *cursor) scan(only string, yield func(page) bool) error {
	trees, err := listTrees(c.conn)
	if err != nil {
		return err
	}
	file, err := openPages(c.conn)
	if err != nil {
		return err
	}
	defer file.close()
	for _, tree := range trees {
		if only != "" && only != tree.name {
			continue
		}
		w := walker{file: file, name: tree.name, yield: yield}
		total := page{name: tree.name}
		if c.aggregate {
			w.yield = total.add
		}
		if err := w.walk(tree.root, "/", 0); err != nil {
			return err
		}
		if c.aggregate && !yield(total) {
			break
		}
	}
	return nil
}

type tree struct {
	name string
	root int64
}

func listTrees(c *sqlite3.Conn) ([]tree, error) {
	stmt, _, err := c.Prepare("SELECT name, rootpage FROM main.sqlite_schema WHERE rootpage > 0")
	if err != nil {
		return nil, err
	}
	defer stmt.Close()
	trees := []tree{{"sqlite_schema", 1}}
	for stmt.Step() {
		trees = append(trees, tree{stmt.ColumnText(0), stmt.ColumnInt64(1)})
	}
	return trees, stmt.Err()
}

func (c *cursor) Next() error {
	row, err, ok := c.next()
	c.row, c.ended = row, !ok
	c.rowID++
	return err
}

func (c *cursor) EOF() bool             { return c.ended }
func (c *cursor) RowID() (int64, error) { return c.rowID, nil }

func (c *cursor) Close() error {
	c.stop()
	return nil
}

func (c *cursor) Column(result sqlite3.Context, column int) error {
	p := c.row
	values := [...]any{
		p.name, p.path, p.number, p.kind, p.cells, p.payload, p.unused, p.largestPayload,
		(p.number - 1) * p.size, p.size, c.schema, c.aggregate,
	}
	if c.aggregate {
		values[1], values[3], values[8] = nil, nil, nil // a sum has no path, type or offset
	}
	switch value := values[column].(type) {
	case string:
		result.ResultText(value)
	case int64:
		result.ResultInt64(value)
	case bool:
		result.ResultBool(value)
	}
	return nil
}
