package markdown

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html"
)

var isList = tagged("ul", "ol", "menu", "dir")

// listTypes gives the type attribute for each value of list-style-type.
var listTypes = map[string]string{
	"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A",
	"lower-roman": "i", "upper-roman": "I",
}

// list numbers items as a browser does, since the text may refer to "step 7" or "clause (c)".
func (r *renderer) list(n *html.Node) {
	for _, c := range children(n) {
		if c.Data == "div" && !isHidden(c) && slices.ContainsFunc(children(c), tagged("li")) {
			replace(c, contents(c)...) // a wrapper does not take its items out of the count
		}
	}
	number, step := 1, 1
	if hasAttr(n, "reversed") {
		number, step = 0, -1
		for _, c := range children(n) {
			if c.Data == "li" && !isHidden(c) {
				number++
			}
		}
	}
	number = intAttr(n, "start", number)
	listType := cmp.Or(listTypes[style(n, "list-style-type")], listTypes[style(n, "list-style")], attr(n, "type"))
	for c := range n.ChildNodes() {
		switch {
		case isList(c): // belongs to the item before it
			r.indented("  ", "  ", func() { r.node(c) })
		case tag(c) == "li" && n.Data == "ol" && !isHidden(c):
			number = intAttr(c, "value", number)
			r.numberedItem(c, numeral(number, cmp.Or(attr(c, "type"), listType))+". ")
			number += step
		default:
			r.node(c)
		}
	}
}

// bulletItem gives no bullet to an item with headings, which is a section or a card.
func (r *renderer) bulletItem(n *html.Node) {
	if first(n, isHeading) == nil {
		r.item(n, "- ")
		return
	}
	r.pause(blankLine)
	r.children(n)
	r.pause(blankLine)
}

func (r *renderer) numberedItem(n *html.Node, bullet string) {
	if m, ok := markOf(n); ok {
		r.marked(m, func() { r.item(n, bullet) })
	} else {
		r.item(n, bullet)
	}
}

func (r *renderer) item(n *html.Node, bullet string) {
	if previous := before(n); r.gap > newLine && (tag(previous) == "li" || tag(previous) == "dt") {
		r.gap = newLine // even after a paragraph, to keep the list together
	}
	r.indented(bullet, strings.Repeat(" ", len(bullet)), func() { r.withState(n, r.children) })
}

func intAttr(n *html.Node, key string, fallback int) int {
	value, err := strconv.ParseInt(attr(n, key), 10, 32)
	if err != nil {
		return fallback
	}
	return int(value)
}

func numeral(number int, listType string) string {
	var s string
	switch kind := strings.ToLower(listType); {
	case kind == "a" && number > 0:
		for ; number > 0; number = (number - 1) / 26 {
			s = string(rune('a'+(number-1)%26)) + s
		}
	case kind == "i" && number > 0 && number < 4000:
		s = strings.Repeat("m", number/1000) +
			romanDigit(number/100%10, "c", "d", "m") +
			romanDigit(number/10%10, "x", "l", "c") +
			romanDigit(number%10, "i", "v", "x")
	default:
		return strconv.Itoa(number)
	}
	if listType == "A" || listType == "I" {
		return strings.ToUpper(s)
	}
	return s
}

func romanDigit(digit int, one, five, ten string) string {
	switch digit {
	case 4:
		return one + five
	case 9:
		return one + ten
	}
	return strings.Repeat(five, digit/5) + strings.Repeat(one, digit%5)
}
