package main

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/html"

	"github.com/lowcache/mcp-box/servers/fetch/markdown"
)

const (
	// Nobody reads a page that is replaced within shortDelay seconds.
	shortDelay = 2
	// A page with less than noticeSize bytes of text, that waits at most noticeDelay seconds, only announces a move.
	// A longer wait is the end of a session, or the next slide.
	noticeSize, noticeDelay = 500, 30
)

// A refresh is a page's request that the browser go to another.
type refresh struct {
	seconds   int
	target    *url.URL
	noScripts bool // only for browsers without scripts
	pageSize  int  // bytes of text
}

// isRedirect reports whether the target, and not the page itself, is what a reader comes to read.
func (r *refresh) isRedirect() bool {
	isNotice := r.pageSize < noticeSize && r.seconds <= noticeDelay
	return isNotice || r.seconds <= shortDelay && !r.noScripts
}

// refreshValue matches the delay, the separator and the optional "url=" of a Refresh value.
var refreshValue = regexp.MustCompile(`(?i)^\s*(\d*)[\d.]*\s*[;,]?\s*(?:url\s*=\s*)?`)

// parseRefresh reads a value such as "0; url='/next'". The reference is "" for a page that reloads itself.
func parseRefresh(value string) (seconds int, ref string, ok bool) {
	m := refreshValue.FindStringSubmatch(value)
	start, ref := strings.TrimSpace(m[0]), strings.TrimSpace(value[len(m[0]):])
	isGlued := ref != "" && strings.Trim(m[0], "0123456789.") == "" // as in "5s"
	if start == "" || isGlued {
		return 0, "", false
	}
	seconds, _ = strconv.Atoi(m[1]) // 0 if there are no digits, and the largest int for too many
	if ref != "" && (ref[0] == '"' || ref[0] == '\'') {
		ref, _, _ = strings.Cut(ref[1:], ref[:1])
	}
	return seconds, strings.TrimSpace(ref), true
}

// findRefresh returns the refresh in a document's header or <meta>, or nil if none leads to another page.
func findRefresh(doc *document) *refresh {
	var tags refreshTags
	if doc.isHTML {
		tags = scanRefreshTags(doc.html())
	}
	base := doc.url
	seconds, ref, ok := parseRefresh(doc.refresh)
	if ok {
		tags.noScripts = false
	} else {
		seconds, ref, _ = parseRefresh(tags.value)
		if u, err := markdown.Resolve(doc.url, tags.base); err == nil {
			base = u
		}
	}
	target, err := markdown.Resolve(base, ref)
	if ref == "" || err != nil || isSamePage(*target, doc.url) {
		return nil
	}
	r := &refresh{seconds: seconds, target: target, noScripts: tags.noScripts, pageSize: len(doc.text)}
	if doc.isHTML {
		r.pageSize = len(markdown.PlainText(doc.html()))
	}
	return r
}

func isSamePage(target url.URL, page *url.URL) bool {
	return normalizeURL(&target) == nil && target.Scheme == page.Scheme && target.Host == page.Host &&
		target.RequestURI() == page.RequestURI()
}

type refreshTags struct {
	value     string
	noScripts bool
	base      string
}

// scanRefreshTags finds the refresh that a browser would obey. One in <noscript> counts only if there is no other.
func scanRefreshTags(source string) (tags refreshTags) {
	depth := map[string]int{}
	for z := html.NewTokenizer(strings.NewReader(source)); ; {
		kind := z.Next()
		if kind == html.ErrorToken {
			return tags
		}
		if kind != html.StartTagToken && kind != html.SelfClosingTagToken && kind != html.EndTagToken {
			continue
		}
		switch t := z.Token(); {
		case (t.Data == "noscript" || t.Data == "template") && kind == html.EndTagToken:
			depth[t.Data] = max(depth[t.Data]-1, 0)
		case t.Data == "noscript" || t.Data == "template":
			depth[t.Data]++
			z.NextIsNotRawText()
		case depth["template"] > 0:
		case t.Data == "base" && tags.base == "":
			tags.base = attr(t, "href")
		case t.Data == "meta" && strings.EqualFold(attr(t, "http-equiv"), "refresh"):
			if _, _, ok := parseRefresh(attr(t, "content")); !ok {
				continue
			}
			tags.value, tags.noScripts = attr(t, "content"), depth["noscript"] > 0
			if !tags.noScripts {
				return tags
			}
		}
	}
}
