package main

import (
	"io"
	"net/url"
	"slices"
	"strings"

	"codeberg.org/readeck/go-readability/v2"
	md "github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
)

const (
	// littleText is the size, in bytes, below which content is no article.
	littleText = 200
	// maxArticleElements keeps huge pages from the extractor, which works on
	// several copies of the tree. Such pages are all content anyway.
	maxArticleElements = 40_000
)

// toMarkdown returns the main content of an HTML page, with absolute links.
func toMarkdown(source io.Reader, pageURL *url.URL) (string, error) {
	// No scripts run here, so <noscript> is part of the page.
	doc, err := html.ParseWithOptions(source, html.ParseOptionEnableScripting(false))
	if err != nil {
		return "", err
	}
	if bases := find(doc, "base"); len(bases) > 0 {
		if u, err := pageURL.Parse(strings.TrimSpace(attr(bases[0], "href"))); err == nil && u.Host != "" {
			pageURL = u
		}
	}
	remove(find(doc, "script", "style", "template", "svg"))
	for _, pre := range find(doc, "pre") {
		flattenCode(pre)
	}
	content, title := mainContent(doc, pageURL)
	simplify(content)
	addTitle(content, title)

	conv := md.NewConverter(md.WithPlugins(
		base.NewBasePlugin(),
		commonmark.NewCommonmarkPlugin(),
		strikethrough.NewStrikethroughPlugin(),
		table.NewTablePlugin(
			table.WithHeaderPromotion(true),
			table.WithNewlineBehavior(table.NewlineBehaviorPreserve),
			table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal),
		),
	))
	conv.Register.TagType("tr", md.TagTypeBlock, md.PriorityStandard) // for tables that only lay out a page
	out, err := conv.ConvertNode(content, md.WithDomain(pageURL.String()))
	return string(out), err
}

// mainContent picks what to show. The extractor suits articles, but can lose
// most of an index or a reference page, so its choice is held against what the
// page itself marks as content. With little of either, the whole body is shown.
func mainContent(doc *html.Node, pageURL *url.URL) (content *html.Node, title string) {
	if titles := find(doc, "title"); len(titles) > 0 {
		title = text(titles[0])
	}
	body := doc
	if bodies := find(doc, "body"); len(bodies) > 0 {
		body = bodies[0]
	}
	region := body
	mains := filter(body, func(n *html.Node) bool { return n.Data == "main" || attr(n, "role") == "main" })
	if len(mains) == 1 && textSize(mains[0]) >= littleText {
		region = mains[0]
	}
	if textSize(region) < littleText {
		return body, title
	}
	remove(filter(region, isFurniture))

	if len(filter(doc, func(*html.Node) bool { return true })) > maxArticleElements {
		return region, title
	}
	parser := readability.NewParser()
	parser.KeepClasses = true // they name the language of code
	article, err := parser.ParseDocument(doc, pageURL)
	if err != nil || article.Node == nil || textSize(article.Node) < max(littleText, textSize(region)/2) ||
		len(find(article.Node, "pre", "th")) < len(find(region, "pre", "th")) {
		return region, title
	}
	return article.Node, article.Title()
}

// isFurniture reports whether n is marked as standing around the content.
// Inside an article, an aside or a footer is a note that belongs to it.
func isFurniture(n *html.Node) bool {
	if n.Data == "nav" || slices.Contains([]string{"navigation", "banner", "contentinfo"}, attr(n, "role")) {
		return true
	}
	if n.Data != "aside" && n.Data != "footer" {
		return false
	}
	for a := range n.Ancestors() {
		if a.Data == "article" || a.Data == "main" || a.Data == "section" {
			return false
		}
	}
	return true
}

// flattenCode leaves a <pre> only its text and language. The extractor would
// take a highlighter's <span class="comment"> for a reader's comment.
func flattenCode(pre *html.Node) {
	var b strings.Builder
	for n := range pre.Descendants() {
		switch {
		case n.Type == html.TextNode:
			b.WriteString(n.Data)
		case n.Data == "br", n.Data == "div" && b.Len() > 0 && !strings.HasSuffix(b.String(), "\n"):
			b.WriteByte('\n')
		}
	}
	code := element("code", b.String())
	for _, n := range append(find(pre, "code"), pre) {
		for class := range strings.FieldsSeq(attr(n, "class")) {
			if strings.HasPrefix(class, "language-") || strings.HasPrefix(class, "lang-") {
				code.Attr = []html.Attribute{{Key: "class", Val: class}}
			}
		}
	}
	remove(slices.Collect(pre.ChildNodes()))
	pre.Attr = nil
	pre.AppendChild(code)
}

// simplify rewrites what Markdown cannot hold, or a model cannot use.
func simplify(content *html.Node) {
	for _, n := range find(content, "img", "a", "noscript", "td", "th", "table") {
		switch n.Data {
		case "img":
			if hasScheme(attr(n, "src"), "data:") {
				rename(n, "span")
				n.AppendChild(&html.Node{Type: html.TextNode, Data: attr(n, "alt")})
			}
		case "a":
			if href := attr(n, "href"); href == "" || href == "#" || hasScheme(href, "data:") || hasScheme(href, "javascript:") {
				rename(n, "span")
			}
		case "noscript":
			rename(n, "div")
		case "td", "th": // keeps words apart where no Markdown table results
			n.AppendChild(&html.Node{Type: html.TextNode, Data: " "})
		case "table": // one list in a cell would make the converter give up the table
			if len(find(n, "th")) > 0 && len(find(n, "table")) == 0 {
				for _, block := range find(n, "ul", "ol", "li", "blockquote", "hr", "h1", "h2", "h3", "h4", "h5", "h6") {
					rename(block, "div")
				}
			}
		}
	}
}

func hasScheme(ref, scheme string) bool {
	ref = strings.TrimSpace(ref)
	return strings.EqualFold(ref[:min(len(ref), len(scheme))], scheme)
}

// addTitle gives content a top heading. The extractor removes the page's own,
// or makes it an <h2>.
func addTitle(content *html.Node, title string) {
	if title == "" || len(find(content, "h1")) > 0 {
		return
	}
	if h2 := find(content, "h2"); len(h2) > 0 && text(h2[0]) == title {
		rename(h2[0], "h1")
	} else {
		content.InsertBefore(element("h1", title), content.FirstChild)
	}
}
