package markdown

import (
	"cmp"
	"strings"

	"golang.org/x/net/html"
)

// input writes the state or value of a field.
func (r *renderer) input(n *html.Node) {
	var shown string
	switch strings.ToLower(attr(n, "type")) {
	case "hidden", "password":
	case "checkbox", "radio":
		shown = "[ ]"
		if hasAttr(n, "checked") {
			shown = "[x]"
		}
	default:
		value := cmp.Or(attr(n, "value"), attr(n, "alt"))
		if value == "" && attr(n, "placeholder") != "" {
			value = "field: " + attr(n, "placeholder")
		}
		if value != "" {
			shown = "[" + oneLine(value) + "]"
		}
	}
	if shown != "" {
		r.pause(space)
		r.write(shown)
		r.pause(space)
	}
}

// choices writes the options of a <select>.
func (r *renderer) choices(n *html.Node) {
	var options []string
	for _, option := range all(n, tagged("option", "optgroup")) {
		name := attr(option, "label")
		switch {
		case option.Data == "optgroup":
			name += ":"
		case hasAttr(option, "selected"):
			name = cmp.Or(name, text(option)) + " (selected)"
		default:
			name = cmp.Or(name, text(option))
		}
		options = append(options, name)
	}
	r.label(strings.ReplaceAll(strings.Join(options, "; "), ":; ", ": "))
}

// gauge writes a <progress> or <meter>.
func (r *renderer) gauge(n *html.Node) {
	if hasText(n, 1) || !hasAttr(n, "value") {
		r.children(n)
	} else {
		r.label(attr(n, "value") + " of " + cmp.Or(attr(n, "max"), "1"))
	}
}
