package markdown

import (
	"cmp"
	"strings"

	"golang.org/x/net/html"
)

// formulaTag names the element that holds a formula's finished text. The parser gives no tag in upper case.
const formulaTag = "FORMULA"

// rewriteFormulas turns each formula into TeX between dollar signs. Typesetters put it on the page two or three
// times (as source, as MathML and as a picture), of which one is kept. It returns a note if one had only its picture.
func rewriteFormulas(doc *html.Node) (note string) {
	for _, script := range all(doc, isMathScript) {
		for isTypeset(before(script)) {
			remove(before(script))
		}
		replace(script, formula(text(script), strings.Contains(attr(script, "type"), "display")))
	}
	for _, n := range all(doc, isBareTeX) {
		replace(n, formula(text(n), n.Data == "div" || hasClass(n, "display", "math-display")))
	}
	// The outermost element of a formula comes first, and takes the others out of the page.
	for _, n := range all(doc, func(n *html.Node) bool { return mathName(n) == "math" || isTypeset(n) }) {
		if enclosing(n, func(a *html.Node) bool { return a == doc }) == nil {
			continue
		}
		tex, display := sourceOf(n)
		switch {
		case tex != "":
			replace(withoutPictures(n, tex), formula(tex, display))
		case n.Data == "mjx-container" || hasClass(n, "katex"):
			replace(n, element(formulaTag, "[formula without its layout: "+signsIn(n)+"]"))
			note = "Some formulas have no source on the page, so only their signs are given, perhaps out of order; " +
				"raw=true shows their layout."
		}
	}
	return note
}

func isMathScript(n *html.Node) bool {
	kind := attr(n, "type")
	return n.Data == "script" && (strings.HasPrefix(kind, "math/tex") || strings.HasPrefix(kind, "math/asciimath"))
}

// isBareTeX reports whether n holds TeX that only its class marks as such.
func isBareTeX(n *html.Node) bool {
	if !hasClass(n, "math") || first(n, anyElement) != nil {
		return false
	}
	return tagged("span", "div")(n) && strings.ContainsAny(text(n), `\^_`) && !looksLikeTeX(text(n))
}

// isTypeset reports whether n is what KaTeX, MathJax or MediaWiki makes of one formula.
func isTypeset(n *html.Node) bool {
	return tag(n) == "mjx-container" || tag(n) != "" && hasClass(n, "katex", "mwe-math-element", "MathJax",
		"MathJax_Preview", "MathJax_Display", "MathJax_CHTML", "MathJax_SVG", "MathJax_SVG_Display", "MJXc-display")
}

func formula(tex string, display bool) *html.Node {
	if !display {
		return element(formulaTag, "$"+tex+"$")
	}
	n := element(formulaTag, "$$"+tex+"$$")
	n.Attr = []html.Attribute{{Key: "style", Val: "display: block"}}
	return n
}

// sourceOf returns the TeX of a <math> or a typeset formula, or "".
func sourceOf(n *html.Node) (tex string, display bool) {
	display = attr(n, "display") == "block" || attr(n, "display") == "true"
	math := n
	if mathName(n) != "math" {
		math = cmp.Or(first(n, tagged("math")), first(n, func(d *html.Node) bool { return mathName(d) == "math" }))
	}
	if math == nil {
		if picture := first(n, tagged("img")); picture != nil {
			return attr(picture, "alt"), display
		}
		return attr(n, "aria-label"), display
	}
	display = display || attr(math, "display") == "block"
	annotation := first(math, func(d *html.Node) bool {
		encoding := strings.ToLower(attr(d, "encoding"))
		return mathName(d) == "annotation" && strings.HasSuffix(encoding, "tex")
	})
	if annotation != nil && hasText(annotation, 1) {
		return withoutComments(annotation), display
	}
	return cmp.Or(attr(math, "alttext"), attr(math, "data-latex"), strings.TrimSpace(mathToTeX(math))), display
}

// withoutComments puts TeX on one line, where a % would otherwise comment out all that follows.
func withoutComments(annotation *html.Node) string {
	return oneLine(strings.NewReplacer("\\%\n", "\\% ", "%\n", "").Replace(codeText(annotation)))
}

// withoutPictures removes the copies of formula n that stand beside it, and returns the element to replace: n, or
// the wrapper that hides n in favour of a copy.
func withoutPictures(n *html.Node, tex string) *html.Node {
	if isTypeset(n) {
		return n
	}
	if tag(n.Parent) == "span" && before(n) == nil && after(n) == nil {
		n = n.Parent
	}
	for _, beside := range []*html.Node{before(n), after(n)} {
		isCopy := tag(beside) == "img" && attr(beside, "alt") == tex ||
			isPicture(beside) && attr(beside, "aria-hidden") == "true"
		if isCopy {
			remove(beside)
		}
	}
	return n
}

func isPicture(n *html.Node) bool {
	return tagged("img", "svg")(n) || tag(n) == "span" && first(n, tagged("span")) != nil
}

// signsIn returns the characters of a typeset formula, kept apart so that 10 and its exponent are not one number.
func signsIn(n *html.Node) string {
	var signs []string
	for d := range n.Descendants() {
		if d.Type == html.TextNode {
			signs = append(signs, strings.ReplaceAll(d.Data, "\u200b", ""))
		} else if code, ok := strings.CutPrefix(attr(d, "class"), "mjx-c"); ok {
			code, _, _ = strings.Cut(code, " ")
			signs = append(signs, character(code))
		}
	}
	return oneLine(strings.Join(signs, " "))
}
