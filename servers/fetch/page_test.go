package main

import (
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

var article = `<nav><a href="/">Home menu</a></nav><h1>Making tea</h1>` +
	strings.Repeat("<p>The kettle is filled, set on the stove, and left alone until it sings.</p>", 8)

func TestFullPageKeepsWhatTheNoteNames(t *testing.T) {
	s := newSite(t, routes{"/": content("text/html", article)})
	c := connect(t, local)
	for _, start := range []int{0, 1} {
		got := c.OK("fetch", args{"url": s.URL, "start_index": start})
		servetest.Contains(t, got, "Left out: menus (links: 1)", "full_page=true", "Making tea")
		lacks(t, got, "Home menu")
	}
	got := c.OK("fetch", args{"url": s.URL, "full_page": true, "start_index": 1})
	servetest.Contains(t, got, "Home menu", "Making tea")
	lacks(t, got, "Left out")
}

func TestXHTML(t *testing.T) {
	const source = `<html><head><title/><script src="a.js"/></head><body><p>a<br/>b <![CDATA[1 < 2]]></p></body></html>`
	s := newSite(t, routes{"/": content("application/xhtml+xml", source)})
	servetest.Contains(t, connect(t, local).OK("fetch", args{"url": s.URL}), ":\na  \nb 1 < 2")
}

func TestDoubtsAreNoted(t *testing.T) {
	c := connect(t, local)
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Range", "bytes 0-3/90")
			http.Error(w, "some", code)
		}
	}
	for want, handler := range map[string]http.HandlerFunc{
		"read as windows-1252, so":        plain("\xc4\xc1 x"),
		"not valid utf-8":                 content("text/plain; charset=utf-8", "a\xffb"),
		"not valid shift_jis":             content("text/html", "<meta charset=sjis>\x93"),
		"looks like utf-8":                content("text/plain; charset=latin1", "café"),
		`charset "klingon" is unknown`:    content("text/plain; charset=klingon", "café"),
		"only a part (Content-Range: byt": status(http.StatusPartialContent),
		"status code 202 Accepted":        status(http.StatusAccepted),
		"status code 300":                 status(http.StatusMultipleChoices),
	} {
		servetest.Contains(t, c.OK("fetch", args{"url": newSite(t, routes{"/": handler}).URL}), want)
	}
	for _, handler := range []http.HandlerFunc{
		content("text/html", "café \uFFFD"),
		content("text/html; charset=latin1", "caf\xe9"),
		content("text/html; charset=latin1", "\ufeffcafé"),
		content("text/html; charset=klingon", "<meta charset=koi8-r>\xc4\xc1"),
	} {
		got := c.OK("fetch", args{"url": newSite(t, routes{"/": handler}).URL})
		if !strings.HasPrefix(got, "Contents") {
			t.Errorf("a needless note in %q", got)
		}
	}

	s := newSite(t, routes{"/": plain("one two"), "/error": func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, strings.Repeat("x", maxErrorBody+1), http.StatusBadRequest)
	}})
	servetest.Contains(t, c.OK("fetch", args{"url": s.URL, "start_index": 4}), "may not fit an earlier one")
	lacks(t, c.OK("fetch", args{"url": s.URL, "start_index": 4}), "may not fit")
	servetest.Contains(t, c.Fail("fetch", args{"url": s.URL + "/error"}), "x [the rest is cut]")
}

func TestURLsThatBrowsersForgive(t *testing.T) {
	for typed, want := range map[string]string{
		"http://a.test/100%?q=5%#6%": "http://a.test/100%25?q=5%",
		"HTTPS:/a.test/x":            "https://a.test/x",
		`http:\\a.test\x?y=\`:        `http://a.test/x?y=\`,
		" http://a.test/xy z ":       "http://a.test/xy%20z",
	} {
		if u, err := parseURL(typed); err != nil || u.String() != want {
			t.Errorf("%q: got %v, %v, want %s", typed, u, err, want)
		}
	}
}

func TestCostlyPagesComeBackAsPlainText(t *testing.T) {
	s := newSite(t, routes{
		"/deep": content("text/html", "<script>track()</script>"+strings.Repeat("<div>", 5000)+
			"first <b>line</b><p>second"),
		"/span": content("text/html", "<table><tr><td>cell<td>next"+
			strings.Repeat("<td rowspan=0 colspan=1000>", 100)+strings.Repeat("<tr>", 5000)),
		"/fine": content("text/html", article),
	})
	patient := testFetcher(t, local)
	patient.converter.timeout = time.Hour // so that a busy machine still meets the memory limit first
	c := servetest.Connect(t, patient.server(), servetest.Modern)
	got := c.OK("fetch", args{"url": s.URL + "/deep"})
	servetest.Contains(t, got, "Only the plain text", ":\nfirst line\nsecond")
	lacks(t, got, "track()")
	servetest.Contains(t, c.OK("fetch", args{"url": s.URL + "/span"}), "MiB of memory", "cell next")
	servetest.Contains(t, c.OK("fetch", args{"url": s.URL + "/fine"}), "# Making tea")

	f := testFetcher(t, local)
	f.converter.timeout = time.Nanosecond
	c = servetest.Connect(t, f.server(), servetest.Modern)
	servetest.Contains(t, c.OK("fetch", args{"url": s.URL + "/fine"}), "took over", "The kettle")
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("<meta charset=gbk><p>\xd6\xd0"), "text/html")
	f.Add([]byte("\xff\xfeh"), "text/plain; charset=utf-16")
	f.Fuzz(func(t *testing.T, body []byte, contentType string) {
		binaryType(body, contentType)
		if text, _ := decode(body, contentType, true); !utf8.ValidString(text) {
			t.Errorf("invalid UTF-8 from %q", body)
		}
	})
}
