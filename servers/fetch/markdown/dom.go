package markdown

import (
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// A set holds the names of tags, roles or classes.
type set map[string]bool

func setOf(names string) set {
	s := set{}
	for name := range strings.FieldsSeq(names) {
		s[name] = true
	}
	return s
}

var (
	headings = setOf("h1 h2 h3 h4 h5 h6")
	// unseen elements hold no words for a reader.
	unseen = setOf("title link meta script style datalist rp noembed noframes metadata")
	blocks = setOf(`address article aside blockquote body caption center dd details dialog dir div dl dt fieldset
		figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu nav ol p pre search
		section summary table tbody td template tfoot th thead tr ul`)
)

// tag returns the name of an element, and "" for any other node.
func tag(n *html.Node) string {
	if n == nil || n.Type != html.ElementNode {
		return ""
	}
	return n.Data
}

func isHeading(n *html.Node) bool { return headings[tag(n)] }

func anyElement(*html.Node) bool { return true }

func tagged(tags ...string) func(*html.Node) bool {
	return func(n *html.Node) bool { return slices.Contains(tags, tag(n)) }
}

// all returns the elements below root that match, in document order.
func all(root *html.Node, match func(*html.Node) bool) (found []*html.Node) {
	for n := range root.Descendants() {
		if n.Type == html.ElementNode && match(n) {
			found = append(found, n)
		}
	}
	return found
}

// first returns the first element below root that matches, or nil.
func first(root *html.Node, match func(*html.Node) bool) *html.Node {
	for n := range root.Descendants() {
		if n.Type == html.ElementNode && match(n) {
			return n
		}
	}
	return nil
}

// enclosing returns the nearest element above n that matches, or nil.
func enclosing(n *html.Node, match func(*html.Node) bool) *html.Node {
	for a := range n.Ancestors() {
		if match(a) {
			return a
		}
	}
	return nil
}

// children returns the elements directly below n.
func children(n *html.Node) (found []*html.Node) {
	for c := range n.ChildNodes() {
		if c.Type == html.ElementNode {
			found = append(found, c)
		}
	}
	return found
}

// isBlank reports whether n is a comment or white space.
func isBlank(n *html.Node) bool {
	return n.Type != html.ElementNode && (n.Type != html.TextNode || strings.TrimSpace(n.Data) == "")
}

// before returns the nearest earlier sibling that is not blank, or nil.
func before(n *html.Node) *html.Node {
	n = n.PrevSibling
	for n != nil && isBlank(n) {
		n = n.PrevSibling
	}
	return n
}

// after returns the nearest later sibling that is not blank, or nil.
func after(n *html.Node) *html.Node {
	n = n.NextSibling
	for n != nil && isBlank(n) {
		n = n.NextSibling
	}
	return n
}

func attr(n *html.Node, key string) string {
	for _, a := range n.Attr {
		if a.Key == key {
			return strings.TrimSpace(a.Val)
		}
	}
	return ""
}

func hasAttr(n *html.Node, key string) bool {
	return slices.ContainsFunc(n.Attr, func(a html.Attribute) bool { return a.Key == key })
}

func role(n *html.Node) string { return strings.ToLower(attr(n, "role")) }

func hasClass(n *html.Node, names ...string) bool {
	for class := range strings.FieldsSeq(attr(n, "class")) {
		if slices.Contains(names, class) {
			return true
		}
	}
	return false
}

// style returns the value of a property in the style attribute. Style sheets are not read.
func style(n *html.Node, property string) (value string) {
	for declaration := range strings.SplitSeq(attr(n, "style"), ";") {
		name, v, _ := strings.Cut(declaration, ":")
		if strings.EqualFold(strings.TrimSpace(name), property) {
			v, _, _ = strings.Cut(v, "!")
			value = strings.ToLower(strings.TrimSpace(v))
		}
	}
	return value
}

func isHidden(n *html.Node) bool {
	if n.Data == "html" || n.Data == "body" {
		return false // only until the page has loaded
	}
	return hasAttr(n, "hidden") || style(n, "display") == "none" || style(n, "visibility") == "hidden" ||
		tag(n) == "template" || tag(n) == "dialog" && !hasAttr(n, "open")
}

// reveal makes n an element that is not hidden.
func reveal(n *html.Node) {
	n.Attr = slices.DeleteFunc(n.Attr, func(a html.Attribute) bool { return a.Key == "hidden" || a.Key == "style" })
	if tag(n) == "template" {
		n.Data = "div"
	}
}

func element(tag, text string) *html.Node {
	n := &html.Node{Type: html.ElementNode, Data: tag}
	n.AppendChild(&html.Node{Type: html.TextNode, Data: text})
	return n
}

func remove(n *html.Node) {
	if n.Parent != nil {
		n.Parent.RemoveChild(n)
	}
}

// replace puts nodes where old is. If old has left the tree, they stay where they are.
func replace(old *html.Node, nodes ...*html.Node) {
	if old.Parent == nil {
		return
	}
	for _, n := range nodes {
		remove(n)
		old.Parent.InsertBefore(n, old)
	}
	remove(old)
}

func contents(n *html.Node) []*html.Node { return slices.Collect(n.ChildNodes()) }

// byID returns the first element with each id.
func byID(root *html.Node) map[string]*html.Node {
	ids := map[string]*html.Node{}
	for n := range root.Descendants() {
		if id := attr(n, "id"); id != "" && ids[id] == nil {
			ids[id] = n
		}
	}
	return ids
}

// eachText calls yield with each piece of text in n, until it returns false.
func eachText(n *html.Node, yield func(string) bool) bool {
	if n.Type == html.TextNode {
		return yield(n.Data)
	}
	for c := range n.ChildNodes() {
		if !unseen[tag(c)] && !eachText(c, yield) {
			return false
		}
	}
	return true
}

// text returns the words in n, on one line.
func text(n *html.Node) string {
	var b strings.Builder
	eachText(n, func(s string) bool {
		b.WriteString(s)
		return true
	})
	return oneLine(b.String())
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }

// hasText reports whether the words in n come to size bytes. It reads no more than that.
func hasText(n *html.Node, size int) bool {
	return !eachText(n, func(s string) bool {
		size -= len(oneLine(s))
		return size > 0
	})
}
