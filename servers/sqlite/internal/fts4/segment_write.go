package fts4

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// nodeSize lets a node fit in a page of the default size. It is a variable so that tests can make deep trees.
var nodeSize = 4096 - 35

// A nodeWriter builds one node.
type nodeWriter struct {
	data, last []byte
}

func sharedLength(a, b []byte) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func appendSized(data, field []byte) []byte {
	return append(binary.AppendUvarint(data, uint64(len(field))), field...)
}

// overflows reports whether so many more bytes, with their lengths, belong in another node. A first term always fits.
func (n *nodeWriter) overflows(bytes int) bool {
	return len(n.last) > 0 && len(n.data)+bytes+6 > nodeSize
}

func (n *nodeWriter) addTerm(term []byte) {
	shared := sharedLength(n.last, term)
	if len(n.last) > 0 {
		n.data = binary.AppendUvarint(n.data, uint64(shared))
	}
	n.data = appendSized(n.data, term[shared:])
	n.last = append(n.last[:0], term...)
}

// A segmentWriter makes a segment of terms that come in order. It stores each leaf when that is full, and keeps only
// the few bytes that tell it from the one before. Nothing else may add blocks until it finishes.
type segmentWriter struct {
	table       *table
	leaf        nodeWriter
	dividers    [][]byte // one between each two leaves
	first, last int64    // the blocks stored so far
	leafBytes   int64
}

func (w *segmentWriter) add(term []byte, list doclist) error {
	if w.leaf.overflows(len(term) + len(list)) {
		w.dividers = append(w.dividers, slices.Clone(term[:sharedLength(w.leaf.last, term)+1]))
		w.leafBytes += int64(len(w.leaf.data))
		if err := w.store(w.leaf.data); err != nil {
			return err
		}
		w.leaf = nodeWriter{w.leaf.data[:0], w.leaf.last[:0]}
	}
	if len(w.leaf.data) == 0 {
		w.leaf.data = append(w.leaf.data, 0) // the height
	}
	w.leaf.addTerm(term)
	w.leaf.data = appendSized(w.leaf.data, list)
	return nil
}

func (w *segmentWriter) store(node []byte) (err error) {
	t := w.table
	if w.first == 0 {
		// An unfinished merge of SQLite's has a row at the end of the blocks that it reserves, so this skips them.
		if w.last, err = t.db.integer("SELECT max(blockid) FROM " + t.segmentsTable); err != nil {
			return err
		}
		if w.last < 0 || w.last > math.MaxInt64/2 {
			return errCorrupt
		}
		w.first = w.last + 1
	}
	w.last++
	return t.db.exec("INSERT INTO "+t.segmentsTable+" VALUES (?, ?)", w.last, node)
}

// finish makes the segment the newest of a level, unless it has no terms.
func (w *segmentWriter) finish(level int64) (err error) {
	t, root, lastLeaf := w.table, w.leaf.data, int64(0)
	if len(root) == 0 {
		return nil
	}
	w.leafBytes += int64(len(root))
	if len(w.dividers) > 0 {
		if err := w.store(root); err != nil {
			return err
		}
		lastLeaf = w.last
		if root, err = w.storeInterior(); err != nil {
			return err
		}
	}
	idx, err := t.db.integer("SELECT max(idx) + 1 FROM "+t.segdirTable+" WHERE level = ?", level)
	if err != nil {
		return err
	}
	return t.db.exec("INSERT INTO "+t.segdirTable+" VALUES (?, ?, ?, ?, ?, ?)",
		level, idx, w.first, lastLeaf, fmt.Sprintf("%d %d", w.last, w.leafBytes), root)
}

// storeInterior builds the tree above the leaves, one height at a time, and returns its root.
func (w *segmentWriter) storeInterior() ([]byte, error) {
	dividers, child := w.dividers, w.first
	for height := byte(1); ; height++ {
		start := func() nodeWriter { return nodeWriter{data: binary.AppendUvarint([]byte{height}, uint64(child))} }
		node, firstNode := start(), w.last+1
		var above [][]byte
		for _, divider := range dividers {
			child++
			if !node.overflows(len(divider)) {
				node.addTerm(divider)
				continue
			}
			if err := w.store(node.data); err != nil {
				return nil, err
			}
			node, above = start(), append(above, divider)
		}
		if len(above) == 0 {
			return node.data, nil
		}
		if err := w.store(node.data); err != nil {
			return nil, err
		}
		dividers, child = above, firstNode
	}
}
