package markdown

import (
	"regexp"
	"strings"

	"golang.org/x/net/html"
)

var (
	// reactCall matches the calls with which React moves a part that came late to its placeholder.
	reactCall = regexp.MustCompile(`\$R([CRS])\(\s*["']([^"']+)["']\s*,\s*["']([^"']+)["']`)
	reactPart = regexp.MustCompile(`^(.*)S:([0-9a-f]+)$`)
	// idArgument matches an id that a script passes to a function.
	idArgument = regexp.MustCompile(`[(,]\s*["']#?([\w:.-]{1,80})["']`)
)

// placeStreamedParts does what a page's scripts do with content that the server sent after the rest. Any part whose
// place is not known stays where it is.
func placeStreamedParts(doc *html.Node) {
	ids := byID(doc)
	placeholders := map[string]string{} // by the id of the part
	inScripts := set{}
	for _, script := range all(doc, tagged("script")) {
		source := codeText(script)
		for _, call := range reactCall.FindAllStringSubmatch(source, -1) {
			if call[1] == "S" {
				placeholders[call[2]] = call[3]
			} else {
				placeholders[call[3]] = call[2]
			}
		}
		for _, argument := range idArgument.FindAllStringSubmatch(source, -1) {
			inScripts[argument[1]] = true
		}
	}
	for _, n := range all(doc, anyElement) {
		id := attr(n, "id")
		switch m := reactPart.FindStringSubmatch(id); {
		case placeholders[id] != "":
			place(n, ids[placeholders[id]])
		case m != nil && ids[m[1]+"B:"+m[2]] != nil:
			place(n, ids[m[1]+"B:"+m[2]])
		case m != nil:
			place(n, ids[m[1]+"P:"+m[2]])
		case n.Data != "template":
		case ids["pl-"+id] != nil: // Solid
			place(n, ids["pl-"+id])
		case hasAttr(n, "for") || tag(n.Parent) == "turbo-stream":
			reveal(n)
		case inScripts[id] || hasAttr(n, "x-if") || hasAttr(n, "v-if"):
			// A script may or may not show it, so it counts as any hidden part does.
			n.Data, n.Attr = "div", []html.Attribute{{Key: "hidden"}}
		}
	}
}

// place moves the content of part to placeholder, which may be nil.
func place(part, placeholder *html.Node) {
	reveal(part)
	if table := enclosing(part, tagged("table")); table != nil && tagged("tbody", "tr")(part) {
		reveal(table) // late rows and cells come in a hidden table of their own
	}
	if placeholder == nil || placeholder == part {
		return
	}
	if enclosing(placeholder, func(a *html.Node) bool { return a == part }) != nil {
		return
	}
	removeFallback(placeholder)
	replace(placeholder, contents(part)...)
}

// removeFallback removes the "Loading…" between a placeholder and the comment that ends its boundary.
func removeFallback(placeholder *html.Node) {
	opening := placeholder.PrevSibling
	if opening == nil || opening.Type != html.CommentNode || opening.Data != "$?" {
		return
	}
	var fallback []*html.Node
	depth := 1
	for n := placeholder.NextSibling; n != nil && depth > 0; n = n.NextSibling {
		if n.Type == html.CommentNode && n.Data == "/$" {
			depth--
		} else if n.Type == html.CommentNode && strings.HasPrefix(n.Data, "$") {
			depth++
		}
		fallback = append(fallback, n)
	}
	if depth > 0 {
		return
	}
	for _, n := range append(fallback, opening) {
		remove(n)
	}
}

// attachShadowTrees shows each declarative shadow tree, with its host's children in their slots.
func attachShadowTrees(doc *html.Node) {
	for _, tree := range all(doc, isShadowTree) {
		if tree.Parent == nil {
			continue
		}
		slotted := map[string][]*html.Node{}
		for _, c := range contents(tree.Parent) {
			if c != tree {
				slotted[attr(c, "slot")] = append(slotted[attr(c, "slot")], c)
			}
		}
		for _, slot := range all(tree, tagged("slot")) {
			name := attr(slot, "name")
			if enclosing(slot, isShadowTree) == tree && hasContent(slotted[name]) {
				replace(slot, slotted[name]...)
				delete(slotted, name)
			}
		}
		tree.Data, tree.Attr = "span", nil
	}
}

func isShadowTree(n *html.Node) bool {
	return tag(n) == "template" && (hasAttr(n, "shadowrootmode") || hasAttr(n, "shadowroot"))
}

func hasContent(nodes []*html.Node) bool {
	for _, n := range nodes {
		if !isBlank(n) {
			return true
		}
	}
	return false
}
