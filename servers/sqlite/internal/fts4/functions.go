package fts4

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ncruces/go-sqlite3"
)

// A row is the value of the column that is named like its table, and the first argument of each function.
type row struct {
	table  *table
	search *search // nil without a MATCH
	docid  int64
}

type function func(ctx sqlite3.Context, r row, args []sqlite3.Value) error

func createFunction(c *sqlite3.Conn, name string, maxArgs int, flags sqlite3.FunctionFlag, f function) error {
	return c.CreateFunction(name, -1, flags, func(ctx sqlite3.Context, args ...sqlite3.Value) {
		var err error
		if len(args) == 0 || len(args) > maxArgs {
			err = fmt.Errorf("wrong number of arguments to function %s()", name)
		} else if r, ok := args[0].Pointer().(row); ok {
			err = f(ctx, r, args[1:])
		} else {
			err = fmt.Errorf("unable to use function %s in the requested context: "+
				"its first argument must be the name of a full-text table, in a query that does not group", name)
		}
		if err != nil {
			ctx.ResultError(err)
		}
	})
}

func (r row) key() int64 { return r.table.order.flip(r.docid) }

// hits returns where each matchable phrase ends in the row.
func (r row) hits() [][]position {
	hits := make([][]position, len(r.search.phrases))
	for i, phrase := range r.search.phrases {
		hits[i] = phrase.hits.positions(r.key())
	}
	return hits
}

// inColumn returns the part of positions that is in one column.
func inColumn(positions []position, column int) []position {
	start, _ := slices.BinarySearch(positions, positionOf(column, 0))
	end, _ := slices.BinarySearch(positions, positionOf(column+1, 0))
	return positions[start:end]
}

// texts returns that of each column, or nil for NULL.
func (r row) texts() ([]*string, error) {
	texts := make([]*string, len(r.table.columns))
	content, err := r.table.matchedContent(r.docid)
	if content == nil {
		return texts, err
	}
	defer content.release()
	for i := range texts {
		if content.ColumnType(i+1) != sqlite3.NULL {
			texts[i] = new(content.ColumnText(i + 1))
		}
	}
	return texts, nil
}

// offsets gives the column, the number in the query, the offset and the length of each term that matched.
func offsets(ctx sqlite3.Context, r row, _ []sqlite3.Value) error {
	if r.search == nil {
		ctx.ResultText("")
		return nil
	}
	texts, err := r.texts()
	if err != nil {
		return err
	}
	type termHit struct{ token, term int }
	var out []byte
	hits := r.hits()
	for column, text := range texts {
		var found []termHit
		firstTerm := 0
		for i, phrase := range r.search.phrases {
			for _, end := range inColumn(hits[i], column) {
				for n := range phrase.terms {
					found = append(found, termHit{end.token() - len(phrase.terms) + 1 + n, firstTerm + n})
				}
			}
			firstTerm += len(phrase.terms)
		}
		if text == nil || found == nil {
			continue
		}
		slices.SortFunc(found, func(a, b termHit) int { return cmp.Or(a.token-b.token, a.term-b.term) })
		for token := range r.table.tokenizer(*text) {
			for ; len(found) > 0 && found[0].token == token.number; found = found[1:] {
				out = fmt.Appendf(out, " %d %d %d %d", column, found[0].term, token.start, token.end-token.start)
			}
			if len(found) == 0 {
				break
			}
		}
		if len(found) > 0 && !r.table.external {
			return errCorrupt
		}
	}
	if out != nil {
		ctx.ResultRawText(out[1:])
	}
	return nil
}

// optimize goes through the command, because only a statement that writes joins the table to a transaction.
func optimize(ctx sqlite3.Context, r row, _ []sqlite3.Value) error {
	t := r.table
	err := t.db.conn.Exec(fmt.Sprintf("INSERT INTO %s(%s) VALUES ('optimize')",
		qualified(t.schema, t.name), sqlite3.QuoteIdentifier(t.name)))
	switch {
	case err != nil:
	case t.module.optimized:
		ctx.ResultText("Index optimized")
	default:
		ctx.ResultText("Index already optimal")
	}
	return err
}
