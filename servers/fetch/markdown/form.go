package markdown

import (
	"cmp"
	"strings"

	"golang.org/x/net/html"
)

var (
	checkableRoles = setOf("switch checkbox radio menuitemcheckbox menuitemradio")
	checkMarks     = map[string]string{"true": "[x]", "false": "[ ]", "mixed": "[-]"}
)

// withState has write give the content of n, and adds whether n is checked and whether it is disabled.
func (r *renderer) withState(n *html.Node, write func(*html.Node)) {
	start := len(r.out)
	check := checkMarks[strings.ToLower(attr(n, "aria-checked"))]
	if check != "" && checkableRoles[role(n)] && n.Data != "input" {
		r.pause(space)
		r.write(check)
		r.pause(space)
	}
	write(n)
	if len(r.out) > start && isDisabled(n) {
		r.pause(space)
		r.write("(disabled)")
		r.pause(space)
	}
}

func isDisabled(n *html.Node) bool {
	isDisabledSet := func(a *html.Node) bool { return tag(a) == "fieldset" && hasAttr(a, "disabled") }
	switch {
	case n.Data == "input" && attr(n, "type") == "checkbox" && enclosing(n, tagged("li")) != nil:
		return false // every box of a task list is
	case n.Data == "button" || n.Data == "input" || n.Data == "select":
		if hasAttr(n, "disabled") || enclosing(n, isDisabledSet) != nil {
			return true
		}
	}
	return attr(n, "aria-disabled") == "true" || strings.Contains(n.Data, "-") && hasAttr(n, "disabled")
}

// input writes the state or value of a field.
func (r *renderer) input(n *html.Node) {
	var shown string
	switch strings.ToLower(attr(n, "type")) {
	case "hidden", "password":
	case "checkbox", "radio":
		shown = "[ ]"
		if hasAttr(n, "checked") || attr(n, "aria-checked") == "true" {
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
		if option.Data == "optgroup" {
			options = append(options, name+":")
			continue
		}
		name = cmp.Or(name, text(option))
		if hasAttr(option, "selected") {
			name += " (selected)"
		}
		if hasAttr(option, "disabled") || tag(option.Parent) == "optgroup" && hasAttr(option.Parent, "disabled") {
			name += " (disabled)"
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
