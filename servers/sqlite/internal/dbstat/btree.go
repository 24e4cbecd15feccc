package dbstat

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"
)

// The layout of pages is that of https://sqlite.org/fileformat2.html#b_tree_pages.
const (
	fileHeaderSize = 100
	maxDepth       = 32 // SQLite takes a deeper tree for a loop

	tableBit = 0x01 // in a page's first byte; otherwise it is an index's
	leafBit  = 0x08
)

var errStopped = errors.New("the query wants no more rows")

// A page is one row of dbstat.
type page struct {
	name, path, kind string

	number, size, cells, payload, unused, largestPayload int64
}

// add sums other into p, whose number then counts pages. It always wants more.
func (p *page) add(other page) bool {
	p.number++
	p.size += other.size
	p.cells += other.cells
	p.payload += other.payload
	p.unused += other.unused
	p.largestPayload = max(p.largestPayload, other.largestPayload)
	return true
}

type cell struct {
	child          int64 // in an interior page
	payload, local int64 // its bytes in all, and on this page
	overflow       int64 // the first page of the rest
}

// A walker yields the pages of one table or index, each before those it points to.
type walker struct {
	file  *pageFile
	name  string
	yield func(page) bool
}

func (w walker) walk(number int64, path string, depth int) error {
	if depth > maxDepth {
		return sqlite3.CORRUPT
	}
	data, err := w.file.read(number)
	if err != nil {
		return err
	}
	row := page{name: w.name, path: path, number: number, size: w.file.size}
	cells, err := decode(data, w.file.usable, &row)
	if err != nil {
		return err
	}
	if !w.yield(row) {
		return errStopped
	}
	for i, c := range cells {
		if c.payload == c.local && c.child == 0 {
			continue
		}
		cellPath := fmt.Sprintf("%s%03x", path, i)
		err := w.walkOverflow(c, cellPath)
		if err == nil && c.child != 0 {
			err = w.walk(c.child, cellPath+"/", depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w walker) walkOverflow(c cell, cellPath string) error {
	room := w.file.usable - 4 // after the number of the next page
	number := c.overflow
	for i, left := 0, c.payload-c.local; left > 0; i, left = i+1, left-room {
		data, err := w.file.read(number)
		if err != nil {
			return err
		}
		if !w.yield(page{
			name: w.name, path: fmt.Sprintf("%s+%06x", cellPath, i), kind: "overflow",
			number: number, size: w.file.size, payload: min(left, room), unused: room - min(left, room),
		}) {
			return errStopped
		}
		number = uint32At(data, 0)
	}
	return nil
}

// decode fills in row's figures and returns the page's cells. An interior page's last child is a cell of its own.
func decode(data []byte, usable int64, row *page) (cells []cell, err error) {
	defer func() {
		if recover() != nil { // an offset that leads off the page
			err = sqlite3.CORRUPT
		}
	}()
	var header int64
	if row.number == 1 {
		header = fileHeaderSize
	}
	flags, pointers := data[header], header+12
	row.kind = "internal"
	if flags&leafBit != 0 {
		row.kind, pointers = "leaf", header+8
	}
	row.cells = uint16At(data, header+3)

	// Unused are the gap before the cells, the fragments among them, and a chain of free blocks in rising order.
	firstCell := (uint16At(data, header+5)-1)&0xffff + 1 // 0 stands for 65536
	row.unused = firstCell - (pointers + 2*row.cells) + int64(data[header+7])
	for last, block := int64(0), uint16At(data, header+1); block > last; last, block = block, uint16At(data, block) {
		row.unused += uint16At(data, block+2)
	}

	for i := range row.cells {
		c := decodeCell(data[uint16At(data, pointers+2*i):], flags, usable)
		row.payload += c.local
		row.largestPayload = max(row.largestPayload, c.payload)
		cells = append(cells, c)
	}
	if flags&leafBit == 0 {
		cells = append(cells, cell{child: uint32At(data, header+8)})
	}
	return cells, nil
}

func decodeCell(data []byte, flags byte, usable int64) (c cell) {
	if flags&leafBit == 0 {
		c.child, data = uint32At(data, 0), data[4:]
		if flags&tableBit != 0 {
			return c
		}
	}
	c.payload, data = cutVarint(data)
	least, most := (usable-12)*32/255-23, (usable-12)*64/255-23
	if flags&tableBit != 0 {
		_, data = cutVarint(data) // the rowid
		most = usable - 35
	}
	c.local = c.payload
	if c.payload > most {
		c.local = least + (c.payload-least)%(usable-4)
		if c.local > most {
			c.local = least
		}
		c.overflow = uint32At(data, c.local)
	}
	return c
}

// cutVarint reads up to eight bytes of seven bits, and then one of eight.
func cutVarint(data []byte) (n int64, rest []byte) {
	for i := range 8 {
		n = n<<7 | int64(data[i]&0x7f)
		if data[i] < 0x80 {
			return n, data[i+1:]
		}
	}
	return n<<8 | int64(data[8]), data[9:]
}

func uint16At(data []byte, at int64) int64 { return int64(binary.BigEndian.Uint16(data[at:])) }
func uint32At(data []byte, at int64) int64 { return int64(binary.BigEndian.Uint32(data[at:])) }
