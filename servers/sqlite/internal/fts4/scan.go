package fts4

import (
	"bytes"
	"slices"
)

// A termScan reads several segments as one.
type termScan struct {
	table     *table
	segments  []*segmentReader // the newest first
	current   []*segmentReader // those that are on term
	term      []byte           // until the next step
	lists     []listReader
	positions []position
}

// scanIndex visits the terms of an index that are not before from, until visit returns false.
func (t *table) scanIndex(index indexID, from []byte, visit func(*termScan) (bool, error)) error {
	segments, err := t.segments(index.firstLevel(), index.lastLevel())
	if err != nil {
		return err
	}
	return t.scanSegments(segments, from, visit)
}

func (t *table) scanSegments(segments []segment, from []byte, visit func(*termScan) (bool, error)) error {
	s := &termScan{table: t}
	for _, segment := range segments {
		r, err := t.openSegment(segment, from)
		if err != nil {
			return err
		}
		s.segments = append(s.segments, r)
	}
	for s.findLeastTerm() {
		if more, err := visit(s); !more || err != nil {
			return err
		}
		for _, r := range s.current {
			if err := r.next(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *termScan) findLeastTerm() bool {
	s.current = s.current[:0]
	for _, r := range s.segments {
		if r.done {
			continue
		}
		switch comparison := bytes.Compare(r.leaf.term, s.term); {
		case len(s.current) == 0 || comparison < 0:
			s.current, s.term = append(s.current[:0], r), r.leaf.term
		case comparison == 0:
			s.current = append(s.current, r)
		}
	}
	return len(s.current) > 0
}

// entries visits the newest entry of each row for the term. The positions are checked, and are none if the entry is
// a deletion. visit may overwrite them, but not keep them.
func (s *termScan) entries(visit func(entry, []position)) error {
	s.lists = s.lists[:0]
	for _, r := range s.current {
		s.lists = append(s.lists, r.list.reader(s.table.order))
	}
	for {
		newest := 0
		for i := 0; i < len(s.lists); i++ {
			switch r := &s.lists[i]; {
			case r.damaged:
				return errCorrupt
			case r.done:
				s.lists = slices.Delete(s.lists, i, i+1)
				i--
			case r.key < s.lists[newest].key:
				newest = i
			}
		}
		if len(s.lists) == 0 {
			return nil
		}
		e := s.lists[newest].entry
		positions, sound := decodePositions(s.positions[:0], e.positions)
		if !sound || len(positions) > 0 && positions[len(positions)-1].column() >= len(s.table.columns) {
			return errCorrupt
		}
		s.positions = positions
		visit(e, positions)
		for i := newest; i < len(s.lists); i++ {
			if s.lists[i].key == e.key {
				s.lists[i].next()
			}
		}
	}
}
