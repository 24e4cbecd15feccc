package fts4

// segmentsPerLevel is the most that SQLite expects on one level.
const segmentsPerLevel = 16

// makeRoom lets a level take one more segment.
func (t *table) makeRoom(level int64) error {
	next, err := t.db.integer("SELECT max(idx) + 1 FROM "+t.segdirTable+" WHERE level = ?", level)
	if err != nil || next < segmentsPerLevel {
		return err
	}
	_, err = t.mergeLevel(level)
	return err
}

// mergeLevel turns the segments of a level into the newest of the next, and returns the size of that.
func (t *table) mergeLevel(level int64) (int64, error) {
	lastLevel := indexID(level / levelsPerIndex).lastLevel()
	target := min(level+1, lastLevel)
	if target != level {
		if err := t.makeRoom(target); err != nil {
			return 0, err
		}
	}
	older, err := t.db.integer("SELECT 1 FROM "+t.segdirTable+" WHERE level > ? AND level <= ? LIMIT 1",
		level, lastLevel)
	if err != nil {
		return 0, err
	}
	segments, err := t.segments(level, level)
	if err != nil {
		return 0, err
	}
	return t.merge(segments, target, older == 1)
}

// merge replaces segments with one, and returns its size. Deletions matter only while there are older segments.
func (t *table) merge(segments []segment, level int64, keepDeletions bool) (int64, error) {
	w := segmentWriter{table: t}
	var list listWriter
	err := t.scanSegments(segments, nil, func(s *termScan) (bool, error) {
		list = listWriter{order: t.order, list: list.list[:0]}
		err := s.entries(func(e entry, positions []position) {
			if keepDeletions || len(positions) > 0 {
				list.add(e)
			}
		})
		if err != nil || len(list.list) == 0 {
			return true, err
		}
		return true, w.add(s.term, list.list)
	})
	if err != nil {
		return 0, err
	}
	for _, s := range segments {
		if w.first != 0 && s.lastBlock >= w.first { // it claims blocks that did not exist
			return 0, errCorrupt
		}
		if err := t.db.exec("DELETE FROM "+t.segdirTable+" WHERE level = ? AND idx = ?", s.level, s.idx); err != nil {
			return 0, err
		}
		if s.firstLeaf == 0 {
			continue
		}
		err := t.db.exec("DELETE FROM "+t.segmentsTable+" WHERE blockid BETWEEN ? AND ?", s.firstLeaf, s.lastBlock)
		if err != nil {
			return 0, err
		}
	}
	err = w.finish(level)
	return w.leafBytes, err
}

// mergeAll leaves each index with one segment at most, and reports whether any had more.
func (t *table) mergeAll() (merged bool, err error) {
	indexes, err := t.indexes()
	if err != nil {
		return false, err
	}
	for _, index := range indexes {
		segments, err := t.segments(index.firstLevel(), index.lastLevel())
		if err == nil && len(segments) > 1 {
			merged = true
			_, err = t.merge(segments, segments[len(segments)-1].level, false)
		}
		if err != nil {
			return false, err
		}
	}
	return merged, nil
}

// mergeSome merges levels that have at least so many segments, until it has written so many blocks. Unlike SQLite,
// it finishes each level that it starts.
func (t *table) mergeSome(blocks, atLeast int64) error {
	for blocks > 0 {
		level := int64(-1)
		err := t.db.each(func(row *statement) { level = row.ColumnInt64(0) }, "SELECT level FROM "+t.segdirTable+
			" GROUP BY level HAVING count(*) >= ? ORDER BY level % ? LIMIT 1", atLeast, int64(levelsPerIndex))
		if err != nil || level < 0 {
			return err
		}
		size, err := t.mergeLevel(level)
		if err != nil {
			return err
		}
		blocks -= 1 + size/int64(nodeSize)
	}
	return nil
}
