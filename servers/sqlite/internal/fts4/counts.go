package fts4

import "encoding/binary"

// The rows of %_stat. SQLite keeps a note of its unfinished merges in row 1, and copes when that is out of date.
const (
	totalsRow    int64 = 0
	automergeRow int64 = 2
)

func encodeCounts(counts []uint64) []byte {
	var data []byte
	for _, count := range counts {
		data = binary.AppendUvarint(data, count)
	}
	return data
}

// decodeCounts returns n counts. Those that data lacks are zero.
func decodeCounts(data []byte, n int) ([]uint64, error) {
	counts := make([]uint64, n)
	d := decoder{data: data}
	for i := 0; i < n && d.more(); i++ {
		counts[i] = d.varint()
	}
	return counts, d.err()
}

// readTotals returns the number of rows, then that of tokens in each column, and last that of bytes indexed.
func (t *table) readTotals() ([]uint64, error) {
	data, err := t.db.blob("SELECT value FROM "+t.statTable+" WHERE id = ?", totalsRow)
	if err != nil {
		return nil, err
	}
	return decodeCounts(data, len(t.columns)+2)
}

// count adds a document with so many tokens in each column to the pending totals, or takes it from them.
func (t *table) count(d document, sizes []uint64, deleted bool) (err error) {
	if t.pending.totals == nil {
		if t.pending.totals, err = t.readTotals(); err != nil {
			return err
		}
	}
	var bytes uint64
	for _, text := range d.texts {
		bytes += uint64(len(text))
	}
	for i, n := range append(append([]uint64{1}, sizes...), bytes) {
		if total := &t.pending.totals[i]; deleted {
			*total -= min(*total, n)
		} else {
			*total += n
		}
	}
	return nil
}

// readSizes returns the number of tokens in each column of a row.
func (t *table) readSizes(docid int64) ([]uint64, error) {
	data, err := t.db.blob("SELECT size FROM "+t.docsizeTable+" WHERE docid = ?", docid)
	if err != nil {
		return nil, err
	}
	if len(data) == 0 {
		return nil, errCorrupt
	}
	return decodeCounts(data, len(t.columns))
}
