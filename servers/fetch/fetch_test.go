package main

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"

	"github.com/lowcache/mcp-box/servers/internal/serve"
	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

var local = config{allowPrivate: true}

func promptText(t *testing.T, c *servetest.Client, url string) string {
	t.Helper()
	res, err := c.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "fetch", Arguments: map[string]string{"url": url}})
	if err != nil {
		t.Fatal(err)
	}
	return res.Messages[0].Content.(*mcp.TextContent).Text
}

func TestToolAndPrompt(t *testing.T) {
	const source = `<h1>Hello</h1><p>See <a href="b">this</a>.</p>`
	s := newSite(t, routes{"/old": redirect("/new/a"), "/new/a": content("text/html", source)})
	markdown := "# Hello\n\nSee [this](" + s.URL + "/new/b)."
	servetest.EachRevision(t, func(t *testing.T, revision string) {
		c := servetest.Connect(t, testFetcher(t, local).server(), revision)
		u := s.URL + "/old"
		note := "Redirected: the text is from " + s.URL + "/new/a\n"
		got := c.OK("fetch", args{"url": u, "max_length": nil, "start_index": nil, "raw": nil})
		if got != note+"Contents of "+u+":\n"+markdown {
			t.Errorf("got %q", got)
		}
		servetest.Contains(t, c.OK("fetch", args{"url": u, "raw": true}), "Content type text/html", "\nContents of "+u+":\n"+source)
		if got := promptText(t, c, u); got != note+markdown {
			t.Errorf("the prompt gave %q", got)
		}
		if _, err := c.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "fetch"}); err == nil {
			t.Error("the prompt needs no url")
		}
		for _, bad := range []args{{}, {"url": u, "max_length": -1}, {"url": u, "max_length": 1_000_000}, {"url": u, "start_index": -1}} {
			servetest.Contains(t, c.Fail("fetch", bad), "Invalid arguments")
		}
		list, err := c.ListTools(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		schema := fmt.Sprint(list.Tools[0].InputSchema)
		servetest.Contains(t, schema, "default:5000", "maximum:999999 minimum:1")
		lacks(t, schema, "exclusive", "null")
	})
}

func TestRequests(t *testing.T) {
	s := newSite(t, routes{
		"/agent": func(w http.ResponseWriter, r *http.Request) { plain(r.UserAgent())(w, r) },
		"/loop":  redirect("/loop"),
		"/file":  redirect("file:///nothing"),
		"/login": func(w http.ResponseWriter, r *http.Request) {
			if _, err := r.Cookie("seen"); err != nil {
				http.SetCookie(w, &http.Cookie{Name: "seen", Value: "1"})
				redirect("/login")(w, r)
			} else {
				plain("referer=["+r.Referer()+"]")(w, r)
			}
		},
		"/busy": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "7")
			http.Error(w, "slow down", http.StatusTooManyRequests)
		},
		"/brotli": func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Encoding", "br") },
		"/short": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "100")
			plain("half")(w, r)
		},
	})
	c := connect(t, local)
	servetest.Contains(t, c.OK("fetch", args{"url": s.URL + "/agent"}), "ModelContextProtocol/1.0 (Autonomous;")
	servetest.Contains(t, promptText(t, c, s.URL+"/agent"), "(User-Specified;")
	servetest.Contains(t, connect(t, config{allowPrivate: true, userAgent: "Mine/2"}).OK("fetch", args{"url": s.URL + "/agent"}), "Mine/2")
	servetest.Contains(t, c.OK("fetch", args{"url": s.URL + "/login"}), "referer=[]")
	for path, want := range map[string]string{
		"/missing": "status code 404",
		"/busy":    "429 Too Many Requests (Retry-After: 7): slow down",
		"/loop":    "more than 20 redirects",
		"/file":    "must start with http",
		"/brotli":  "compressed its answer with br",
		"/short":   "unexpected EOF",
	} {
		servetest.Contains(t, c.Fail("fetch", args{"url": s.URL + path}), want)
	}
}

func TestContentTypesAndCharsets(t *testing.T) {
	c := connect(t, local)
	get := func(contentType, body string) *mcp.CallToolResult {
		return c.Call("fetch", args{"url": newSite(t, routes{"/": content(contentType, body)}).URL})
	}
	padding := "<!--" + strings.Repeat(" ", 2000) + "-->"
	for _, tt := range []struct{ contentType, body, want string }{
		{"text/html", "<meta charset=Shift_JIS><p>\x93\xfa\x96\x7b", "日本"},
		{"text/html", `<meta http-equiv="Content-Type" content="text/html; charset=gbk"><p>` + "\xd6\xd0\xce\xc4", "中文"},
		{"text/html", "<meta charset=iso-8859-1><p>caf\xe9", "café"},
		{"text/html", padding + "<meta charset=koi8-r><p>\xc4\xc1", "да"},
		{"text/html", padding + "<p>café", "café"},
		{"text/html", "<meta charset=utf-16><p>café", "café"},
		{"text/html; charset=utf-8", "<meta charset=gbk><p>café", "café"},
		{"text/html; charset=latin1", "\ufeff<p>café", "café"},
		{"text/plain", "caf\xe9", "café"},
		{"text/plain", "\xff\xfeh\x00\xe9\x00", "hé"},
		{"text/plain; charset=UTF-16BE", "\x00h\x00\xe9", "hé"},
		{"text/plain; charset=utf-8", "a\xffb", "a\uFFFDb"},
		{"application/xml", "<?xml version='1.0' encoding='koi8-r'?><a>\xc4\xc1</a>", "<?xml version='1.0' encoding='koi8-r'?><a>да</a>"},
		{"", `{"a_b":  "<html>*é*"}`, `{"a_b":  "<html>*é*"}`},
		{"", "one\r\n  two_*", "one\r\n  two_*"},
		{"", "\ufeff <!DOCTYPE html><h1>Hi</h1>", "# Hi"},
		{"text/html", `{"a_b": [1]}`, `{"a_b": [1]}`},
		{"text/plain", "<html><b>source</b>", "<html><b>source</b>"},
		{"video/mp2t", "let a = 1", "let a = 1"},
		{"application/octet-stream", "BMW notes", "BMW notes"},
	} {
		if got := servetest.Text(get(tt.contentType, tt.body)); !strings.HasSuffix(got, ":\n"+tt.want) {
			t.Errorf("%q, %.60q: got %q, want %q", tt.contentType, tt.body, got, tt.want)
		}
	}
	const png = "\x89PNG\r\n\x1a\n\x00\x00"
	for _, tt := range []struct{ contentType, body, want string }{
		{"application/pdf", "%PDF-1.7\n", "application/pdf (9 bytes)"},
		{"text/html", "%PDF-1.7\n", "application/pdf"},
		{"image/png", png, "image/png"},
		{"", png, "image/png"},
		{"text/plain", "PK\x03\x04\x00\x00", "application/zip"},
	} {
		res := get(tt.contentType, tt.body)
		if got := servetest.Text(res); !res.IsError || !strings.Contains(got, "the content is "+tt.want) {
			t.Errorf("%q, %q: got %q", tt.contentType, tt.body, got)
		}
	}
}

func TestPaging(t *testing.T) {
	s := newSite(t, routes{"/": plain("aé語😀z"), "/long": plain(strings.Repeat("語", 100_000))})
	c := connect(t, local)
	servetest.Contains(t, c.OK("fetch", args{"url": s.URL, "max_length": 2}), ":\naé\n\n<error>", "start_index of 2 (of 5")
	servetest.Contains(t, c.OK("fetch", args{"url": s.URL, "start_index": 2, "max_length": 2}), ":\n語😀\n\n<error>", "start_index of 4")
	lacks(t, c.OK("fetch", args{"url": s.URL, "start_index": 4, "max_length": 1}), "<error>")
	servetest.Contains(t, c.OK("fetch", args{"url": s.URL, "start_index": 5}), "<error>No more content")
	s.wantRequests(t, "/robots.txt", "/")
	c.OK("fetch", args{"url": s.URL})
	s.wantRequests(t, "/robots.txt", "/", "/")

	servetest.Contains(t, c.OK("fetch", args{"url": s.URL + "/long"}), "start_index of 5000 ")
	capped := fmt.Sprintf("start_index of %d ", serve.MaxText/3)
	servetest.Contains(t, c.OK("fetch", args{"url": s.URL + "/long", "max_length": 999_999}), capped)
	servetest.Contains(t, promptText(t, c, s.URL+"/long"), capped)
}

func TestSlicesAddUpToThePage(t *testing.T) {
	next := regexp.MustCompile(`\n\n<error>.*start_index of (\d+).*$`)
	rapid.Check(t, func(t *rapid.T) {
		p := &page{text: rapid.StringN(1, 200, -1).Draw(t, "text")}
		length := rapid.IntRange(1, 50).Draw(t, "length")
		var got string
		for start, more := 0, true; more; {
			part := p.slice(start, length)
			m := next.FindStringSubmatch(part)
			if more = m != nil; more {
				part = strings.TrimSuffix(part, m[0])
				start, _ = strconv.Atoi(m[1])
			}
			got += part
		}
		if got != p.text {
			t.Fatalf("got %q", got)
		}
	})
}

func TestEndlessBodies(t *testing.T) {
	flood := func(w io.Writer) {
		for chunk := []byte(strings.Repeat("a", 1<<16)); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	}
	started, hungUp := make(chan bool, 2), make(chan bool, 2)
	s := newSite(t, routes{
		"/endless": func(w http.ResponseWriter, _ *http.Request) { flood(w) },
		"/gzip": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			flood(gzip.NewWriter(w))
		},
		"/stall": func(w http.ResponseWriter, r *http.Request) {
			plain("a start")(w, r)
			w.(http.Flusher).Flush()
			started <- true
			<-r.Context().Done()
			hungUp <- true
		},
	})
	c := connect(t, config{allowPrivate: true, timeout: time.Hour})
	for _, path := range []string{"/endless", "/gzip"} {
		servetest.Contains(t, c.OK("fetch", args{"url": s.URL + path, "start_index": maxBody - 2}), ":\naa\n\n", "limit of 10 MiB")
		servetest.Contains(t, c.OK("fetch", args{"url": s.URL + path, "start_index": 1}), "Only the first 10 MiB")
	}

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-started
		cancel()
	}()
	if _, err := c.CallTool(ctx, &mcp.CallToolParams{Name: "fetch", Arguments: args{"url": s.URL + "/stall"}}); err == nil {
		t.Error("a cancelled call succeeded")
	}
	select {
	case <-hungUp:
	case <-time.After(10 * time.Second):
		t.Fatal("the download outlived its call")
	}

	c = connect(t, config{allowPrivate: true, timeout: 200 * time.Millisecond})
	servetest.Contains(t, c.Fail("fetch", args{"url": s.URL + "/stall"}), "timed out after 200ms")
}

func TestCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache[int](time.Minute, 100)
		holds := func(want string) {
			t.Helper()
			got := ""
			for _, key := range []string{"a", "b", "c"} {
				if v, ok := c.get(key); ok {
					got += fmt.Sprint(key, v)
				}
			}
			if got != want {
				t.Errorf("the cache holds %q, want %q", got, want)
			}
		}
		c.put("a", 1, 40)
		c.put("b", 1, 40)
		c.put("a", 2, 40)
		holds("a2b1")
		time.Sleep(40 * time.Second)
		c.put("c", 1, 40)
		holds("a2c1")
		time.Sleep(40 * time.Second)
		holds("c1")
	})
}

func TestProgram(t *testing.T) {
	s := newSite(t, routes{"/": content("text/html", "<h1>Hello</h1>")})
	run := func(network string, argv ...string) string {
		cmd := exec.CommandContext(t.Context(), os.Args[0], argv...)
		cmd.Env = []string{"FETCH_TEST_MAIN=1", "MCP_BOX_NETWORK=" + network}
		cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
			{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"fetch","arguments":{"url":"` + s.URL + `"}}}`)
		out, _ := cmd.CombinedOutput()
		return fmt.Sprintf("%sexit %d", out, cmd.ProcessState.ExitCode())
	}
	servetest.Contains(t, run("bridge"), "a loopback address", "exit 0")
	servetest.Contains(t, run("bridge", "--allow-private", "--ignore-robots-txt", "--user-agent=x"), "# Hello", "exit 0")
	servetest.Contains(t, run("hosts"), "# Hello", "exit 0")
	for _, argv := range [][]string{{"--proxy-url", "host:1"}, {"--timeout", "0"}, {"--user-agent", "a\nb"}, {"stray"}} {
		servetest.Contains(t, run("", argv...), argv[0], "exit 2")
	}
}
