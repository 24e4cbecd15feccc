package markdown

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// openPanels shows what a click would show. Tabs have all their labels first and all their panels after, so each
// panel is given its label.
func openPanels(doc *html.Node) {
	ids := byID(doc)
	controls := map[*html.Node]*html.Node{} // by what they open
	for _, n := range all(doc, anyElement) {
		target := cmp.Or(attr(n, "aria-controls"), attr(n, "data-bs-target"), attr(n, "data-target"))
		if target == "" && isTab(n) {
			target = attr(n, "href")
		}
		if panel := ids[strings.TrimPrefix(target, "#")]; panel != nil && controls[panel] == nil {
			controls[panel] = n
			reveal(panel)
		}
		if attr(n, "hidden") == "until-found" {
			reveal(n)
		}
	}
	labelled := map[*html.Node]bool{}
	for _, n := range all(doc, isPanel) {
		if !labelled[n.Parent] {
			labelled[n.Parent] = true
			labelPanels(n.Parent, ids, controls)
		}
	}
}

func isTab(n *html.Node) bool {
	return role(n) == "tab" || attr(n, "data-toggle") == "tab" || attr(n, "data-bs-toggle") == "tab" ||
		n.Data == "label" && hasClass(n.Parent, "tabbed-labels", "tabs") || strings.HasSuffix(n.Data, "-tab")
}

func isPanel(n *html.Node) bool {
	return role(n) == "tabpanel" || hasClass(n, "tab-pane", "tab-panel", "tabbed-block") ||
		strings.HasSuffix(n.Data, "-tab-panel") ||
		hasClass(n.Parent, "blocks") && hasClass(n.Parent.Parent, "vp-code-group")
}

func labelPanels(parent *html.Node, ids map[string]*html.Node, controls map[*html.Node]*html.Node) {
	panels := slices.DeleteFunc(children(parent), func(n *html.Node) bool { return !isPanel(n) })
	// Where nothing ties a panel to its tab, they are in the same order.
	tabs := slices.DeleteFunc(children(parent), func(n *html.Node) bool { return !isTab(n) })
	if bar := cmp.Or(before(panels[0]), before(parent)); bar != nil && len(tabs) == 0 {
		tabs = all(bar, isTab)
	}
	for i, panel := range panels {
		tab := cmp.Or(ids[attr(panel, "aria-labelledby")], controls[panel])
		if tab == nil && len(tabs) == len(panels) {
			tab = tabs[i]
		}
		label := cmp.Or(attr(panel, "aria-label"), attr(panel, "data-title"), attr(panel, "data-label"))
		if tab != nil && !hasText(tab, littleText) {
			label = cmp.Or(text(tab), label)
		}
		reveal(panel)
		if label != "" {
			panel.InsertBefore(element("summary", "Tab: "+label), panel.FirstChild)
		}
	}
}
