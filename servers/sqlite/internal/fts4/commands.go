package fts4

import (
	"errors"
	"fmt"
	"hash/maphash"
	"strconv"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// command carries out INSERT INTO t(t) VALUES (text).
func (t *table) command(text string) error {
	if err := t.flush(); err != nil {
		return err
	}
	name, value, hasValue := strings.Cut(lowerASCII(text), "=")
	first, second, hasSecond := strings.Cut(value, ",")
	if !hasSecond {
		second = "8"
	}
	x, errX := strconv.ParseUint(first, 10, 31)
	y, errY := strconv.ParseUint(second, 10, 31)
	switch {
	case name == "optimize" && !hasValue:
		return t.change(func() (err error) {
			t.module.optimized, err = t.mergeAll()
			return err
		})
	case name == "rebuild" && !hasValue:
		return t.rebuild()
	case name == "integrity-check" && !hasValue:
		return t.check()
	case name == "merge" && errX == nil && errY == nil && y >= 2:
		return t.change(func() error { return t.mergeSome(int64(x), int64(y)) })
	case name == "automerge" && errX == nil && !hasSecond:
		return t.change(func() error { return t.setAutomerge(int64(x)) })
	}
	return fmt.Errorf("%q is not a full-text command; "+
		"there are optimize, rebuild, integrity-check, merge=X,Y with Y at least 2, and automerge=N", text)
}

func (t *table) rebuild() error {
	// Content that cannot be read must be found out while the index is still there.
	rows, err := t.readContent("")
	if err != nil {
		return err
	}
	rows.release()
	return t.change(func() error {
		if err := t.clearIndex(); err != nil {
			return err
		}
		return t.eachDocument(t.index)
	})
}

// setAutomerge stores the setting for SQLite's sake. Here a level is merged when it is full.
func (t *table) setAutomerge(segments int64) error {
	if segments == 1 || segments > segmentsPerLevel {
		segments = 8
	}
	if !t.fts4 {
		if err := t.createShadow("CREATE TABLE IF NOT EXISTS", shadowTable{"stat", statColumns}); err != nil {
			return err
		}
	}
	return t.db.exec("REPLACE INTO "+t.statTable+" VALUES (?, ?)", automergeRow, segments)
}

// check compares a checksum of the index with one of the content. Without content, it checks that the index is sound.
func (t *table) check() error {
	type hit struct {
		index indexID
		term  uint64
		docid int64
		at    position
	}
	seed := maphash.MakeSeed()
	var sum uint64
	indexes, err := t.indexes()
	if err != nil {
		return err
	}
	for _, index := range indexes {
		err := t.scanIndex(index, nil, func(s *termScan) (bool, error) {
			term := maphash.Bytes(seed, s.term)
			return true, s.entries(func(e entry, positions []position) {
				for _, at := range positions {
					sum += maphash.Comparable(seed, hit{index, term, t.order.flip(e.key), at})
				}
			})
		})
		if err != nil {
			return err
		}
	}
	if t.contentless() {
		return nil
	}
	err = t.eachDocument(func(d document) error {
		t.eachTerm(d, func(index indexID, term []byte, at position) {
			sum -= maphash.Comparable(seed, hit{index, maphash.Bytes(seed, term), d.docid, at})
		})
		return nil
	})
	if err == nil && sum != 0 {
		return errCorrupt
	}
	return err
}

// Integrity serves PRAGMA integrity_check, which takes an error without a result code as a finding.
func (t *table) Integrity(schema, name string, quick int) error {
	if quick != 0 {
		return nil
	}
	err := t.flush()
	if err == nil {
		err = t.check()
	}
	switch {
	case errors.Is(err, errCorrupt):
		return fmt.Errorf("malformed inverted index for full-text table %s.%s", schema, name)
	case errors.Is(err, sqlite3.ERROR): // such as a content table that is gone
		return fmt.Errorf("cannot check full-text table %s.%s: %s", schema, name, err.Error())
	}
	return err
}
