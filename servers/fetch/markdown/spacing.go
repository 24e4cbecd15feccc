package markdown

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/html"
)

var (
	// boxes are drawn apart from the words beside them.
	boxes = setOf("button select option textarea progress meter iframe frame embed object video audio area")
	// wholes are never part of one word with the element beside them.
	wholes = setOf("a label time data output")
	// inWords are the elements that may style part of a word.
	inWords = setOf("b strong i em u s del ins mark font big sub sup var code tt ruby rb rt wbr")

	blockDisplays = setOf("block flex grid list-item table table-row")
	rowRoles      = setOf("row listitem paragraph tabpanel")
	cellRoles     = setOf("cell gridcell columnheader rowheader tab button option")

	// keepsLines are the values of white-space under which a line end in the source is one on the page.
	keepsLines = setOf("pre pre-wrap pre-line break-spaces")
)

// whiteSpace returns the value of white-space that n sets by its style or by a Tailwind class, if any.
func whiteSpace(n *html.Node) string {
	mode := style(n, "white-space")
	for class := range strings.FieldsSeq(attr(n, "class")) {
		name, ok := strings.CutPrefix(class, "whitespace-")
		if ok && mode == "" && (keepsLines[name] || name == "normal" || name == "nowrap") {
			mode = name
		}
	}
	return mode
}

// gapAround returns what separates n from whatever is on either side.
func gapAround(n *html.Node) gap {
	switch display := style(n, "display"); {
	case n.Data == "li" || n.Data == "dd" || isList(n) && tag(n.Parent) == "li":
		return newLine
	case blocks[n.Data]:
		return blankLine
	case blockDisplays[display] || rowRoles[role(n)] || hasClass(n, "block", "d-block"):
		return hardBreak
	case boxes[n.Data] || cellRoles[role(n)] || display == "table-cell" || laysOutChildren(n.Parent):
		return space
	}
	return noGap
}

func laysOutChildren(n *html.Node) bool {
	if n == nil {
		return false
	}
	display := strings.TrimPrefix(style(n, "display"), "inline-")
	return display == "flex" || display == "grid" || hasClass(n, "flex", "inline-flex", "d-flex", "grid")
}

func gapBefore(n *html.Node) gap {
	left := n.PrevSibling
	for left != nil && left.Type == html.CommentNode {
		left = left.PrevSibling
	}
	g := gapAround(n)
	if g == noGap && tag(left) != "" && areSeparate(left, n) {
		return space
	}
	return g
}

// areSeparate judges two elements with nothing between them. Style sheets often set such elements apart, and 19
// beside 99 must not become 1999; but an editor may as well split one word over two of them.
func areSeparate(left, right *html.Node) bool {
	leftText, rightText := text(left), text(right)
	end, _ := utf8.DecodeLastRuneInString(leftText)
	start, _ := utf8.DecodeRuneInString(rightText)
	switch {
	case isScript(left) || isScript(right) || !endsWord(end) || !startsWord(start):
		return false
	case unicode.IsDigit(end) && unicode.IsDigit(start) || isWhole(left) || isWhole(right):
		return true
	case inWords[left.Data] || inWords[right.Data]:
		return false
	case utf8.RuneCountInString(leftText) == 1 && unicode.IsLetter(end):
		return false // a large initial, or a word that is styled letter by letter
	case unicode.IsLower(end) && unicode.IsLower(start):
		return hasAttr(left, "class") || hasAttr(right, "class")
	}
	return true
}

func isScript(n *html.Node) bool {
	m, _ := markOf(n)
	return m == superscript || m == subscript
}

func isWhole(n *html.Node) bool {
	isCustom := strings.Contains(n.Data, "-")
	return wholes[n.Data] || isCustom
}

// startsWord is false for scripts that put no spaces between words, which have no case either.
func startsWord(r rune) bool {
	return unicode.IsUpper(r) || unicode.IsLower(r) || unicode.IsDigit(r) || unicode.Is(unicode.Sc, r)
}

func endsWord(r rune) bool {
	return unicode.IsUpper(r) || unicode.IsLower(r) || unicode.IsDigit(r) || r == '%'
}
