package markdown

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/html"
)

var (
	percentSign  = regexp.MustCompile(`%([0-9a-fA-F]{2})?`)
	lineBreaks   = strings.NewReplacer("\t", "", "\r", "", "\n", "")
	unsafeInLink = strings.NewReplacer(" ", "%20", "(", "%28", ")", "%29", "<", "%3C", ">", "%3E")
	// anchorSigns are the texts of the link that a heading has to itself.
	anchorSigns = setOf("¶ § # 🔗 \uf0c1 \u200b")
)

// Resolve returns the URL that ref stands for on the page at base. Like a browser, it forgives line breaks,
// backslashes for slashes, and a percent sign that starts no escape.
func Resolve(base *url.URL, ref string) (*url.URL, error) {
	ref = lineBreaks.Replace(strings.TrimSpace(ref))
	pathEnd := strings.IndexAny(ref+"?", "?#")
	path := strings.ReplaceAll(ref[:pathEnd], `\`, "/")
	query, fragment, hasFragment := strings.Cut(ref[pathEnd:], "#")
	ref = escapeStrayPercent(path) + query
	if hasFragment {
		ref += "#" + escapeStrayPercent(fragment)
	}
	return base.Parse(ref)
}

func escapeStrayPercent(s string) string {
	return percentSign.ReplaceAllStringFunc(s, func(match string) string {
		if match == "%" {
			return "%25"
		}
		return match
	})
}

// target returns ref as an absolute URL for a Markdown link, or "" if it leads to nothing that can be fetched.
func (r *renderer) target(ref string) string {
	if ref == "" || ref == "#" || strings.HasPrefix(ref, "data:") {
		return ""
	}
	u, err := Resolve(r.base, ref)
	switch {
	case err != nil:
		return unsafeInLink.Replace(oneLine(ref))
	case u.Scheme == "data" || u.Scheme == "javascript" || u.Scheme == "about" || u.Scheme == "blob":
		return ""
	}
	return unsafeInLink.Replace(u.String())
}

// linked makes a link of what body writes.
func (r *renderer) linked(ref string, body func()) {
	if target := r.target(ref); target != "" {
		r.marked(mark{open: "[", close: "](" + target + ")", once: true}, body)
	} else {
		body()
	}
}

func isPermalink(n *html.Node) bool {
	isTitle := func(a *html.Node) bool { return isHeading(a) || tagged("dt", "caption", "figcaption")(a) }
	return anchorSigns[text(n)] && enclosing(n, isTitle) != nil && enclosing(n, tagged("sup")) == nil
}

func (r *renderer) link(n *html.Node) {
	href := attr(n, "href")
	isAnchor := strings.HasPrefix(href, "#")
	if isAnchor && isPermalink(n) {
		return
	}
	r.linked(href, func() {
		start := len(r.out)
		r.children(n)
		if len(r.out) == start && href != "" && (!isAnchor || n.Data == "area") {
			r.text(cmp.Or(attr(n, "aria-label"), attr(n, "alt"), attr(n, "title")))
		}
	})
}
