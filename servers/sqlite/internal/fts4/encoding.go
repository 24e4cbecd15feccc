package fts4

import (
	"bytes"
	"encoding/binary"
	"math"
)

// A decoder reads data that may be damaged. After a fault it has no more, and gives zeros.
type decoder struct {
	data    []byte
	damaged bool
}

func (d *decoder) more() bool { return len(d.data) > 0 }

func (d *decoder) fail() { d.data, d.damaged = nil, true }

func (d *decoder) err() error {
	if d.damaged {
		return errCorrupt
	}
	return nil
}

func (d *decoder) varint() uint64 {
	value, n := binary.Uvarint(d.data)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.data = d.data[n:]
	return value
}

// sized reads a length, which may not be zero, and that many bytes.
func (d *decoder) sized() []byte {
	n := d.varint()
	if n == 0 || n > uint64(len(d.data)) {
		d.fail()
		return nil
	}
	field := d.data[:n:n]
	d.data = d.data[n:]
	return field
}

// untilZero reads varints up to a zero. No other varint has a zero byte.
func (d *decoder) untilZero() []byte {
	n := bytes.IndexByte(d.data, 0)
	if n < 0 {
		d.fail()
		return nil
	}
	field := d.data[:n:n]
	d.data = d.data[n+1:]
	return field
}

// A position is a column and the number of a token in it. Positions compare as they come in a row, and those in
// different columns are further apart than any distance that a query can name.
type position int64

const columnShift = 40

func positionOf(column, token int) position { return position(column)<<columnShift + position(token) }

func (p position) column() int { return int(p >> columnShift) }
func (p position) token() int  { return int(p & (1<<columnShift - 1)) }

// In a list of positions, 0 ends it and 1 announces a column, so the steps between tokens are stored plus 2.
const (
	columnMarker = 1
	stepBias     = 2
)

// appendPosition adds next to a list whose last position is last, or 0 if it is empty.
func appendPosition(list []byte, last, next position) []byte {
	if next.column() != last.column() {
		list = binary.AppendUvarint(append(list, columnMarker), uint64(next.column()))
		last = positionOf(next.column(), 0)
	}
	return binary.AppendUvarint(list, uint64(next-last)+stepBias)
}

func encodePositions(list []byte, positions []position) []byte {
	var last position
	for _, next := range positions {
		list, last = appendPosition(list, last, next), next
	}
	return list
}

// decodePositions appends those in list to positions, and reports whether the list is sound.
func decodePositions(positions []position, list []byte) ([]position, bool) {
	d := decoder{data: list}
	var last position
	for d.more() {
		step := d.varint()
		if step == columnMarker {
			column := d.varint()
			if column <= uint64(last.column()) || column > math.MaxInt16 {
				return positions, false
			}
			last, step = positionOf(int(column), 0), d.varint()
		}
		if step < stepBias || step-stepBias > uint64(math.MaxInt32-last.token()) {
			return positions, false
		}
		last += position(step - stepBias)
		positions = append(positions, last)
	}
	return positions, true
}
