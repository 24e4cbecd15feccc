package markdown

import (
	"slices"

	"golang.org/x/net/html"
)

// roleTags gives the element that each role of a table's cells stands for.
var roleTags = map[string]string{"cell": "td", "gridcell": "td", "rowheader": "td", "columnheader": "th"}

// rewriteRoleTables makes real tables of those that are built from other elements, so that each value keeps its
// column. One with text outside its cells stays as it is.
func rewriteRoleTables(doc *html.Node) {
	isTable := func(n *html.Node) bool { return role(n) == "table" || role(n) == "grid" || tag(n) == "table" }
	isRow := func(n *html.Node) bool { return role(n) == "row" }
	isCell := func(n *html.Node) bool { return roleTags[role(n)] != "" && isRow(n.Parent) }
	for _, table := range all(doc, isTable) {
		if table.Data == "table" || first(table, isTable) != nil || sizeWithout(table, isCell) > 0 {
			continue
		}
		body := element("tbody", "")
		for _, row := range all(table, isRow) {
			for _, c := range slices.DeleteFunc(children(row), func(n *html.Node) bool { return !isCell(n) }) {
				c.Data = roleTags[role(c)]
				c.Attr = append(c.Attr,
					html.Attribute{Key: "colspan", Val: attr(c, "aria-colspan")},
					html.Attribute{Key: "rowspan", Val: attr(c, "aria-rowspan")})
			}
			remove(row)
			row.Data = "tr"
			body.AppendChild(row)
		}
		table.Data = "table"
		table.AppendChild(body)
	}
}
