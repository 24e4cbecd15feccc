package fts4

import "slices"

// filter returns the rows of a that are in b, or those that are not. It leaves out their positions.
func filter(a, b doclist, inB bool) doclist {
	var w listWriter
	other := b.reader(ascending)
	for r := a.reader(ascending); !r.done; r.next() {
		if other.skipTo(r.key) == inB {
			w.add(entry{key: r.key})
		}
	}
	return w.list
}

// following returns the positions in b that come straight after one in a.
func following(a, b doclist) doclist {
	var w listWriter
	var before, after []position
	var encoded []byte
	other := a.reader(ascending)
	for r := b.reader(ascending); !r.done && !other.done; r.next() {
		if !other.skipTo(r.key) {
			continue
		}
		before, _ = decodePositions(before[:0], other.positions)
		after, _ = decodePositions(after[:0], r.positions)
		after = slices.DeleteFunc(after, func(at position) bool { return !anyBetween(before, at-1, at-1) })
		if len(after) > 0 {
			encoded = encodePositions(encoded[:0], after)
			w.add(entry{r.key, encoded})
		}
	}
	return w.list
}

// near keeps the ends of a phrase that have at most distance tokens between them and another phrase. The two may
// overlap, but not end together.
func near(ends, otherEnds []position, length, otherLength, distance int) []position {
	return slices.DeleteFunc(ends, func(at position) bool {
		return !anyBetween(otherEnds, at-position(length+distance), at-1) &&
			!anyBetween(otherEnds, at+1, at+position(otherLength+distance))
	})
}

func anyBetween(positions []position, low, high position) bool {
	i, _ := slices.BinarySearch(positions, low)
	return i < len(positions) && positions[i] <= high
}

// A union gathers doclists. It joins those of like size, so that no entry is copied more than a few times.
type union []doclist

func (u *union) add(list doclist) {
	for len(*u) > 0 && len((*u)[len(*u)-1]) <= 2*len(list) {
		list = either(takeEnd((*[]doclist)(u), true), list)
	}
	if len(list) > 0 {
		*u = append(*u, list)
	}
}

func (u union) list() (all doclist) {
	for _, list := range slices.Backward(u) {
		all = either(all, list)
	}
	return all
}

func either(a, b doclist) doclist {
	if len(a) == 0 {
		return b
	}
	w := listWriter{list: make(doclist, 0, len(a)+len(b))}
	var positions []position
	var encoded []byte
	for x, y := a.reader(ascending), b.reader(ascending); !x.done || !y.done; {
		switch {
		case y.done || !x.done && x.key < y.key:
			w.add(x.entry)
			x.next()
		case x.done || y.key < x.key:
			w.add(y.entry)
			y.next()
		default:
			positions, _ = decodePositions(positions[:0], x.positions)
			positions, _ = decodePositions(positions, y.positions)
			slices.Sort(positions)
			encoded = encodePositions(encoded[:0], slices.Compact(positions))
			w.add(entry{x.key, encoded})
			x.next()
			y.next()
		}
	}
	return w.list
}
