package fts4

import (
	"bytes"
	"errors"
	"slices"
)

// maxSearchBytes bounds the doclists that one MATCH keeps. It is a variable so that tests can reach it.
var maxSearchBytes = 64 << 20

var errTooBroad = errors.New("the MATCH needs too much memory; use fewer or rarer words, or longer prefixes")

// A search is a MATCH that has been carried out. It holds no part of the database, so later writes do not disturb it.
type search struct {
	table    *table
	language int64
	query    *query   // nil if there is nothing to look for
	phrases  []*query // the matchable ones
	rows     markedList
	bytes    int
}

func (t *table) search(text string, column int, language int64) (*search, error) {
	s := &search{table: t, language: language}
	var err error
	if s.query, err = parseQuery(&t.options, text, column); s.query == nil {
		return s, err
	}
	if err := t.flush(); err != nil {
		return nil, err
	}
	rows, err := s.find(s.query)
	s.rows, s.phrases = rows.marked(), s.query.appendPhrases(nil)
	return s, err
}

// find returns the rows that match q, and fills in the hits of its phrases.
func (s *search) find(q *query) (doclist, error) {
	switch q.op {
	case opPhrase:
		list, err := s.findPhrase(q)
		q.hits = list.marked()
		return list, err
	case opNear:
		return s.findNear(q)
	}
	var rows doclist
	var alternatives union
	for i, operand := range q.operands {
		list, err := s.find(operand)
		switch {
		case err != nil:
			return nil, err
		case q.op == opOr:
			alternatives.add(list)
		case i == 0:
			rows = list
		default:
			rows = filter(rows, list, q.op == opAnd)
		}
	}
	if q.op == opOr {
		return alternatives.list(), nil
	}
	return rows, nil
}

// findPhrase returns the positions at which a phrase ends.
func (s *search) findPhrase(q *query) (ends doclist, err error) {
	for i, term := range q.terms {
		list, err := s.findTerm(term, q.column)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			list = following(ends, list)
		}
		if ends = list; len(ends) == 0 {
			break
		}
	}
	s.bytes += len(ends)
	return ends, nil
}

func (s *search) findTerm(term queryTerm, column int) (doclist, error) {
	t, text := s.table, []byte(term.text)
	index, exact := t.indexID(s.language, 0), !term.prefix
	if n := slices.Index(t.prefixes, len(text)); n >= 0 && term.prefix {
		index, exact = t.indexID(s.language, n+1), true
	}
	unwanted := func(at position) bool {
		return column != anyColumn && at.column() != column || term.first && at.token() != 0
	}
	var all union
	var encoded []byte
	size := s.bytes
	err := t.scanIndex(index, text, func(scan *termScan) (bool, error) {
		if !bytes.HasPrefix(scan.term, text) || exact && len(scan.term) > len(text) {
			return false, nil
		}
		var w listWriter
		err := scan.entries(func(e entry, positions []position) {
			if positions = slices.DeleteFunc(positions, unwanted); len(positions) > 0 {
				encoded = encodePositions(encoded[:0], positions)
				w.add(entry{e.key, encoded})
			}
		})
		if size += len(w.list); size > maxSearchBytes {
			return false, errTooBroad
		}
		all.add(w.list)
		return !exact, err
	})
	return all.list(), err
}

// findNear leaves each phrase only the hits that are part of a whole chain of near ones.
func (s *search) findNear(q *query) (doclist, error) {
	readers := make([]listReader, len(q.operands))
	for i, phrase := range q.operands {
		list, err := s.findPhrase(phrase)
		if err != nil {
			return nil, err
		}
		readers[i] = list.reader(ascending)
	}
	writers, ends := make([]listWriter, len(readers)), make([][]position, len(readers))
	var encoded []byte
rows:
	for first := &readers[0]; !first.done; first.next() {
		for i := range readers {
			if !readers[i].skipTo(first.key) {
				continue rows
			}
			ends[i], _ = decodePositions(ends[i][:0], readers[i].positions)
		}
		narrow := func(i, by int) {
			length, otherLength := len(q.operands[i].terms), len(q.operands[by].terms)
			ends[i] = near(ends[i], ends[by], length, otherLength, q.distances[min(i, by)])
		}
		for i := 1; i < len(ends); i++ {
			narrow(i, i-1)
		}
		for i := len(ends) - 2; i >= 0; i-- {
			narrow(i, i+1)
		}
		if len(ends[0]) == 0 {
			continue
		}
		for i := range writers {
			encoded = encodePositions(encoded[:0], ends[i])
			writers[i].add(entry{first.key, encoded})
		}
	}
	for i, phrase := range q.operands {
		phrase.hits = writers[i].list.marked()
	}
	return writers[0].list, nil
}

// matches reports whether a row satisfies q, which has been searched for.
func (q *query) matches(key int64) bool {
	holds := func(operand *query) bool { return operand.matches(key) }
	switch q.op {
	case opOr:
		return slices.ContainsFunc(q.operands, holds)
	case opAnd:
		return !slices.ContainsFunc(q.operands, func(operand *query) bool { return !holds(operand) })
	case opNot:
		return holds(q.operands[0]) && !slices.ContainsFunc(q.operands[1:], holds)
	case opNear:
		return holds(q.operands[0])
	}
	return len(q.hits.positions(key)) > 0
}
