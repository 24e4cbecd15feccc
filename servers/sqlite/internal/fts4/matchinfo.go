package fts4

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/ncruces/go-sqlite3"
)

func matchinfo(ctx sqlite3.Context, r row, args []sqlite3.Value) error {
	format := "pcx"
	if len(args) > 0 && args[0].Type() != sqlite3.NULL {
		format = beforeNUL(args[0].Text())
	}
	if r.search == nil {
		ctx.ResultZeroBlob(0)
		return nil
	}
	var out []byte
	hits := r.hits()
	for _, letter := range format {
		values, err := r.info(letter, hits)
		if err != nil {
			return err
		}
		for _, value := range values {
			out = binary.NativeEndian.AppendUint32(out, uint32(value))
		}
		if len(out) > maxSearchBytes {
			return sqlite3.TOOBIG
		}
	}
	ctx.ResultBlob(out)
	return nil
}

// info returns the values for one letter of the format.
func (r row) info(letter rune, hits [][]position) (values []uint64, err error) {
	t := r.table
	columns := len(t.columns)
	switch {
	case letter == 'p':
		return []uint64{uint64(len(hits))}, nil
	case letter == 'c':
		return []uint64{uint64(columns)}, nil
	case letter == 'l' && t.docsize:
		return t.readSizes(r.docid)
	case (letter == 'n' || letter == 'a') && t.fts4:
		return t.tableInfo(letter)
	case letter == 's':
		for column := range columns {
			values = append(values, longestRun(r.search.phrases, hits, column))
		}
	case letter == 'x':
		for i, phrase := range r.search.phrases {
			for column, total := range phrase.columnTotals(columns) {
				values = append(values, uint64(len(inColumn(hits[i], column))), total.hits, total.rows)
			}
		}
	case letter == 'y':
		for _, positions := range r.search.query.appendUsable(nil, r.key(), true) {
			for column := range columns {
				values = append(values, uint64(len(inColumn(positions, column))))
			}
		}
	case letter == 'b':
		for _, positions := range r.search.query.appendUsable(nil, r.key(), true) {
			bits := make([]uint64, (columns+31)/32)
			for _, at := range positions {
				bits[at.column()/32] |= 1 << (at.column() % 32)
			}
			values = append(values, bits...)
		}
	default:
		return nil, fmt.Errorf("unrecognized matchinfo request: %c", letter)
	}
	return values, nil
}

// tableInfo returns the number of rows for n, and the average length of each column for a.
func (t *table) tableInfo(letter rune) ([]uint64, error) {
	totals, err := t.readTotals()
	if err != nil {
		return nil, err
	}
	rows, averages := totals[0], totals[1:len(totals)-1]
	if rows == 0 {
		return nil, errCorrupt
	}
	if letter == 'n' {
		return totals[:1], nil
	}
	for i, tokens := range averages {
		averages[i] = (tokens + rows/2) / rows
	}
	return averages, nil
}

// A tally counts the hits in a column, and the rows that have any.
type tally struct{ hits, rows uint64 }

func addToTallies(columns []tally, positions []position) {
	for i, at := range positions {
		columns[at.column()].hits++
		if i == 0 || positions[i-1].column() != at.column() {
			columns[at.column()].rows++
		}
	}
}

// columnTotals tallies a phrase over the whole table.
func (q *query) columnTotals(columns int) []tally {
	if q.totals != nil {
		return q.totals
	}
	q.totals = make([]tally, columns)
	if len(q.hits.marks) > 0 {
		var positions []position
		for r := q.hits.marks[0]; !r.done; r.next() {
			positions, _ = decodePositions(positions[:0], r.positions)
			addToTallies(q.totals, positions)
		}
	}
	return q.totals
}

// appendUsable adds the hits of each matchable phrase, but none for one in a part of the query that the row fails.
func (q *query) appendUsable(hits [][]position, key int64, usable bool) [][]position {
	usable = usable && q.matches(key)
	switch {
	case q.op == opPhrase && usable:
		return append(hits, q.hits.positions(key))
	case q.op == opPhrase:
		return append(hits, nil)
	}
	for _, operand := range q.matchable() {
		hits = operand.appendUsable(hits, key, usable)
	}
	return hits
}

// longestRun returns the most phrases that follow each other both in the query and in a column.
func longestRun(phrases []*query, hits [][]position, column int) (longest uint64) {
	var before []position
	var runsBefore []uint64
	for i, phrase := range phrases {
		ends := inColumn(hits[i], column)
		runs := make([]uint64, len(ends))
		for n, end := range ends {
			runs[n] = 1
			if j, found := slices.BinarySearch(before, end-position(len(phrase.terms))); found {
				runs[n] += runsBefore[j]
			}
			longest = max(longest, runs[n])
		}
		before, runsBefore = ends, runs
	}
	return longest
}
