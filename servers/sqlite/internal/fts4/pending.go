package fts4

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
)

// maxPendingBytes is a variable so that tests can reach it with little data.
var maxPendingBytes = 4 << 20

// termOverhead is about what a pending term costs beyond its text and entries.
const termOverhead = 96

// pending holds the changes to the index that are not yet in a segment.
type pending struct {
	terms   map[indexID]map[string]*pendingTerm
	totals  []uint64 // see readTotals; nil if they are unchanged
	bytes   int
	changes int // how many documents were recorded
}

// A pendingTerm has an entry for each change, in the order of the changes: a docid, its positions and a zero.
type pendingTerm struct {
	data   []byte // without the last zero
	change int    // the one that the last entry belongs to
	last   position
}

// eachTerm visits everything that the indexes hold of a document, and returns the number of tokens in each column.
func (t *table) eachTerm(d document, visit func(index indexID, term []byte, at position)) []uint64 {
	sizes := make([]uint64, len(d.texts))
	for column, text := range d.texts {
		for token := range t.tokenizer(beforeNUL(text)) {
			at := positionOf(column, token.number)
			visit(t.indexID(d.language, 0), token.term, at)
			for i, length := range t.prefixes {
				if len(token.term) >= length {
					visit(t.indexID(d.language, i+1), token.term[:length], at)
				}
			}
			sizes[column]++
		}
	}
	return sizes
}

// record notes that a document was added or deleted, and returns the number of tokens in each column.
func (t *table) record(d document, deleted bool) ([]uint64, error) {
	if d.language < 0 {
		return nil, t.negativeLanguage()
	}
	p := &t.pending
	if p.bytes > maxPendingBytes {
		if err := t.writePending(); err != nil {
			return nil, err
		}
	}
	p.changes++
	sizes := t.eachTerm(d, func(index indexID, text []byte, at position) {
		term := p.find(index, text)
		p.bytes -= len(term.data)
		if term.change != p.changes {
			if term.data != nil {
				term.data = append(term.data, 0)
			}
			term.data = binary.AppendUvarint(term.data, uint64(d.docid))
			term.change, term.last = p.changes, 0
		}
		if !deleted {
			term.data, term.last = appendPosition(term.data, term.last, at), at
		}
		p.bytes += len(term.data)
	})
	if !t.fts4 {
		return sizes, nil
	}
	return sizes, t.count(d, sizes, deleted)
}

func (p *pending) find(index indexID, text []byte) *pendingTerm {
	if term := p.terms[index][string(text)]; term != nil {
		return term
	}
	if p.terms == nil {
		p.terms = map[indexID]map[string]*pendingTerm{}
	}
	if p.terms[index] == nil {
		p.terms[index] = map[string]*pendingTerm{}
	}
	term := &pendingTerm{}
	p.terms[index][string(text)] = term
	p.bytes += len(text) + termOverhead
	return term
}

// doclist returns the last entry for each docid.
func (p *pendingTerm) doclist(o order) doclist {
	var entries []entry
	for d := (decoder{data: append(p.data, 0)}); d.more(); {
		entries = append(entries, entry{o.flip(int64(d.varint())), d.untilZero()})
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.key, b.key) })
	w := listWriter{order: o}
	for i, e := range entries {
		if i+1 == len(entries) || entries[i+1].key != e.key {
			w.add(e)
		}
	}
	return w.list
}

// writePending makes a segment for each index that has pending terms.
func (t *table) writePending() error {
	p := t.pending
	t.pending = pending{}
	for _, index := range slices.Sorted(maps.Keys(p.terms)) {
		if err := t.makeRoom(index.firstLevel()); err != nil {
			return err
		}
		w := segmentWriter{table: t}
		terms := p.terms[index]
		for _, term := range slices.Sorted(maps.Keys(terms)) {
			if err := w.add([]byte(term), terms[term].doclist(t.order)); err != nil {
				return err
			}
		}
		if err := w.finish(index.firstLevel()); err != nil {
			return err
		}
	}
	if p.totals == nil {
		return nil
	}
	return t.db.exec("REPLACE INTO "+t.statTable+" VALUES (?, ?)", totalsRow, encodeCounts(p.totals))
}
