package main

import (
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

func TestRobotsRules(t *testing.T) {
	const all = "User-agent: *\n"
	for _, tt := range []struct{ name, text, allowed, refused string }{
		{"prefix", all + "Disallow: /a", "/ /A /b/a", "/a /ab /a/b /%61"},
		{"longest wins", all + "Allow: /a/b\nDisallow: /a\nDisallow: /a/b/c", "/a/b", "/a /a/b/c"},
		{"allow wins a tie", all + "Disallow: /a\nAllow: /a\nAllow: /b\nDisallow: /b", "/a /b", ""},
		{"home page only", all + "Allow: /$\nDisallow: /", "/", "/a /a/"},
		{"wildcards", all + "Disallow: /*.pdf$\nDisallow: /a*z\nDisallow: /*?s=", "/x.pdfs /b/az /?t=", "/x.pdf /x.pdf.pdf /a/z/1 /p?s=1"},
		{"escapes", all + "Disallow: /é\nDisallow: /%7ea\nDisallow: /b%2fc", "/b/c", "/%C3%A9 /%c3%a9 /~a /b%2Fc"},
		{"own group", all + "Disallow: /\n\nUser-agent: other\nuser-agent: modelcontextprotocol/1.0\nDisallow: /a", "/b", "/a"},
		{"empty own group", "User-agent: ModelContextProtocol\nDisallow:\n" + all + "Disallow: /", "/a", ""},
		{"others' groups", "User-agent: Model\nDisallow: /", "/a", ""},
		{"groups merge", all + "Disallow: /a\nUser-agent: x\nDisallow: /b\n" + all + "Disallow: /c", "/b", "/a /c"},
		{"junk is skipped", "Disallow: /b\r\n<html>\r\n" + all + "Crawl-delay: soon\r  DISALLOW : /a # why", "/b", "/a"},
	} {
		rs := parseRobots(tt.text, modelAgent)
		for want, paths := range map[bool]string{true: tt.allowed, false: tt.refused} {
			for path := range strings.FieldsSeq(paths) {
				if got := rs.match(path).allow; got != want {
					t.Errorf("%s: %s allowed = %v", tt.name, path, got)
				}
			}
		}
	}
}

// FuzzRobots holds the matcher against regular expressions.
func FuzzRobots(f *testing.F) {
	f.Add("/a*b*b$", "/abab")
	f.Add("*%2", "/%2f")
	f.Fuzz(func(t *testing.T, pattern, target string) {
		parseRobots("User-agent: *\nDisallow: "+pattern, modelAgent).match(target)
		body, toEnd := strings.CutSuffix(pattern, "$")
		expr := `(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(body), `\*`, ".*")
		if toEnd {
			expr += "$"
		}
		if re, err := regexp.Compile(expr); err == nil && utf8.ValidString(target) && matches(pattern, target) != re.MatchString(target) {
			t.Errorf("matches(%q, %q) = %v", pattern, target, !re.MatchString(target))
		}
	})
}

func TestRobotsAreHonouredAndCached(t *testing.T) {
	s := newSite(t, routes{
		"/robots.txt": plain("\ufeffUser-agent: *\r\nDisallow: /secret\r\nDisallow: /robots\r\n"),
		"/open":       plain("open"),
		"/secret":     plain("the secret"),
		"/hop":        redirect("/secret"),
	})
	c := connect(t, config{allowPrivate: true})
	c.OK("fetch", args{"url": s.URL + "/open"})
	for _, path := range []string{"/secret", "/open/../secret", "/hop"} {
		servetest.Contains(t, c.Fail("fetch", args{"url": s.URL + path}), "Disallow: /secret", "--ignore-robots-txt")
	}
	s.wantRequests(t, "/robots.txt", "/open", "/hop")
	c.OK("fetch", args{"url": s.URL + "/robots.txt"})
	servetest.Contains(t, promptText(t, c, s.URL+"/secret"), "the secret")
	servetest.Contains(t, connect(t, config{allowPrivate: true, ignoreRobots: true}).OK("fetch", args{"url": s.URL + "/secret"}), "the secret")
}

func TestRobotsStatus(t *testing.T) {
	var status atomic.Int64
	s := newSite(t, routes{"/": plain("page"), "/robots.txt": func(w http.ResponseWriter, _ *http.Request) {
		if status.Load() == 0 {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(int(status.Load()))
	}})
	for _, code := range []int64{0, 401, 403, 500, 503} {
		c := connect(t, config{allowPrivate: true})
		status.Store(code)
		servetest.Contains(t, c.Fail("fetch", args{"url": s.URL}), "/robots.txt")
		status.Store(410) // and the refusal was not cached
		c.OK("fetch", args{"url": s.URL})
	}
}
