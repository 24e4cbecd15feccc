package fts4

import (
	"encoding/binary"
	"sort"
)

// An order says which way the docids in a table's doclists run.
type order int64

const (
	ascending  order = 0
	descending order = -1
)

// flip turns a docid into a key, and a key back into a docid. Keys ascend in either order.
func (o order) flip(n int64) int64 { return n ^ int64(o) }

// A doclist is a series of entries. On disk it starts with a docid. Those that a search makes start with a key, so
// they are all read as ascending.
type doclist []byte

// An entry says where a row has a term. In a segment, one without positions deletes what older segments say.
type entry struct {
	key       int64
	positions []byte
}

type listWriter struct {
	order order
	list  doclist
	last  int64
}

func (w *listWriter) add(e entry) {
	step := e.key - w.last
	if len(w.list) == 0 {
		step = w.order.flip(e.key)
	}
	w.list = append(append(binary.AppendUvarint(w.list, uint64(step)), e.positions...), 0)
	w.last = e.key
}

// A listReader is on an entry until it is done.
type listReader struct {
	entry
	decoder
	done bool
}

func (l doclist) reader(o order) listReader {
	r := listReader{decoder: decoder{data: l}, done: len(l) == 0}
	if !r.done {
		r.entry = entry{o.flip(int64(r.varint())), r.untilZero()}
		r.done = r.damaged
	}
	return r
}

func (r *listReader) next() {
	if !r.more() {
		r.done = true
		return
	}
	key := r.key + int64(r.varint())
	if key <= r.key {
		r.fail()
	}
	r.entry = entry{key, r.untilZero()}
	r.done = r.damaged
}

// skipTo moves forward to key, and reports whether the list has it.
func (r *listReader) skipTo(key int64) bool {
	for !r.done && r.key < key {
		r.next()
	}
	return !r.done && r.key == key
}

// markSpacing is the number of entries from one mark of a markedList to the next.
const markSpacing = 128

// A markedList is a doclist that can be entered anywhere.
type markedList struct {
	marks   []listReader
	current listReader
}

func (l doclist) marked() markedList {
	m := markedList{current: l.reader(ascending)}
	for r, n := m.current, 0; !r.done; n++ {
		if n%markSpacing == 0 {
			m.marks = append(m.marks, r)
		}
		r.next()
	}
	return m
}

// markBefore returns the last mark that is not after key, or else the first.
func (m *markedList) markBefore(key int64) int {
	return max(0, sort.Search(len(m.marks), func(i int) bool { return m.marks[i].key > key })-1)
}

// positions returns those of a row, if it has any.
func (m *markedList) positions(key int64) []position {
	if len(m.marks) == 0 {
		return nil
	}
	if mark := m.marks[m.markBefore(key)]; m.current.done || m.current.key > key || m.current.key < mark.key {
		m.current = mark
	}
	if !m.current.skipTo(key) {
		return nil
	}
	positions, _ := decodePositions(nil, m.current.positions)
	return positions
}

// keys gives those from low to high, or the same backwards, one at each call.
func (m *markedList) keys(low, high int64, backwards bool) func() (int64, bool) {
	marks := m.marks[m.markBefore(low):min(m.markBefore(high)+1, len(m.marks))]
	var batch []int64
	return func() (int64, bool) {
		for len(batch) == 0 {
			if len(marks) == 0 {
				return 0, false
			}
			r := takeEnd(&marks, backwards)
			for n := 0; n < markSpacing && !r.done && r.key <= high; n++ {
				if r.key >= low {
					batch = append(batch, r.key)
				}
				r.next()
			}
		}
		return takeEnd(&batch, backwards), true
	}
}

// takeEnd removes and returns the first item, or the last.
func takeEnd[T any](items *[]T, last bool) (item T) {
	if n := len(*items); last {
		item, *items = (*items)[n-1], (*items)[:n-1]
	} else {
		item, *items = (*items)[0], (*items)[1:]
	}
	return item
}
