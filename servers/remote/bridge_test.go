package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tidwall/gjson"
)

const (
	hello  = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{}}}`
	modern = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}`
)

// A client talks to a bridge whose far end is on loopback.
type client struct {
	*testing.T
	in    *io.PipeWriter
	lines chan string
	ended chan struct{}

	mu   sync.Mutex
	seen []string // at the far end
}

type farEnd func(w http.ResponseWriter, r *http.Request, m gjson.Result)

func connect(t *testing.T, far farEnd) *client {
	c := &client{T: t, lines: make(chan string, 100), ended: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m := gjson.ParseBytes(body)
		c.mu.Lock()
		if r.Method != http.MethodGet {
			c.seen = append(c.seen, strings.Join(strings.Fields(r.Method+" "+m.Get("method").Str+" "+r.Header.Get("Mcp-Session-Id")), ":"))
		}
		c.mu.Unlock()
		far(w, r, m)
	}))
	endpoint, _ := url.Parse("https://mcp.test/mcp")
	input, in := io.Pipe()
	out, output := io.Pipe()
	c.in = in
	go func() {
		newBridge(endpoint, through(server.Listener.Addr().String()), "mcp-box login it", output).serve(t.Context(), input)
		close(c.ended)
	}()
	go func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			c.lines <- lines.Text()
		}
	}()
	t.Cleanup(func() { <-c.ended; server.CloseClientConnections(); _ = server.Listener.Close() })
	return c
}

func (c *client) send(line string) { fmt.Fprintln(c.in, line) }

func (c *client) expect(phrases ...string) {
	c.Helper()
	select {
	case line := <-c.lines:
		for _, phrase := range phrases {
			if !strings.Contains(line, phrase) {
				c.Errorf("want %s in %s", phrase, line)
			}
		}
	case <-time.After(time.Minute):
		c.Fatalf("no line with %q", phrases)
	}
}

func (c *client) ask(id int, method, params string, phrases ...string) {
	c.Helper()
	c.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, id, method, params))
	c.expect(phrases...)
}

func (c *client) greet() *client {
	c.Helper()
	c.send(hello)
	c.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	c.expect(`"id":0,"result"`)
	return c
}

func (c *client) wantSeen(want string) {
	c.Helper()
	_ = c.in.Close()
	<-c.ended
	c.mu.Lock()
	defer c.mu.Unlock()
	if got := strings.ReplaceAll(strings.Join(c.seen, " "), "POST:", ""); got != want || len(c.lines) > 0 {
		c.Errorf("the server saw %s\nwant %s, and %d lines are left", got, want, len(c.lines))
	}
}

func result(m gjson.Result) string {
	return `{"jsonrpc":"2.0","id":` + m.Get("id").Raw + `,"result":{"protocolVersion":"2025-06-18"}}`
}

func stream(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, text)
	_ = http.NewResponseController(w).Flush()
}

func usual(w http.ResponseWriter, r *http.Request, m gjson.Result) {
	switch {
	case r.Method == http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case !m.Get("id").Exists() || !m.Get("method").Exists():
		w.WriteHeader(http.StatusAccepted)
	default:
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, result(m))
	}
}

// onCall is a server with the session s, that leaves tool calls and resumed streams to special.
func onCall(special farEnd) farEnd {
	return func(w http.ResponseWriter, r *http.Request, m gjson.Result) {
		w.Header().Set("Mcp-Session-Id", "s")
		if m.Get("method").Str == "tools/call" || r.Header.Get("Last-Event-ID") != "" {
			special(w, r, m)
		} else {
			usual(w, r, m)
		}
	}
}

const greeted = "initialize notifications/initialized:s "

func TestMessagesKeepTheirBytes(t *testing.T) {
	const request = `{"id":12345678901234567891, "jsonrpc":"2.0","odd":"\u00e9<","method":"tools/call","params":{"n":1.50}}`
	c := connect(t, onCall(func(w http.ResponseWriter, r *http.Request, m gjson.Result) {
		if m.Raw != request || r.Header.Get("Mcp-Protocol-Version") != "2025-06-18" || r.Host != "mcp.test" {
			t.Errorf("got %s with %v", m.Raw, r.Header)
		}
		fmt.Fprint(w, "\ufeff{\"id\":12345678901234567891,\r\n  \"odd\":\"\\u00e9<\", \"result\":1.50}\n")
	})).greet()
	c.send(request)
	c.expect(`{"id":12345678901234567891,  "odd":"\u00e9<", "result":1.50}`)
	c.wantSeen(greeted + "tools/call:s DELETE:s")
}

func TestALostSessionIsSetUpAgain(t *testing.T) {
	for status, text := range map[int]string{404: "", 400: `{"error":{"code":-32000,"message":"No valid session ID"}}`} {
		var session atomic.Int32
		c := connect(t, func(w http.ResponseWriter, r *http.Request, m gjson.Result) {
			if m.Get("method").Str == "initialize" {
				w.Header().Set("Mcp-Session-Id", fmt.Sprint(session.Add(1)))
			} else if r.Method == http.MethodPost && r.Header.Get("Mcp-Session-Id") != fmt.Sprint(session.Load()) {
				http.Error(w, text, status)
				return
			}
			usual(w, r, m)
		}).greet()
		c.ask(1, "logging/setLevel", `"level":"debug"`)
		c.ask(2, "resources/subscribe", `"uri":"a"`)
		session.Add(1)
		c.ask(3, "tools/call", "", `"id":3,"result"`)
		c.wantSeen("initialize notifications/initialized:1 logging/setLevel:1 resources/subscribe:1 tools/call:1 " +
			"initialize notifications/initialized:3 logging/setLevel:3 resources/subscribe:3 tools/call:3 DELETE:3")
	}
}

func TestADroppedStreamIsResumedAndNeverRepeated(t *testing.T) {
	c := connect(t, onCall(func(w http.ResponseWriter, r *http.Request, m gjson.Result) {
		switch r.Header.Get("Last-Event-ID") + m.Get("id").Raw {
		case "1":
			stream(w, "id: a\nretry: 1\ndata: {\"method\":\"progress\"}\n\nid: b\ndata: {\"cut")
		case "a":
			stream(w, "data: {\"id\":1,\ndata: \"result\":{}}\r\n\r\n")
		case "2":
			stream(w, ": no id to go on from\n\n")
		case "3":
			stream(w, "id: gone\nretry: 1\ndata:\n\n")
		case "gone":
			w.WriteHeader(http.StatusNotFound)
		}
	})).greet()
	c.ask(1, "tools/call", "", "progress")
	c.expect(`{"id":1,"result":{}}`)
	c.ask(2, "tools/call", "", `"id":2`, "may have run, and was not repeated")
	c.ask(3, "tools/call", "", `"id":3`, "may have run, and was not repeated")
	c.wantSeen(greeted + "tools/call:s tools/call:s tools/call:s DELETE:s")
}

func TestTheServersOwnStreamComesBack(t *testing.T) {
	c := connect(t, func(w http.ResponseWriter, r *http.Request, m gjson.Result) {
		if last := r.Header.Get("Last-Event-ID"); r.Method != http.MethodGet || last == "xx" {
			usual(w, r, m)
		} else {
			stream(w, "retry: 1\nid: "+last+"x\ndata: {\"method\":\"after-"+last+"\"}\n\n")
		}
	}).greet()
	c.expect(`"after-"`)
	c.expect(`"after-x"`)
}

func TestEveryFailureIsAnAnswerWithItsCause(t *testing.T) {
	var tries atomic.Int32
	c := connect(t, onCall(func(w http.ResponseWriter, r *http.Request, m gjson.Result) {
		switch name := m.Get("params.name").Str; {
		case name == "expired" && tries.Add(1) > 1, r.URL.Path == "/mcp/":
			usual(w, r, m)
		case name == "expired", name == "login":
			w.Header().Set("WWW-Authenticate", `Bearer scope="a'; rm -r ~; '"`)
			w.WriteHeader(http.StatusUnauthorized)
		case name == "scope":
			w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="read write"`)
			w.WriteHeader(http.StatusForbidden)
		case name == "near":
			http.Redirect(w, r, "http://mcp.test/mcp/", http.StatusTemporaryRedirect)
		case name == "done":
			http.Redirect(w, r, "/mcp/", http.StatusSeeOther)
		case name == "far":
			http.Redirect(w, r, "https://other.test/mcp?key=a", http.StatusTemporaryRedirect)
		case name == "page":
			fmt.Fprint(w, "<html>")
		case name == "rpc":
			http.Error(w, `{"id":null,"error":{"code":-32602,"message":"bad session ID"}}`, http.StatusBadRequest)
		case name == "other":
			fmt.Fprint(w, `{"id":"other","result":{}}`)
		case name == "large":
			stream(w, "data: "+strings.Repeat("x", maxMessage+1)+"\n\n")
		default:
			http.Error(w, "too\nbusy", http.StatusServiceUnavailable)
		}
	})).greet()
	for name, want := range map[string]string{
		"expired": `"result"`, "near": `"result"`, "login": "can run `mcp-box login it`,", "scope": "`mcp-box login it --scope 'read write'`",
		"far": "redirects to https://other.test/mcp,", "page": "a web page", "rpc": `"error":{"code":-32602,"message":"bad session ID"}`,
		"done": "is not followed", "other": "did not answer", "large": "over 64 MiB", "busy": "503 Service Unavailable: too busy",
	} {
		c.ask(7, "tools/call", `"name":"`+name+`"`, `"id":7`, want)
	}
}

func TestAnswersPassCallsThatWaitForThem(t *testing.T) {
	answered := make(chan struct{})
	c := connect(t, func(w http.ResponseWriter, r *http.Request, m gjson.Result) {
		if m.Get("method").Str == "tools/call" {
			stream(w, "data: {\"id\":1,\"method\":\"roots/list\"}\n\n")
			<-answered
			stream(w, "data: "+result(m)+"\n\n")
			return
		} else if m.Get("result").Exists() {
			close(answered)
		}
		usual(w, r, m)
	}).greet()
	for id := range 2 * maxConnections {
		c.send(fmt.Sprintf(`{"id":%d,"method":"tools/call"}`, id))
	}
	for range maxCalls {
		c.expect("roots/list")
	}
	c.send(`{"id":1,"result":{}}`)
	for range 4*maxConnections - maxCalls {
		c.expect()
	}
}

func TestTheOlderTransport(t *testing.T) {
	var endpoint atomic.Value
	answers := make(chan string, 10)
	far := func(w http.ResponseWriter, r *http.Request, m gjson.Result) {
		switch {
		case r.Method == http.MethodGet:
			stream(w, fmt.Sprint("event: endpoint\ndata: ", endpoint.Load(), "\n\n"))
			for {
				select {
				case answer := <-answers:
					if answer == "" {
						return
					}
					stream(w, "event: message\ndata: "+answer+"\n\n")
				case <-r.Context().Done():
					return
				}
			}
		case r.URL.RequestURI() != "/messages?session=1":
			w.WriteHeader(http.StatusMethodNotAllowed)
		case m.Get("method").Str == "drop":
			answers <- ""
		case m.Get("id").Exists():
			answers <- result(m)
		}
	}
	endpoint.Store("/messages?session=1")
	c := connect(t, far).greet()
	c.ask(1, "drop", "", "may have run")
	c.ask(2, "tools/call", "", `"id":2,"result"`)
	const opened = "initialize initialize notifications/initialized "
	c.wantSeen(opened + "drop " + opened + "tools/call")

	endpoint.Store("https://other.test/messages")
	c = connect(t, far)
	c.send(hello)
	c.expect("another host")
}

func TestModernRequestsCarryTheirHeaders(t *testing.T) {
	var listens atomic.Int32
	waiting, cancelled := make(chan struct{}), make(chan struct{})
	c := connect(t, func(w http.ResponseWriter, r *http.Request, m gjson.Result) {
		switch r.Header.Get("Mcp-Method") + m.Get("params.cursor").Str {
		case "tools/list":
			fmt.Fprintf(w, `{"id":%s,"result":{"tools":[],"nextCursor":"2"}}`, m.Get("id").Raw)
		case "tools/list2":
			fmt.Fprintf(w, `{"id":%s,"result":{"tools":[{"name":"t","inputSchema":{"properties":{"a.b":{"x-mcp-header":"A"},`+
				`"absent":{"x-mcp-header":"B"},"in":{"properties":{"n":{"x-mcp-header":"N"}}}}}}]}}`, m.Get("id").Raw)
		case "tools/call":
			h := r.Header
			fmt.Fprintf(w, `{"id":1,"result":"%s"}`, fmt.Sprint(h["Mcp-Protocol-Version"], h["Mcp-Name"], h["Mcp-Param-A"], h["Mcp-Param-B"], h["Mcp-Param-N"]))
		case "subscriptions/listen":
			if stream(w, fmt.Sprintf("data: {\"method\":\"heard-%d\"}\n\n", listens.Add(1))); listens.Load() == 2 {
				close(waiting)
				<-r.Context().Done()
				close(cancelled)
			}
		}
	})
	c.ask(1, "tools/call", `"name":"t","arguments":{"a.b":"é","in":{"n":4e1}},`+modern, "[2026-07-28] [t] [=?base64?w6k=?=] [] [40]")
	c.ask(2, "subscriptions/listen", modern, "heard-1")
	c.expect("heard-2")
	<-waiting
	c.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}`)
	<-cancelled
	c.wantSeen("tools/list tools/list tools/call subscriptions/listen subscriptions/listen")
}

// FuzzEvents checks that neither the line endings nor the size of the reads change what a stream says.
func FuzzEvents(f *testing.F) {
	f.Add("\ufeffevent: a\ndata: 1\ndata\nid: 2\nretry: 3\n\n: comment\n\ndata:{\"id\":1}\n\ndata: cut")
	f.Fuzz(func(t *testing.T, text string) {
		read := func(r io.Reader) (all string) {
			at := new(cursor)
			for e, err := range events(r, at) {
				all += fmt.Sprintf("%q %v %v", e, *at, err)
			}
			return all
		}
		text = strings.ReplaceAll(text, "\r", "")
		want := read(strings.NewReader(text))
		for _, ending := range []string{"\n", "\r", "\r\n"} {
			if got := read(iotest.OneByteReader(strings.NewReader(strings.ReplaceAll(text, "\n", ending)))); got != want {
				t.Errorf("with %q: %s, want %s", ending, got, want)
			}
		}
		var out strings.Builder
		b := newBridge(&url.URL{}, nil, "", &out)
		b.expect(hello)
		if b.deliver(text); out.Len() > 0 && (strings.Count(out.String(), "\n") != 1 || !gjson.Valid(out.String())) {
			t.Errorf("%q was delivered as %q", text, out.String())
		}
	})
}
