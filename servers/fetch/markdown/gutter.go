package markdown

import (
	"regexp"
	"strings"

	"golang.org/x/net/html"
)

// gutterClass matches the names that highlighters give to line numbers.
var gutterClass = regexp.MustCompile(
	`(?i)(^|[\s_-])(line[_-]?(no|num|number)s?|linenodiv|gutter|ln|lnt|lnr|blob-num)($|\s|-numbers|-rows)`)

// longListing is the number of lines from which a listing is a file, whose lines others refer to by number, and no
// longer an example to copy.
const longListing = 30

// separateLineNumbers keeps the numbers of a listing from reading as part of the code. It removes them, and reports
// that it did, unless the listing is long or keepAll is set. An element counts as a number only if it is named as
// one, holds nothing but digits, and stands beside code.
func separateLineNumbers(doc *html.Node, keepAll bool) (removed bool) {
	inLines := map[*html.Node][]*html.Node{} // by listing
	isColumn := map[*html.Node]bool{}        // whether a cell holds the numbers for the next
	tables := map[*html.Node]bool{}
	drop := func(n *html.Node) {
		removed = removed || hasText(n, 1)
		remove(n)
	}
	for _, n := range all(doc, isGutter) {
		cell := n
		if tag(n) != "td" {
			cell = enclosing(n, tagged("td"))
		}
		if _, known := isColumn[cell]; cell != nil && !known {
			isColumn[cell] = before(cell) == nil && isNumbers(cell) && holdsCode(after(cell))
		}
		switch listing := enclosing(n, isListing); {
		case isColumn[cell]:
			if !keepAll && cell.Parent != nil {
				tables[enclosing(cell, tagged("table"))] = true
				drop(cell)
			}
		case listing != nil && n.Data != "code" && hasText(n, 1):
			inLines[listing] = append(inLines[listing], n)
		case tag(after(n)) == "pre" && !keepAll:
			drop(n)
		}
	}
	for _, numbers := range inLines {
		for _, n := range numbers {
			if keepAll || len(numbers) >= longListing {
				replace(n, element("span", strings.Trim(text(n), ":| ")+" | "))
			} else {
				drop(n)
			}
		}
	}
	for table := range tables {
		if first(table, tagged("pre")) == nil {
			table.Data = "pre" // it has a row for each line
		}
	}
	return removed
}

func isListing(n *html.Node) bool { return tagged("pre", "code")(n) || hasClass(n, "fragment") }

func isGutter(n *html.Node) bool {
	named := gutterClass.MatchString(attr(n, "class")) || style(n, "user-select") == "none"
	return named && isNumbers(n)
}

func isNumbers(n *html.Node) bool {
	return eachText(n, func(s string) bool { return strings.Trim(s, "0123456789:| \t\n\u00a0") == "" })
}

func holdsCode(cell *html.Node) bool {
	return cell != nil && (strings.Contains(attr(cell, "class"), "code") || first(cell, tagged("pre", "code")) != nil)
}
