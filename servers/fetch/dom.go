package main

import (
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// filter returns the elements below root that keep accepts, in document order.
func filter(root *html.Node, keep func(*html.Node) bool) (found []*html.Node) {
	for n := range root.Descendants() {
		if n.Type == html.ElementNode && keep(n) {
			found = append(found, n)
		}
	}
	return found
}

func find(root *html.Node, tags ...string) []*html.Node {
	return filter(root, func(n *html.Node) bool { return slices.Contains(tags, n.Data) })
}

func remove(nodes []*html.Node) {
	for _, n := range nodes {
		n.Parent.RemoveChild(n)
	}
}

func attr(n *html.Node, key string) string {
	for _, a := range n.Attr {
		if a.Key == key {
			return a.Val
		}
	}
	return ""
}

func rename(n *html.Node, tag string) { n.Data, n.DataAtom = tag, atom.Lookup([]byte(tag)) }

func element(tag, text string) *html.Node {
	n := &html.Node{Type: html.ElementNode}
	rename(n, tag)
	n.AppendChild(&html.Node{Type: html.TextNode, Data: text})
	return n
}

// text returns the words below n, on one line.
func text(n *html.Node) string {
	var b strings.Builder
	for d := range n.Descendants() {
		if d.Type == html.TextNode {
			b.WriteString(d.Data)
		}
	}
	return strings.Join(strings.Fields(b.String()), " ")
}

// textSize counts the bytes of the words below n, furniture aside.
func textSize(n *html.Node) (size int) {
	for c := range n.ChildNodes() {
		if c.Type == html.TextNode {
			for word := range strings.FieldsSeq(c.Data) {
				size += len(word)
			}
		} else if c.Type == html.ElementNode && !isFurniture(c) {
			size += textSize(c)
		}
	}
	return size
}

// plainText returns the words of a page, a line for each block. It builds no
// tree, so its cost follows the page's size whatever the page holds.
func plainText(source string) string {
	var b strings.Builder
	var hidden bool
	gap := "" // owed before the next word
	for z := html.NewTokenizer(strings.NewReader(source)); ; {
		switch kind := z.Next(); kind {
		case html.ErrorToken:
			return strings.TrimSpace(b.String())
		case html.TextToken:
			if hidden {
				continue
			}
			for _, r := range string(z.Text()) {
				if !strings.ContainsRune(" \t\r\n", r) {
					b.WriteString(gap)
					b.WriteRune(r)
					gap = ""
				} else if gap == "" {
					gap = " "
				}
			}
		case html.StartTagToken, html.EndTagToken, html.SelfClosingTagToken:
			switch name, _ := z.TagName(); string(name) {
			case "script", "style", "noscript", "iframe":
				hidden = kind != html.EndTagToken
			case "p", "div", "br", "li", "tr", "pre", "dt", "dd", "title", "h1", "h2", "h3", "h4", "h5", "h6":
				gap = "\n"
			case "td", "th":
				if gap == "" {
					gap = " "
				}
			}
		}
	}
}
