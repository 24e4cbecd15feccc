package markdown

import (
	"slices"
	"strings"

	"golang.org/x/net/html"
)

const (
	// maxRepeated is the size of the largest cell that is written again in each place that it spans.
	maxRepeated = 200
	// maxCellText is the size from which a cell, in a table without headers, is taken for a column of the page.
	maxCellText = 2000
)

// table writes a Markdown table if each cell fits on a line, and otherwise one cell after another.
func (r *renderer) table(n *html.Node) {
	for _, c := range children(n) {
		if !rowGroups[c.Data] && c.Data != "tr" {
			r.node(c) // the caption
		}
	}
	r.pause(blankLine)
	g := newGrid(n)
	if g.width < 2 || r.lineEnd != "" || role(n) == "presentation" || g.needsBlocks() {
		r.cellByCell(g)
	} else {
		r.pipeTable(g)
	}
}

func (g *grid) needsBlocks() bool {
	isLarge := func(n *html.Node) bool {
		return headings[n.Data] || n.Data == "table" || isCodeBlock(n) && isMultiline(n)
	}
	return slices.ContainsFunc(g.cells, func(c *cell) bool {
		return first(c.node, isLarge) != nil || g.headerRows == 0 && hasText(c.node, maxCellText)
	})
}

func (r *renderer) pipeTable(g *grid) {
	lines := map[*cell]string{}
	for _, c := range g.cells {
		lines[c] = strings.ReplaceAll(r.cellLine(c), "|", `\|`)
	}
	// Markdown has exactly one row of headers.
	r.line("| " + strings.Join(g.headers(func(c *cell) string { return lines[c] }), " | ") + " |")
	r.line("|" + strings.Repeat("---|", g.width))
	for y := g.headerRows; y < len(g.rows); y++ {
		row := make([]string, len(g.rows[y]))
		for x, c := range g.rows[y] {
			switch {
			case c == nil || x > c.x && c.columns >= g.width: // a title across the table is said once
			case len(lines[c]) <= maxRepeated || c.x == x && c.y == y:
				row[x] = lines[c]
			default:
				row[x] = c.pointer(y)
			}
		}
		if slices.ContainsFunc(row, func(s string) bool { return s != "" }) {
			r.line("| " + strings.Join(row, " | ") + " |")
		}
	}
}

// cellLine returns a cell as one line. An icon with no name may be all that tells yes from no, so its class is given.
func (r *renderer) cellLine(c *cell) string {
	line := r.inline(c.node, "<br>")
	if line != "" {
		return line
	}
	icon := first(c.node, func(n *html.Node) bool { return tagged("i", "svg")(n) && attr(n, "class") != "" })
	if icon == nil {
		return ""
	}
	return "[icon: " + oneLine(attr(icon, "class")) + "]"
}

// pointer stands for a large cell in a further place that it spans, in row y.
func (c *cell) pointer(y int) string {
	if y > c.y {
		return "(as above)"
	}
	return "(as on the left)"
}

// cellByCell puts its column's header before each cell, and a rule between rows.
func (r *renderer) cellByCell(g *grid) {
	if !g.headersAreLabels() {
		g.headerRows = 0
	}
	headers := g.headers(func(c *cell) string { return r.inline(c.node, " ") })
	for y := g.headerRows; y < len(g.rows); y++ {
		if y > g.headerRows && g.width > 1 {
			r.line("---")
		}
		for x, c := range g.rows[y] {
			if c == nil || c.x != x {
				continue
			}
			r.pause(blankLine)
			spanned := slices.Compact(slices.Clone(headers[x:min(x+c.columns, g.width)]))
			if label := strings.Join(spanned, ", "); label != "" {
				r.line("[" + label + "]")
			}
			switch {
			case c.y == y:
				r.node(c.node)
			case hasText(c.node, maxRepeated) || first(c.node, tagged("table")) != nil:
				r.line(c.pointer(y))
			default:
				r.node(c.node)
			}
		}
		r.pause(blankLine)
	}
}

// headersAreLabels reports whether the headers can be repeated before each cell with nothing lost.
func (g *grid) headersAreLabels() bool {
	if g.width < 2 || g.headerRows == len(g.rows) {
		return false
	}
	isStructure := func(n *html.Node) bool { return headings[n.Data] || n.Data == "table" }
	lastColumn := 0
	for _, c := range g.cells {
		if c.y >= g.headerRows {
			lastColumn = max(lastColumn, c.x+c.columns)
		} else if hasText(c.node, maxRepeated) || first(c.node, isStructure) != nil {
			return false
		}
	}
	return lastColumn >= g.width
}
