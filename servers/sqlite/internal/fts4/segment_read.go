package fts4

import (
	"bytes"
	"slices"
)

// levelsPerIndex is how many values of %_segdir.level belong to each index.
const levelsPerIndex = 1024

// An indexID numbers the indexes of a table: for each language, that of whole terms and then those of prefixes.
type indexID int64

func (t *table) indexID(language int64, n int) indexID {
	return indexID(language*int64(len(t.prefixes)+1) + int64(n))
}

func (i indexID) firstLevel() int64 { return int64(i) * levelsPerIndex }
func (i indexID) lastLevel() int64  { return i.firstLevel() + levelsPerIndex - 1 }

// A segment is a row of %_segdir. Its blocks are all zero if the root is its only node.
type segment struct {
	level, idx                     int64
	firstLeaf, lastLeaf, lastBlock int64
	root                           []byte
}

// segments returns those in a range of levels, the newest first.
func (t *table) segments(low, high int64) (found []segment, err error) {
	err = t.db.each(func(row *statement) {
		found = append(found, segment{
			row.ColumnInt64(0), row.ColumnInt64(1), row.ColumnInt64(2), row.ColumnInt64(3),
			row.ColumnInt64(4), // as an integer it loses the size that may follow
			row.ColumnBlob(5, nil),
		})
	}, "SELECT level, idx, start_block, leaves_end_block, end_block, root FROM "+t.segdirTable+
		" WHERE level BETWEEN ? AND ? ORDER BY level, idx DESC", low, high)
	return found, err
}

// indexes returns those that have a segment.
func (t *table) indexes() (found []indexID, err error) {
	err = t.db.each(func(row *statement) { found = append(found, indexID(row.ColumnInt64(0)/levelsPerIndex)) },
		"SELECT level FROM "+t.segdirTable+" ORDER BY level")
	return slices.Compact(found), err
}

// A nodeReader reads the terms of a node, each of which but the first is stored as a change to the one before.
type nodeReader struct {
	decoder
	height uint64
	term   []byte
}

func readNode(data []byte) nodeReader {
	n := nodeReader{decoder: decoder{data: data}}
	n.height = n.varint()
	return n
}

func (n *nodeReader) nextTerm() {
	var shared uint64
	if n.term != nil {
		shared = n.varint()
	}
	suffix := n.sized()
	if shared > uint64(len(n.term)) || bytes.Compare(suffix, n.term[shared:]) <= 0 {
		n.fail()
		return
	}
	n.term = append(n.term[:shared], suffix...)
}

func (t *table) loadNode(block int64, height uint64) (nodeReader, error) {
	data, err := t.db.blob("SELECT block FROM "+t.segmentsTable+" WHERE blockid = ?", block)
	if err != nil {
		return nodeReader{}, err
	}
	n := readNode(data)
	if n.height != height {
		n.fail()
	}
	return n, n.err()
}

// A segmentReader is on a term of a segment until it is done.
type segmentReader struct {
	table           *table
	leaf            nodeReader
	block, lastLeaf int64
	list            doclist
	done            bool
}

// openSegment starts at the first term that is not before from.
func (t *table) openSegment(s segment, from []byte) (*segmentReader, error) {
	n, block := readNode(s.root), int64(0)
	if n.damaged || (n.height == 0) != (s.firstLeaf == 0) {
		return nil, errCorrupt
	}
	for n.height > 0 {
		// Each term of an interior node leads to one more child, and no term under that child is less.
		block = int64(n.varint())
		for n.more() {
			if n.nextTerm(); bytes.Compare(n.term, from) > 0 {
				break
			}
			block++
		}
		isWrongLeaf := block < s.firstLeaf || block > s.lastLeaf || len(from) == 0 && block != s.firstLeaf
		if n.damaged || n.height == 1 && isWrongLeaf {
			return nil, errCorrupt
		}
		var err error
		if n, err = t.loadNode(block, n.height-1); err != nil {
			return nil, err
		}
	}
	r := &segmentReader{table: t, leaf: n, block: block, lastLeaf: s.lastLeaf}
	for {
		if err := r.next(); err != nil || r.done || bytes.Compare(r.leaf.term, from) >= 0 {
			return r, err
		}
	}
}

func (r *segmentReader) next() (err error) {
	var before []byte // the last term of the leaf that was left
	for !r.leaf.more() {
		if r.block >= r.lastLeaf {
			r.done = true
			return nil
		}
		r.block++
		if r.leaf.term != nil {
			before = r.leaf.term
		}
		if r.leaf, err = r.table.loadNode(r.block, 0); err != nil {
			return err
		}
	}
	r.leaf.nextTerm()
	r.list = r.leaf.sized()
	if bytes.Compare(r.leaf.term, before) <= 0 {
		return errCorrupt
	}
	return r.leaf.err()
}
