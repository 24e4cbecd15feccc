package markdown

import (
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// maxColspan is the limit in the HTML standard.
const maxColspan = 1000

var rowGroups = setOf("thead tbody tfoot")

type cell struct {
	node    *html.Node
	x, y    int // of its top left corner
	columns int
}

// A grid has each cell of a table in every place that it spans.
type grid struct {
	rows       [][]*cell // nil where there is no cell
	cells      []*cell
	width      int
	headerRows int
}

func newGrid(table *html.Node) *grid {
	g := new(grid)
	// The head and foot are shown first and last, wherever they are in the source.
	for _, name := range []string{"thead", "tbody", "tfoot"} {
		for _, group := range children(table) {
			if group.Data == name {
				g.addGroup(rowsIn(group))
			}
		}
	}
	for y := range g.rows { // a span beyond the last column takes no room
		g.rows[y] = g.rows[y][:min(len(g.rows[y]), g.width)]
	}
	for g.headerRows < len(g.rows) && g.isHeaderRow(g.headerRows) {
		g.headerRows++
	}
	if g.headerRows == len(g.rows) { // a table that uses <th> throughout
		g.headerRows = min(g.headerRows, 1)
	}
	return g
}

// rowsIn also finds the rows that a template holds.
func rowsIn(group *html.Node) (rows []*html.Node) {
	for _, c := range children(group) {
		if c.Data == "tr" {
			rows = append(rows, c)
		} else {
			rows = append(rows, rowsIn(c)...)
		}
	}
	return rows
}

func (g *grid) addGroup(rows []*html.Node) {
	top := len(g.rows)
	g.rows = append(g.rows, make([][]*cell, len(rows))...)
	for i, row := range rows {
		x, y := 0, top+i
		for _, n := range children(row) {
			if n.Data != "td" && n.Data != "th" {
				continue
			}
			for x < len(g.rows[y]) && g.rows[y][x] != nil {
				x++
			}
			inheritFromRow(n, row)
			g.add(&cell{node: n, x: x, y: y, columns: min(max(intAttr(n, "colspan", 1), 1), maxColspan)})
		}
	}
}

// inheritFromRow makes a cell show that it or its row is hidden or struck out, which Markdown cannot say of a row.
func inheritFromRow(cell, row *html.Node) {
	wrap := func(wrapper *html.Node) {
		for _, c := range contents(cell) {
			remove(c)
			wrapper.AppendChild(c)
		}
		cell.AppendChild(wrapper)
	}
	if m, _ := markOf(row); m == struck {
		wrap(element("del", ""))
	}
	if isHidden(row) || isHidden(cell) {
		reveal(cell)
		span := element("span", "")
		span.Attr = []html.Attribute{{Key: "hidden"}}
		wrap(span)
	}
}

func (g *grid) add(c *cell) {
	g.cells = append(g.cells, c)
	g.width = max(g.width, c.x+1)
	bottom := len(g.rows) // a rowspan ends with its group, and 0 asks for that
	if rowspan := intAttr(c.node, "rowspan", 1); rowspan != 0 {
		bottom = min(bottom, c.y+max(rowspan, 1))
	}
	for y := c.y; y < bottom; y++ {
		if missing := c.x + c.columns - len(g.rows[y]); missing > 0 {
			g.rows[y] = append(g.rows[y], make([]*cell, missing)...)
		}
		for x := c.x; x < c.x+c.columns; x++ {
			g.rows[y][x] = c
		}
	}
}

func (g *grid) isHeaderRow(y int) bool {
	row := g.rows[y]
	inHead := func(c *cell) bool { return c != nil && tag(c.node.Parent.Parent) == "thead" }
	isHeader := func(c *cell) bool { return c != nil && c.node.Data == "th" && attr(c.node, "scope") != "row" }
	isData := func(c *cell) bool { return c != nil && !isHeader(c) && (c.x > 0 || hasText(c.node, 1)) }
	if slices.ContainsFunc(row, inHead) {
		return true
	}
	// Below the headers, one cell across the table is the title of the first group of rows.
	isTitle := y > 0 && len(row) > 0 && row[0] == row[len(row)-1]
	return !isTitle && slices.ContainsFunc(row, isHeader) && !slices.ContainsFunc(row, isData)
}

// headers returns the header of each column: those of all header rows, from the top down.
func (g *grid) headers(line func(*cell) string) []string {
	parts := make([][]string, g.width)
	for _, c := range g.cells {
		if c.y >= g.headerRows {
			break
		}
		s := line(c)
		for x := c.x; s != "" && x < min(c.x+c.columns, g.width); x++ {
			parts[x] = append(parts[x], s)
			if c.columns >= g.width {
				break // a title across the table is said once
			}
		}
	}
	headers := make([]string, g.width)
	for x := range headers {
		headers[x] = strings.Join(parts[x], " / ")
	}
	return headers
}
