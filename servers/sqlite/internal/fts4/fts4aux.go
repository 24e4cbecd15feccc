package fts4

import (
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"
)

// A termsTable is an fts4aux table: it tallies each term of a full-text table, in all and by column.
type termsTable struct {
	module       *module
	conn         *sqlite3.Conn
	schema, name string // of the full-text table
}

const (
	termColumn = iota
	colColumn
	documentsColumn
	occurrencesColumn
	languageidColumn
)

func (m *module) connectTerms(c *sqlite3.Conn, _, schema, _ string, args ...string) (*termsTable, error) {
	if len(args) == 2 && sameName(schema, "temp") {
		schema, args = unquote(args[0]), args[1:]
	}
	if len(args) != 1 {
		return nil, errors.New("fts4aux takes the name of a full-text table, and in temp may take its schema first")
	}
	return &termsTable{m, c, schema, unquote(args[0])},
		c.DeclareVTab("CREATE TABLE x(term, col, documents, occurrences, languageid HIDDEN)")
}

// Destroy has nothing to remove. Having it tells the driver that these tables are made with CREATE.
func (*termsTable) Destroy() error { return nil }

// source returns the full-text table, with nothing pending. Its options decide how the index is read.
func (a *termsTable) source() (*table, error) {
	stmt, _, err := a.conn.Prepare("SELECT * FROM " + qualified(a.schema, a.name)) // makes SQLite connect to it
	if err != nil {
		return nil, err
	}
	stmt.Close()
	t := a.module.tables[keyOf(a.schema, a.name)]
	if t == nil {
		return nil, fmt.Errorf("%s is not an FTS3 or FTS4 table", a.name)
	}
	return t, t.flush()
}

func (*termsTable) BestIndex(info *sqlite3.IndexInfo) error {
	var plan []byte
	info.EstimatedCost = 20000
	used, wantsLanguage := map[byte]bool{}, false
	for i, c := range info.Constraint {
		letter := comparisons[c.Op]
		if c.Column == languageidColumn && letter == planEqual {
			letter, wantsLanguage = planLanguage, true
		} else if c.Column != termColumn || letter == 0 || !sameName(info.Collation(i), "binary") {
			continue
		}
		if c.Usable && !used[letter] {
			plan, used[letter] = append(plan, letter), true
			info.ConstraintUsage[i].ArgvIndex = len(plan)
			info.EstimatedCost /= 2
		}
	}
	switch {
	case wantsLanguage && !used[planLanguage]:
		info.EstimatedCost = lastResort
	case used[planEqual]:
		info.EstimatedCost = 5
	}
	info.IdxStr = string(plan)
	return nil
}

func (a *termsTable) Open() (sqlite3.VTabCursor, error) {
	t, err := a.source()
	return &termsCursor{table: t}, err
}

// termsPerBatch is how many rows a cursor reads ahead. It keeps no place in the segments between batches, because a
// write in the same statement may merge them away.
const termsPerBatch = 1024

type termsCursor struct {
	table    *table
	language int64
	from     []byte  // where the next batch starts
	high     *string // the last term wanted, if there is a limit
	more     bool
	batch    []termRow
	rowid    int64
}

type termRow struct {
	term   string
	column int
	tally
}

func (c *termsCursor) Filter(_ int, plan string, args ...sqlite3.Value) error {
	*c = termsCursor{table: c.table, more: true, rowid: 1}
	for i, letter := range plan {
		if letter == planLanguage {
			c.language = max(0, languageOf(args[i]))
			continue
		}
		if args[i].Type() != sqlite3.TEXT && letter != planEqual {
			continue
		}
		bound := args[i].Text()
		if letter != planHigh {
			c.from = []byte(bound)
		}
		if letter != planLow {
			c.high = &bound
		}
	}
	return c.readBatch()
}

func (c *termsCursor) readBatch() error {
	t := c.table
	c.more = false
	return t.scanIndex(t.indexID(c.language, 0), c.from, func(s *termScan) (bool, error) {
		term := string(s.term)
		if c.high != nil && term > *c.high {
			return false, nil
		}
		if len(c.batch) >= termsPerBatch {
			c.from, c.more = []byte(term), true
			return false, nil
		}
		tallies := make([]tally, 1+len(t.columns)) // the first is for all columns
		err := s.entries(func(_ entry, positions []position) {
			tallies[0].hits += uint64(len(positions))
			tallies[0].rows += uint64(min(len(positions), 1))
			addToTallies(tallies[1:], positions)
		})
		for i, tally := range tallies {
			if tally.rows > 0 {
				c.batch = append(c.batch, termRow{term, i - 1, tally})
			}
		}
		return true, err
	})
}

func (c *termsCursor) Next() error {
	c.rowid++
	if c.batch = c.batch[1:]; len(c.batch) == 0 && c.more {
		return c.readBatch()
	}
	return nil
}

func (c *termsCursor) EOF() bool             { return len(c.batch) == 0 }
func (c *termsCursor) RowID() (int64, error) { return c.rowid, nil }

func (c *termsCursor) Column(ctx sqlite3.Context, n int) error {
	switch r := c.batch[0]; {
	case n == termColumn:
		ctx.ResultText(r.term)
	case n == colColumn && r.column == anyColumn:
		ctx.ResultText("*")
	case n == colColumn:
		ctx.ResultInt(r.column)
	case n == documentsColumn:
		ctx.ResultInt64(int64(r.rows))
	case n == occurrencesColumn:
		ctx.ResultInt64(int64(r.hits))
	default:
		ctx.ResultInt64(c.language)
	}
	return nil
}
