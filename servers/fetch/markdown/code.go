package markdown

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

var (
	codeBlocks = setOf("pre textarea xmp listing plaintext")
	language   = regexp.MustCompile(`(?:^|\s)(?:language|lang|highlight-source|highlight)-([\w+#.-]+)`)

	// codeMarks stand in for marks that would be taken for part of the code.
	codeMarks = map[mark]mark{
		superscript: {open: "^{", close: "}"},
		subscript:   {open: "_{", close: "}"},
		struck:      {open: "[-", close: "-]"},
		inserted:    {open: "{+", close: "+}"},
	}
)

func isCodeBlock(n *html.Node) bool {
	if codeBlocks[n.Data] {
		return true
	}
	if mode := whiteSpace(n); keepsLines[mode] && mode != "pre-line" && (blocks[n.Data] || n.Data == "code") {
		return first(n, tagged("a", "p", "li", "th", "h1", "h2", "h3", "h4", "h5", "h6")) == nil && isMultiline(n)
	}
	// Doxygen has a <div> for each line.
	return hasClass(n, "fragment") && slices.ContainsFunc(children(n), isNamedLine)
}

func isNamedLine(n *html.Node) bool { return hasClass(n, "line", "code-line", "token-line") }

func isCodeLine(n *html.Node) bool {
	return isNamedLine(n) || hasAttr(n, "data-line") ||
		blockDisplays[style(n, "display")] || hasClass(n, "block") || stacksChildren(n.Parent)
}

// stacksChildren reports whether n gives each of its children a row.
func stacksChildren(n *html.Node) bool {
	if n == nil {
		return false
	}
	isGrid := style(n, "display") == "grid" || hasClass(n, "grid")
	hasColumns := style(n, "grid-template-columns") != "" || strings.Contains(attr(n, "class"), "grid-cols-")
	return isGrid && !hasColumns || style(n, "flex-direction") == "column" || hasClass(n, "flex-col")
}

func isMultiline(n *html.Node) bool { return strings.Contains(strings.TrimSpace(codeText(n)), "\n") }

// codeText returns the text in n with its white space, and a line for each block.
func codeText(n *html.Node) string {
	var c codeWriter
	c.children(n)
	return c.String()
}

type codeWriter struct {
	bytes.Buffer
	lineEnded bool   // by an element, so a line end in the source would double it
	signs     []byte // for each byte up to the last change: '-', '+' or 0
}

func (c *codeWriter) children(n *html.Node) {
	for child := range n.ChildNodes() {
		c.node(child)
	}
}

func (c *codeWriter) node(n *html.Node) {
	if sign := changeSign(n); sign != 0 {
		defer c.noteChange(c.Len(), sign)
	}
	switch name := tag(n); {
	case n.Type == html.TextNode:
		c.text(n.Data)
	case name == "" || unseen[name]:
	case name == "br":
		c.WriteByte('\n')
	case name == "img":
		c.text(attr(n, "alt"))
	case name == "button" && strings.HasPrefix(strings.ToLower(text(n)), "cop"): // "Copy" is not code
	case hasClass(n, "ttc"): // Doxygen's tooltips, which repeat the pages that the code links to
	case name == "td" || name == "th":
		if before(n) != nil {
			c.text("\t")
		}
		c.children(n)
	case blocks[name] || isCodeLine(n) && (tag(n.NextSibling) != "" || c.lineEnded):
		c.line(n)
	default:
		m, _ := markOf(n)
		c.WriteString(codeMarks[m].open)
		c.children(n)
		c.WriteString(codeMarks[m].close)
	}
}

func (c *codeWriter) text(s string) {
	if c.lineEnded && strings.TrimSpace(s) == "" && strings.Contains(s, "\n") {
		return
	}
	if c.lineEnded {
		s = strings.TrimPrefix(s, "\n")
	}
	c.lineEnded = false
	c.WriteString(s)
}

func (c *codeWriter) line(n *html.Node) {
	if c.inLine() {
		c.WriteByte('\n')
	}
	start := c.Len()
	c.lineEnded = false
	c.children(n)
	if c.inLine() || c.Len() == start {
		c.WriteByte('\n')
	}
	c.lineEnded = true
}

func (c *codeWriter) inLine() bool { return c.Len() > 0 && c.Bytes()[c.Len()-1] != '\n' }

func (r *renderer) codeBlock(n *html.Node) {
	// Some pages, such as RFCs, are one <pre> with headings in it.
	var code codeWriter
	for c := range n.ChildNodes() {
		if headings[tag(c)] {
			r.fenced(code.listing(), languageOf(n))
			r.heading(c)
			code = codeWriter{}
		} else {
			code.node(c)
		}
	}
	r.fenced(code.listing(), languageOf(n))
}

func (r *renderer) fenced(code, language string) {
	code = strings.TrimLeft(strings.TrimRight(code, " \t\n"), "\n")
	if code == "" {
		return
	}
	r.pause(blankLine)
	if r.lineEnd != "" {
		r.codeSpans(code)
	} else {
		ticks := fence(code, 3)
		r.line(ticks + language)
		for line := range strings.SplitSeq(code, "\n") {
			r.line(line)
		}
		r.line(ticks)
	}
	r.pause(blankLine)
}

// languageOf looks where highlighters put the name: on the <code>, the <pre>, or a wrapper or two.
func languageOf(pre *html.Node) string {
	n := first(pre, tagged("code"))
	if n == nil {
		n = pre
	}
	for level := 0; level < 4 && n != nil; level, n = level+1, n.Parent {
		if m := language.FindStringSubmatch(attr(n, "class")); m != nil && m[1] != "default" && m[1] != "none" {
			return m[1]
		}
	}
	return ""
}

// code writes inline code.
func (r *renderer) code(n *html.Node) {
	isBlock := func(d *html.Node) bool { return blocks[d.Data] }
	switch link := first(n, tagged("a")); {
	case first(n, isBlock) != nil || n.Data == "kbd" && first(n, tagged("kbd")) != nil:
		r.children(n)
	case link != nil && text(link) == text(n):
		r.linked(attr(link, "href"), func() { r.codeSpans(codeText(n)) })
	case first(n, tagged("br")) != nil:
		r.codeSpans(codeText(n))
	default:
		r.codeSpans(strings.ReplaceAll(codeText(n), "\n", " "))
	}
}

// codeSpans writes each line of code between backticks.
func (r *renderer) codeSpans(code string) {
	for i, line := range strings.Split(code, "\n") {
		if i > 0 {
			r.pause(hardBreak)
		}
		if strings.HasPrefix(line, " ") || bytes.HasSuffix(r.out, []byte("`")) {
			r.pause(space)
		}
		words := oneLine(line)
		if strings.HasPrefix(words, "`") || strings.HasSuffix(words, "`") {
			words = " " + words + " "
		}
		if ticks := fence(words, 1); words != "" {
			r.write(ticks + words + ticks)
		}
		if strings.HasSuffix(line, " ") {
			r.pause(space)
		}
	}
}
