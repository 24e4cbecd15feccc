package markdown

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

const (
	// sentence is the size, in bytes, from which the words between two links are taken to say something.
	sentence = 60
	// maxNamed bounds the part of the note that names the headings of menus.
	maxNamed = 200
)

// removeFurniture removes menus and unused templates, unless they are all that the page has, and describes them.
func removeFurniture(doc *html.Node) (removed []string) {
	menus, templates := findFurniture(doc)
	furniture := slices.Concat(menus, templates)
	if sizeWithout(doc, isOneOf(furniture)) < littleText {
		return nil
	}
	if len(menus) > 0 {
		removed = append(removed, describeMenus(menus))
	}
	if len(templates) > 0 {
		removed = append(removed, "templates that only a script would show")
	}
	for _, n := range furniture {
		remove(n)
	}
	return removed
}

func findFurniture(n *html.Node) (menus, templates []*html.Node) {
	// Where nothing marks the content, a table of contents is the document's own.
	hasMain := first(n, isContent) != nil
	var walk func(n *html.Node, inContent bool)
	walk = func(n *html.Node, inContent bool) {
		for _, c := range children(n) {
			switch {
			case c.Data == "template" && hasText(c, 1):
				templates = append(templates, c)
			case !inContent && isMenu(c) && (hasMain || first(c, leavesPage) != nil):
				menus = append(menus, c)
			default:
				walk(c, inContent || isContent(c))
			}
		}
	}
	walk(n, false)
	return menus, templates
}

// isContent reports whether the page says that n is what it is about. A list of links in there is part of that.
func isContent(n *html.Node) bool {
	return n.Data == "main" || n.Data == "article" || role(n) == "main"
}

func leavesPage(n *html.Node) bool {
	href := attr(n, "href")
	return n.Data == "a" && (href == "#" || !strings.HasPrefix(href, "#"))
}

// isMenu reports whether n is marked as standing around the content, and is indeed little but links.
func isMenu(n *html.Node) bool {
	isNavigation := n.Data == "nav" || role(n) == "navigation"
	isEdge := role(n) == "banner" || role(n) == "contentinfo" ||
		tagged("header", "footer")(n) && enclosing(n, tagged("section", "blockquote", "figure", "aside")) == nil
	if !isNavigation && !isEdge {
		return false
	}
	saysSomething := func(d *html.Node) bool {
		isTitle := headings[d.Data] && (!isNavigation || d.Data == "h1" && first(d, tagged("a")) == nil)
		return isTitle || isContent(d) || d.Data == "pre" || role(d) == "alert" || role(d) == "note"
	}
	if first(n, saysSomething) != nil {
		return false
	}
	var words menuWords
	words.count(n)
	if isNavigation {
		return words.longestRun < sentence && words.linked > words.plain
	}
	return words.linked > 0 && words.plain == 0 // a date, an author or a condition is not furniture
}

// menuWords measures text, in bytes, apart from headings and controls.
type menuWords struct {
	linked, plain   int
	run, longestRun int // of plain text with no link or block in it
}

func (m *menuWords) count(n *html.Node) {
	for c := range n.ChildNodes() {
		switch name := tag(c); {
		case c.Type == html.TextNode && strings.ContainsFunc(c.Data, isAlphanumeric):
			size := len(oneLine(c.Data))
			m.plain += size
			m.run += size
			m.longestRun = max(m.longestRun, m.run)
		case name == "a" && hasAttr(c, "href"):
			m.linked += len(text(c))
		case unseen[name] || headings[name] || boxes[name] || name == "svg":
		case blocks[name]:
			m.run = 0
			m.count(c)
		default:
			m.count(c)
		}
	}
}

func describeMenus(menus []*html.Node) string {
	links, named := 0, ""
	for _, menu := range menus {
		links += len(all(menu, tagged("a")))
		for _, heading := range all(menu, isHeading) {
			name := fmt.Sprintf(", %q", text(heading))
			if len(named)+len(name) <= maxNamed && hasText(heading, 1) && !strings.Contains(named, name) {
				named += name
			}
		}
	}
	return fmt.Sprintf("menus (links: %d%s)", links, strings.Replace(named, ", ", "; headed ", 1))
}

func isOneOf(nodes []*html.Node) func(*html.Node) bool {
	members := map[*html.Node]bool{}
	for _, n := range nodes {
		members[n] = true
	}
	return func(n *html.Node) bool { return members[n] }
}

// sizeWithout counts the bytes of the words in n, outside the elements that skip accepts.
func sizeWithout(n *html.Node, skip func(*html.Node) bool) (size int) {
	for c := range n.ChildNodes() {
		if c.Type == html.TextNode {
			size += len(oneLine(c.Data))
		} else if !unseen[tag(c)] && !skip(c) {
			size += sizeWithout(c, skip)
		}
	}
	return size
}
