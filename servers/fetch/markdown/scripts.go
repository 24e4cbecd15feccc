package markdown

import (
	"strings"

	"golang.org/x/net/html"
)

// mountPoints are the ids and tags of the elements that the usual frameworks fill.
var mountPoints = setOf("root app __next __nuxt ___gatsby app-root swagger-ui redoc main")

// scriptsNote returns a note if a page looks as if its scripts supply the content.
func scriptsNote(doc *html.Node) string {
	if first(doc, isProgram) == nil {
		return ""
	}
	isShell := tagged("noscript", "nav", "header", "footer", "template")
	if sizeWithout(doc, isShell) >= littleText && first(doc, isUnfilled) == nil {
		return ""
	}
	return "The page may need JavaScript, which is not run here, to show its content. " +
		"raw=true shows the source, with any data in it."
}

func isProgram(n *html.Node) bool {
	kind := strings.ToLower(attr(n, "type"))
	return n.Data == "script" && (kind == "" || kind == "module" || strings.Contains(kind, "script"))
}

// isUnfilled reports whether n waits for content, and has at most a "Loading…" in it.
func isUnfilled(n *html.Node) bool {
	isPendingBoundary := n.Data == "template" && strings.HasPrefix(attr(n, "id"), "B:")
	isMountPoint := mountPoints[n.Data] || n.Data == "div" && mountPoints[attr(n, "id")]
	return isPendingBoundary || isMountPoint && !hasText(n, 30)
}
