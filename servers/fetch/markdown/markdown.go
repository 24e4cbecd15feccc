// Package markdown turns a web page into Markdown that says what a reader of the page sees.
//
// [Convert] first rewrites the tree, where a page's scripts would have or where it holds a formula twice, and then
// writes it out in one pass. Ids and class names may show how to write a part, but never that it is unimportant.
package markdown

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// littleText is the size, in bytes, below which a page's words are unlikely to be what it has to say.
const littleText = 200

// A Page is the result of a conversion.
type Page struct {
	Text  string
	Notes []string // one line each, on what Text lacks and how to get it
}

// Convert reads the HTML that was found at pageURL. If full is set, it leaves out no furniture.
func Convert(source string, pageURL *url.URL, full bool) (Page, error) {
	doc, err := parse(source)
	if err != nil {
		return Page{}, err
	}
	var page Page
	note := func(s string) {
		if s != "" {
			page.Notes = append(page.Notes, s)
		}
	}
	inlineFrames(doc)
	placeStreamedParts(doc)
	attachShadowTrees(doc)
	note(rewriteFormulas(doc))
	openPanels(doc)
	rewriteRoleTables(doc)
	note(scriptsNote(doc))
	var leftOut []string
	if !full {
		leftOut = removeFurniture(doc)
	}
	if separateLineNumbers(doc, full) {
		leftOut = append(leftOut, "line numbers beside code")
	}
	if len(leftOut) > 0 {
		note("Left out: " + strings.Join(leftOut, ", ") + ". To get them, call fetch with full_page=true.")
	}

	r := &renderer{base: baseURL(doc, pageURL)}
	if title := missingTitle(doc); title != "" {
		r.node(element("h1", title))
	}
	r.children(doc)
	page.Text = string(r.out)
	return page, nil
}

// parse takes <noscript> for part of the page, since no scripts run here.
func parse(source string) (*html.Node, error) {
	doc, err := html.ParseWithOptions(strings.NewReader(source), html.ParseOptionEnableScripting(false))
	if err != nil {
		return nil, err
	}
	// The parser ignores the rest of a page, with no error, from a template that is inside a drawing or a formula.
	if strings.Contains(source, "<template") && len(all(doc, tagged("template"))) < countTemplates(source) {
		return nil, errors.New("it has a template inside SVG or MathML")
	}
	return doc, nil
}

func countTemplates(source string) (count int) {
	for z := html.NewTokenizer(strings.NewReader(source)); z.Next() != html.ErrorToken; {
		if t := z.Token(); t.Type == html.StartTagToken && t.Data == "template" {
			count++
		}
	}
	return count
}

func baseURL(doc *html.Node, pageURL *url.URL) *url.URL {
	base := first(doc, func(n *html.Node) bool { return tag(n) == "base" && hasAttr(n, "href") })
	if base == nil {
		return pageURL
	}
	u, err := Resolve(pageURL, attr(base, "href"))
	if err != nil || u.Host == "" {
		return pageURL
	}
	return u
}

// missingTitle returns the page's title, unless a heading stands for it.
func missingTitle(doc *html.Node) string {
	n := first(doc, func(n *html.Node) bool { return tag(n) == "title" && n.Namespace == "" })
	if n == nil || slices.ContainsFunc(all(doc, tagged("h1")), func(h *html.Node) bool { return hasText(h, 1) }) {
		return ""
	}
	title := text(n)
	top := first(doc, isHeading)
	if top != nil && text(top) == title {
		return ""
	}
	return title
}
