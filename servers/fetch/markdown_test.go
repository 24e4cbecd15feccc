package main

import (
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

var (
	prose   = strings.Repeat("<p>The kettle is filled, set on the stove, and left alone until it sings, which takes a while.</p>", 8)
	article = `<!doctype html><title>Making tea</title><script>track()</script><style>p{}</style>
<nav><a href="/">Home menu</a></nav><div class="sidebar"><a href="/ad">Buy things</a></div>
<article><h1>Making tea</h1>` + prose + `<h2>Steps</h2>
<p><a href="../cups?a=1&amp;b=2">Cups</a>, <a href="#top">top</a>, <a href="//other.test/x">other</a>,
<a href="javascript:go()">run</a> <img src="pot.png" alt="Pot"> <img src="data:image/png;base64,AAAA" alt="Dot"></p>
<table><tr><th>Leaf</th><th>Notes</th></tr><tr><td>Green</td><td>a|b</td></tr>
<tr><td>Black</td><td><ul><li>hot</li><li>long</li></ul></td></tr></table>
<pre class="language-go"><span class="comment">// boil</span>
if a &lt; b {
	pour(*c)
}</pre>` + prose + `</article><footer>Small print</footer>`
)

func convert(t testing.TB, source string) string {
	t.Helper()
	got, err := toMarkdown(strings.NewReader(source), &url.URL{Scheme: "https", Host: "site.test", Path: "/docs/tea/"})
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestArticle(t *testing.T) {
	got := convert(t, article)
	servetest.Contains(t, got,
		"# Making tea\n\nThe kettle", "\n## Steps\n",
		"[Cups](https://site.test/docs/cups?a=1&b=2)", "[top](https://site.test/docs/tea/#top)", "[other](https://other.test/x)",
		"![Pot](https://site.test/docs/tea/pot.png)",
		"| Leaf | Notes |\n", `| Green | a\|b |`, "| Black | hot<br",
		"```go\n// boil\nif a < b {\n\tpour(*c)\n}\n```")
	lacks(t, got, "Home menu", "Buy things", "Small print", "track()", "p{}", "javascript:", "base64", "## Making tea")
	if crlf := convert(t, strings.ReplaceAll(article, "\n", "\r\n")); crlf != got {
		t.Errorf("CRLF changes the result:\n%s", crlf)
	}
}

func TestPagesThatAreNoArticle(t *testing.T) {
	links := strings.Repeat(`<li><a href="/p">A package with a long name</a></li>`, 100)
	for _, tt := range []struct {
		source string
		wants  []string
	}{
		{`<nav><a href="a">Only a menu</a></nav>`, []string{"[Only a menu](https://site.test/docs/tea/a)"}},
		{`<base href="/v2/"><a href="a">Link</a>`, []string{"(https://site.test/v2/a)"}},
		{`<title>App</title><div id=root></div><noscript>Needs scripts</noscript>`, []string{"# App", "Needs scripts"}},
		{`<div>` + prose + `</div><div class="menu"><ul>` + links + `<li>Last entry</li></ul></div>`, []string{"The kettle", "Last entry"}},
		{`<main><div>` + prose + `</div><div class="extra"><pre>kept()</pre></div></main>`, []string{"The kettle", "kept()"}},
		{`<table><tr><td>left</td><td>right</td></tr><tr><td><table><tr><td>in</td></tr></table></td></tr></table>`, []string{"left right"}},
	} {
		servetest.Contains(t, convert(t, tt.source), tt.wants...)
	}
}

func TestCostlyPagesComeBackAsPlainText(t *testing.T) {
	s := newSite(t, routes{
		"/deep": content("text/html", "<script>track()</script>"+strings.Repeat("<div>", 5000)+"first <b>line</b><p>second"),
		"/span": content("text/html", "<table><tr><td rowspan=99999 colspan=99999>cell<td>next</table>"),
		"/fine": content("text/html", article),
	})
	c := connect(t, local)
	got := c.OK("fetch", args{"url": s.URL + "/deep"})
	servetest.Contains(t, got, "Only the plain text", ":\nfirst line\nsecond")
	lacks(t, got, "track()")
	servetest.Contains(t, c.OK("fetch", args{"url": s.URL + "/span"}), "MiB of memory", "cell next")
	servetest.Contains(t, c.OK("fetch", args{"url": s.URL + "/fine"}), "# Making tea")

	f := testFetcher(t, local)
	f.converter.timeout = time.Nanosecond
	servetest.Contains(t, servetest.Connect(t, f.server(), servetest.Modern).OK("fetch", args{"url": s.URL + "/fine"}), "took over", "The kettle")
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("<meta charset=gbk><p>\xd6\xd0"), "text/html")
	f.Add([]byte("\xff\xfeh"), "text/plain; charset=utf-16")
	f.Fuzz(func(t *testing.T, body []byte, contentType string) {
		binaryType(body, contentType)
		if text := decode(body, contentType, true); !utf8.ValidString(text) || !utf8.ValidString(plainText(text)) {
			t.Errorf("invalid UTF-8 from %q", body)
		}
	})
}

func BenchmarkMarkdown(b *testing.B) {
	source := strings.Replace(article, "</article>", strings.Repeat(prose, 200)+"</article>", 1)
	b.SetBytes(int64(len(source)))
	for b.Loop() {
		convert(b, source)
	}
}
