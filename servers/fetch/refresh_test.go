package main

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

func meta(value string) string { return `<meta http-equiv="refresh" content="` + value + `">` }

func TestRefreshValues(t *testing.T) {
	for value, want := range map[string]struct {
		seconds int
		ref     string
		ok      bool
	}{
		"0; url=/v2/":          {0, "/v2/", true},
		"0;URL='/a b' ignored": {0, "/a b", true},
		` 3 , Url = "/a;b"`:    {3, "/a;b", true},
		"1.5;/next":            {1, "/next", true},
		".5 url='/open":        {0, "/open", true},
		"0; urls.html":         {0, "urls.html", true},
		"url=/no-delay":        {0, "/no-delay", true},
		"30":                   {30, "", true},
		"5; url=":              {5, "", true},
		"":                     {},
		"soon":                 {},
		"5s":                   {},
		"-1; url=/never":       {},
	} {
		if seconds, ref, ok := parseRefresh(value); seconds != want.seconds || ref != want.ref || ok != want.ok {
			t.Errorf("%q: got %d, %q, %v, want %v", value, seconds, ref, ok, want)
		}
	}
}

func TestRedirectPagesAreFollowed(t *testing.T) {
	c := connect(t, local)
	for name, handler := range map[string]http.HandlerFunc{
		"plain":      content("text/html", meta("0; url=/v2/")+"Redirecting..."),
		"upper case": content("text/html", `<BODY><META CONTENT='0;URL=v2/#top' HTTP-EQUIV=Refresh />`),
		"notice":     content("text/html", meta("10; url=/v2/")+"We have moved."),
		"at once":    content("text/html", meta("0; url=/v2/")+article),
		"noscript":   content("text/html", "<noscript>"+meta("0; url=/v2/")+"</noscript><script>go()</script>"),
		"base":       content("text/html", `<base href="/v2/x">`+meta("0; url=./")),
		"then HTTP":  content("text/html", meta("0; url=/moved")),
		"header":     func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Refresh", "0;url=/v2/") },
	} {
		t.Run(name, func(t *testing.T) {
			target := content("text/html", "<a href=a>New</a>")
			s := newSite(t, routes{"/": handler, "/moved": redirect("/v2/"), "/v2/": target})
			got := c.OK("fetch", args{"url": s.URL})
			servetest.Contains(t, got, "text is from "+s.URL+"/v2/\n", "[New]("+s.URL+"/v2/a)")
		})
	}
}

func TestOtherRefreshesAreNotFollowed(t *testing.T) {
	c := connect(t, local)
	for _, tt := range []struct {
		source     string
		raw, noted bool
	}{
		{source: meta("0")},
		{source: meta("1; url=/#again")},
		{source: "<!--" + meta("0; url=/v2/") + "-->"},
		{source: "<template>" + meta("0; url=/v2/") + "</template>"},
		{source: "<script>'" + meta("0; url=/v2/") + "'</script>"},
		{source: meta("10; url=/v2/") + article, noted: true},
		{source: meta("900; url=/v2/"), noted: true},
		{source: "<noscript>" + meta("0; url=/v2/") + "</noscript>" + article, noted: true},
		{source: meta("0; url=/v2/"), raw: true, noted: true},
	} {
		s := newSite(t, routes{"/": content("text/html", tt.source+"Here")})
		got := c.OK("fetch", args{"url": s.URL, "raw": tt.raw})
		if !strings.Contains(got, "Here") || strings.Contains(got, s.URL+"/v2/ (not followed)") != tt.noted {
			t.Errorf("%.80s: got %q", tt.source, got)
		}
		s.wantRequests(t, "/robots.txt", "/")
	}
}

func TestRedirectPagesKeepTheRules(t *testing.T) {
	to := func(target string) http.HandlerFunc { return content("text/html", meta("0; url="+target)) }
	s := newSite(t, routes{
		"/robots.txt": plain("User-agent: *\nDisallow: /private"),
		"/forbidden":  to("/private"),
		"/file":       to("file:///nothing"),
		"/gone":       to("/missing"),
		"/ping":       to("/pong"),
		"/pong":       redirect("/ping"),
	})
	c := connect(t, local)
	servetest.Contains(t, c.Fail("fetch", args{"url": s.URL + "/forbidden"}), "forbids robots", "raw=true")
	s.wantRequests(t, "/robots.txt", "/forbidden")
	servetest.Contains(t, c.Fail("fetch", args{"url": s.URL + "/file"}), "must start with http")
	servetest.Contains(t, c.Fail("fetch", args{"url": s.URL + "/gone"}), "redirected to "+s.URL+"/missing", "404")
	servetest.Contains(t, c.Fail("fetch", args{"url": s.URL + "/ping"}), "more than 20 redirects")
}

func TestRedirectPagesKeepTheAddressCheck(t *testing.T) {
	inner := newSite(t, routes{"/": plain("private")})
	f := testFetcher(t, config{ignoreRobots: true})
	// Both sites are on loopback, which counts as public only until the first has answered.
	answered := make(chan struct{})
	f.network.notPublic = func(netip.Addr) string {
		select {
		case <-answered:
			return "a private address"
		default:
			return ""
		}
	}
	outer := newSite(t, routes{"/": func(w http.ResponseWriter, _ *http.Request) {
		close(answered)
		w.Header().Set("Refresh", "0; url="+inner.URL)
	}})
	c := servetest.Connect(t, f.server(), servetest.Modern)
	servetest.Contains(t, c.Fail("fetch", args{"url": outer.URL}), "redirected to "+inner.URL, "a private address")
	inner.wantRequests(t)
}

func FuzzRefresh(f *testing.F) {
	f.Add("0; url='/v2/'")
	f.Add(`99999999999999999999.5,"`)
	f.Fuzz(func(t *testing.T, value string) {
		seconds, ref, ok := parseRefresh(value)
		if seconds < 0 || !strings.Contains(value, ref) || !ok && ref != "" {
			t.Errorf("%q: got %d, %q, %v", value, seconds, ref, ok)
		}
		page := &url.URL{Scheme: "http", Host: "site.test", Path: "/"}
		r := findRefresh(&document{url: page, text: meta(value), isHTML: true})
		if r != nil && r.target.String() == page.String() {
			t.Errorf("%q: the page redirects to itself", value)
		}
	})
}
