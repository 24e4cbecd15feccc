package markdown

import (
	"cmp"
	"strings"

	"golang.org/x/net/html"
)

var brackets = strings.NewReplacer("[", `\[`, "]", `\]`)

func (r *renderer) image(n *html.Node) {
	// The description is often a formula, so it is not escaped unless it would end early.
	alt := oneLine(cmp.Or(attr(n, "alt"), attr(n, "aria-label"), attr(n, "title")))
	firstOfSet, _, _ := strings.Cut(attr(n, "srcset"), " ")
	// An image that loads late has a placeholder as its src.
	target := cmp.Or(r.target(attr(n, "data-src")), r.target(attr(n, "src")), r.target(firstOfSet))
	switch {
	case target != "" && strings.Count(alt, "[") != strings.Count(alt, "]"):
		r.write("![" + brackets.Replace(alt) + "](" + target + ")")
	case target != "":
		r.write("![" + alt + "](" + target + ")")
	case alt != "":
		r.write("[image: " + alt + "]")
	case !hasAttr(n, "alt"): // an empty alt marks a decoration
		r.write("[image]")
	}
}

// drawing writes the words of an <svg>.
func (r *renderer) drawing(n *html.Node) {
	r.marked(mark{open: "[image: ", close: "]"}, func() {
		start := len(r.out)
		r.drawnWords(n, start)
		if len(r.out) == start {
			r.text(attr(n, "aria-label"))
		}
	})
}

func (r *renderer) drawnWords(n *html.Node, start int) {
	for c := range n.ChildNodes() {
		name := tag(c)
		// Each label, and each line of one, has its own place in the drawing.
		isPlaced := name != "tspan" || hasAttr(c, "x") || hasAttr(c, "y") || hasAttr(c, "dy")
		if name != "" && isPlaced && !isScript(c) && len(r.out) > start {
			r.pause(space)
		}
		switch {
		case c.Type == html.TextNode && !isBlank(c):
			r.text(c.Data)
		case name == "tspan" && isScript(c):
			r.styled(c)
		case name == "foreignObject":
			r.children(c)
		case name == "title" || name != "symbol" && !unseen[name]:
			r.drawnWords(c, start)
		}
	}
}

// embedded links to a frame, video or the like, whose content is another download.
func (r *renderer) embedded(n *html.Node) {
	target := cmp.Or(r.target(attr(n, "src")), r.target(attr(n, "data")), r.target(attr(n, "data-src")))
	if source := first(n, tagged("source")); target == "" && source != nil {
		target = r.target(attr(source, "src"))
	}
	if target != "" {
		name := cmp.Or(attr(n, "title"), attr(n, "aria-label"), attr(n, "name"), "not shown here")
		r.linked(target, func() { r.text(n.Data + ": " + name) })
		r.pause(space)
	}
	if n.Data != "iframe" { // whose content is unparsed source that no browser shows
		r.children(n)
	}
}

// inlineFrames puts the page that a frame carries in its srcdoc in the frame's place.
func inlineFrames(doc *html.Node) {
	for _, frame := range all(doc, tagged("iframe")) {
		if attr(frame, "srcdoc") == "" {
			continue
		}
		inner, err := parse(attr(frame, "srcdoc"))
		if err != nil {
			replace(frame, element("p", "[a frame that could not be read]"))
			continue
		}
		inlineFrames(inner)
		if body := first(inner, tagged("body", "frameset")); body != nil {
			replace(frame, body)
		}
	}
}
