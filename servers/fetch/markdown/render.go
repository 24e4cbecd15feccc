package markdown

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/html"
)

// A renderer writes a tree as Markdown. An element that it does not know gives its content.
type renderer struct {
	writer
	base       *url.URL
	whiteSpace string // as inherited
}

var (
	bold        = mark{open: "**", close: "**"}
	italic      = mark{open: "*", close: "*"}
	struck      = mark{open: "~~", close: "~~"}
	inserted    = mark{open: "<ins>", close: "</ins>"}
	superscript = mark{open: "<sup>", close: "</sup>"}
	subscript   = mark{open: "<sub>", close: "</sub>"}

	tagMarks = map[string]mark{
		"b": bold, "strong": bold, "summary": bold, "i": italic, "em": italic, "var": italic,
		"s": struck, "del": struck, "strike": struck, "ins": inserted, "sup": superscript, "sub": subscript,
		"q": {open: "“", close: "”"}, "rt": {open: "(", close: ")"},
	}
)

// markOf returns the mark for an element's tag or style, if it has one.
func markOf(n *html.Node) (mark, bool) {
	switch align := cmp.Or(style(n, "vertical-align"), style(n, "baseline-shift"), attr(n, "baseline-shift")); {
	case align == "super" || hasClass(n, "sup", "superscript"):
		return superscript, true
	case align == "sub" || hasClass(n, "subscript"):
		return subscript, true
	case strings.Contains(style(n, "text-decoration")+style(n, "text-decoration-line"), "line-through"),
		hasClass(n, "line-through"):
		return struck, true
	}
	m, ok := tagMarks[tag(n)]
	return m, ok
}

func (r *renderer) children(n *html.Node) {
	outer := r.whiteSpace
	r.whiteSpace = cmp.Or(whiteSpace(n), outer)
	for c := range n.ChildNodes() {
		r.node(c)
	}
	r.whiteSpace = outer
}

func (r *renderer) textNode(s string) {
	if !keepsLines[r.whiteSpace] {
		r.text(s)
		return
	}
	for line := range strings.Lines(s) {
		r.text(line)
		if strings.HasSuffix(line, "\n") {
			r.lineBreak()
		}
	}
}

func (r *renderer) node(n *html.Node) {
	if n.Type == html.TextNode {
		r.textNode(n.Data)
	}
	if n.Type != html.ElementNode || unseen[n.Data] {
		return
	}
	r.pause(gapBefore(n))
	if isHidden(n) {
		r.hidden(n)
	} else {
		r.styled(n)
	}
	r.pause(gapAround(n))
}

// hidden keeps what a click may show, and says that it is hidden: it may as well be an error that never happened.
func (r *renderer) hidden(n *html.Node) {
	switch {
	case !hasText(n, 1):
	case blocks[n.Data]:
		r.line("[hidden:]")
		r.pause(blankLine)
		r.styled(n)
		r.pause(blankLine)
		r.line("[end of hidden]")
	default:
		r.marked(mark{open: "[hidden: ", close: "]"}, func() { r.styled(n) })
	}
}

func (r *renderer) styled(n *html.Node) {
	if m, ok := markOf(n); ok {
		r.marked(m, func() { r.element(n) })
	} else {
		r.element(n)
	}
}

func (r *renderer) element(n *html.Node) {
	switch {
	case headings[n.Data] || role(n) == "heading":
		r.heading(n)
	case isCodeBlock(n):
		r.codeBlock(n)
	case n.Data == "aside" || tagged("div", "p", "section")(n) && (role(n) == "alert" || role(n) == "note"):
		r.aside(n)
	default:
		r.byTag(n)
	}
}

func (r *renderer) byTag(n *html.Node) {
	switch n.Data {
	case "br":
		r.lineBreak()
	case "hr":
		r.line("---")
	case "blockquote":
		r.quote(n)
	case "ul", "ol", "menu", "dir":
		r.list(n)
	case "li":
		r.bulletItem(n)
	case "dd":
		r.item(n, ": ")
	case "table":
		r.table(n)
	case "code", "kbd", "samp", "tt":
		r.code(n)
	case formulaTag:
		r.write(text(n))
	case "a", "area":
		r.withState(n, r.link)
	case "img":
		r.image(n)
	case "svg":
		r.drawing(n)
	case "iframe", "frame", "embed", "object", "video", "audio":
		r.embedded(n)
	case "input":
		r.withState(n, r.input)
	case "select":
		r.withState(n, r.choices)
	case "progress", "meter":
		r.gauge(n)
	default:
		r.withState(n, r.childrenOrLabel)
	}
}

// childrenOrLabel lets the name of an icon stand in for it.
func (r *renderer) childrenOrLabel(n *html.Node) {
	start := len(r.out)
	r.children(n)
	if len(r.out) == start && (!blocks[n.Data] || n.Data == "td" || role(n) == "img") {
		r.label(cmp.Or(attr(n, "aria-label"), attr(n, "title")))
	}
}

// label writes words that describe something, in brackets.
func (r *renderer) label(s string) {
	r.marked(mark{open: "[", close: "]"}, func() { r.text(s) })
}

func (r *renderer) lineBreak() {
	if r.gap == hardBreak {
		r.pause(blankLine)
	}
	r.pause(hardBreak)
}

// inline returns the content of n as one line, within the marks that are in force.
func (r *renderer) inline(n *html.Node, lineEnd string) string {
	inner := &renderer{writer: writer{lineEnd: lineEnd}, base: r.base, whiteSpace: r.whiteSpace}
	for _, m := range r.marks {
		if m.open != bold.open { // it would only repeat what a heading says
			inner.marks = append(inner.marks, mark{open: m.open, close: m.close, once: m.once})
		}
	}
	if m, ok := markOf(n); ok && !headings[n.Data] {
		inner.marks = append(inner.marks, m)
	}
	inner.withState(n, inner.childrenOrLabel)
	inner.closeMarks(0)
	return string(inner.out)
}

func (r *renderer) heading(n *html.Node) {
	level, err := strconv.Atoi(cmp.Or(attr(n, "aria-level"), strings.TrimPrefix(n.Data, "h")))
	if err != nil {
		level = 2
	}
	r.pause(blankLine)
	if words := r.inline(n, " "); words != "" {
		r.line(strings.Repeat("#", min(max(level, 1), 6)) + " " + words)
	}
	r.pause(blankLine)
}

func (r *renderer) quote(n *html.Node) {
	r.pause(blankLine)
	r.indented("> ", "> ", func() { r.children(n) })
	r.pause(blankLine)
}

// aside sets a remark apart from the text around it. One with headings is a section of its own.
func (r *renderer) aside(n *html.Node) {
	if first(n, isHeading) == nil {
		r.quote(n)
	} else {
		r.children(n)
	}
}
