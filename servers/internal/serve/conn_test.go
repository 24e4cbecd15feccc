package serve

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

const (
	modernMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
	ping       = `{"jsonrpc":"2.0","id":"alive","method":"ping"}`
	pong       = `{"jsonrpc":"2.0","id":"alive","result":{}}`
)

func initialize(revision string) string {
	return `{"jsonrpc":"2.0","id":"init","method":"initialize","params":{"protocolVersion":"` + revision +
		`","capabilities":{},"clientInfo":{"name":"t","version":"0"}}}`
}

func request(id, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":{%s}}`, id, method, params)
}

func work(id, arguments string, extra ...string) string {
	return request(id, "tools/call", strings.Join(append(extra, `"name":"work","arguments":`+arguments), ","))
}

func cancellation(id string) string {
	return `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + id + `}}`
}

func worker() *Server {
	s := New("worker", "")
	AddTool(s, Tool{Name: "work", Concurrent: true}, func(ctx context.Context, in struct {
		Millis int    `json:"ms,omitempty"`
		Data   string `json:"data,omitempty"`
		Huge   bool   `json:"huge,omitempty"`
	}) (*mcp.CallToolResult, error) {
		if in.Huge {
			return Text(strings.Repeat("x", 10<<20)), nil
		}
		select {
		case <-time.After(time.Duration(in.Millis) * time.Millisecond):
			return Text(fmt.Sprint("got ", len(in.Data))), nil
		case <-ctx.Done():
			return nil, errors.New("interrupted")
		}
	})
	return s
}

// exchange pipes lines to s, ends the input at once, and returns the output.
func exchange(t testing.TB, s *Server, lines ...string) string {
	t.Helper()
	var out bytes.Buffer
	if err := s.Run(context.Background(), strings.NewReader(strings.Join(lines, "\n")), &out); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(out.String()) {
		if !gjson.Valid(line) {
			t.Fatalf("not JSON: %q", line)
		}
	}
	return out.String()
}

func want(t *testing.T, out string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(out, part) {
			t.Errorf("missing %s in:\n%.2000s", part, out)
		}
	}
}

func TestDiscoverThenInitialize(t *testing.T) {
	for range 20 {
		out := exchange(t, worker(), request("1", "server/discover", modernMeta), initialize("2025-06-18"), work("2", "{}"))
		want(t, out, `"supportedVersions":["2026-07-28"`, `"ttlMs":0`, `"resultType":"complete"`, `"protocolVersion":"2025-06-18"`, "got 0")
	}
}

func TestModernNeedsNoHandshake(t *testing.T) {
	want(t, exchange(t, worker(), work("1", "{}", modernMeta)), "got 0", `"resultType":"complete"`)
}

func TestOddLines(t *testing.T) {
	for _, tt := range []struct{ line, want string }{
		{"hello", `"id":null,"error":{"code":-32700`},
		{"\xff\x00", `"id":null,"error":{"code":-32700`},
		{`{"jsonrpc":"2.0","id":7,"method":"pi`, `"id":7,"error":{"code":-32700`},
		{`{"jsonrpc":"2.0","id":7`, `"id":null,"error":{"code":-32700`},
		{request("7", "ping", "") + request("8", "ping", ""), `"id":7,"error":{"code":-32700`},
		{strings.Repeat("[", 100_000), `"code":-32700`},
		{"42", `"code":-32600`},
		{"null", `"code":-32600`},
		{"[]", `"code":-32600`},
		{"[" + strings.Repeat("1,", maxBusy) + "1]", "a batch must hold"},
		{`{"id":7,"method":"ping"}`, `"id":7,"error":{"code":-32600`},
		{`{"jsonrpc":"2.0","id":7,"Method":"ping"}`, `"id":7,"error":{"code":-32600`},
		{request("null", "ping", ""), `"id":null,"error":{"code":-32600`},
		{request("4.7", "ping", ""), `"id":null,"error":{"code":-32600`},
		{request("7", "no/such", ""), `"id":7,"error":{"code":-32601`},
		{request("7", "tools/call", `"name":"nope"`), `"id":7,"error":{"code":-32602`},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/call"}`, `"id":7,"error"`},
		{work("7", strings.Repeat("[", 2000)+strings.Repeat("]", 2000)), `"id":7,"error"`},
		{work("7", `{"huge":true}`), "ask for less"},
		{request("7", "ping", "") + " \t\r", `"id":7,"result"`},
		{"\ufeff" + request("7", "ping", ""), `"id":7,"result"`},
		{request("9007199254740993", "ping", ""), `"id":9007199254740993,"result"`},
		{"", ""},
		{`{"jsonrpc":"2.0","id":7,"result":{}}`, ""},
		{cancellation("[]"), ""},
	} {
		out := exchange(t, worker(), initialize("2025-11-25"), tt.line, ping)
		want(t, out, tt.want, pong)
		if lines := strings.Count(out, "\n"); lines != 2+min(len(tt.want), 1) {
			t.Errorf("%.60q: %d lines of output", tt.line, lines)
		}
	}
}

func TestLongLines(t *testing.T) {
	out := exchange(t, worker(), work("1", `{"data":"`+strings.Repeat("x", 17<<20)+`"}`, modernMeta))
	want(t, out, fmt.Sprint("got ", 17<<20))

	pad := func(line string, size int) string { return line + strings.Repeat(" ", size-len(line)) }
	out = exchange(t, worker(), pad(request("1", "ping", ""), MaxLine), pad(request("2", "ping", ""), MaxLine+1), ping)
	want(t, out, `"id":1,"result"`, `"id":2,"error":{"code":-32600`, "64 MiB", pong)
}

func TestBatches(t *testing.T) {
	const note = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	for _, revision := range []string{"2025-03-26", "2025-11-25"} {
		out := exchange(t, worker(), initialize(revision), "["+note+"]", "["+work("1", `{"ms":20}`)+","+note+",5,"+ping+"]")
		lines := strings.Split(strings.TrimSpace(out), "\n")
		if len(lines) != 2 {
			t.Fatalf("got:\n%s", out)
		}
		for _, line := range lines {
			if !strings.Contains(line, `"init"`) {
				want(t, line, "got 0", `"code":-32600`, pong)
				if n := len(gjson.Parse(line).Array()); n != 3 {
					t.Errorf("%d replies in %s", n, line)
				}
			}
		}
	}
}

func TestIDInUse(t *testing.T) {
	out := exchange(t, worker(), work("1", `{"ms":60000}`, modernMeta), work("1", "{}", modernMeta), cancellation("1"))
	want(t, out, `"id":null,"error":{"code":-32600`, "still running")
}

func TestEndOfInput(t *testing.T) {
	s := worker()
	s.drain = time.Second
	out := exchange(t, s, work("1", `{"ms":50}`, modernMeta), work("2", `{"ms":60000}`, modernMeta))
	want(t, out, "got 0", "interrupted")
}

func TestSubscriptionDoesNotDelayTheEnd(t *testing.T) {
	c := newConn(worker(), io.Discard, func() {})
	c.Close() // nothing reads from it
	c.acceptLine(t.Context(), []byte(request("1", "subscriptions/listen", modernMeta)))
	if len(c.calls) != 1 || c.busy != 0 {
		t.Errorf("%d calls, %d busy", len(c.calls), c.busy)
	}
}

func TestCancelledCalls(t *testing.T) {
	const id = "9007199254740993"
	if out := exchange(t, worker(), work(id, `{"ms":5000}`, modernMeta), cancellation(id)); out != "" {
		t.Errorf("a cancelled modern call was answered: %s", out)
	}
	out := exchange(t, worker(), initialize("2025-11-25"), work(id, `{"ms":5000}`), cancellation(id))
	want(t, out, `"id":`+id)
	if strings.Contains(out, "got 0") {
		t.Errorf("the call ran to its end: %s", out)
	}
}

func TestMoreCallsThanRunAtOnce(t *testing.T) {
	var lines []string
	for i := range maxBusy + 100 {
		lines = append(lines, work(fmt.Sprint(i), `{"ms":100}`, modernMeta))
	}
	if got := strings.Count(exchange(t, worker(), lines...), "got 0"); got != len(lines) {
		t.Errorf("%d of %d calls were answered", got, len(lines))
	}
}

func TestBrokenOutputStopsTheServer(t *testing.T) {
	in, client := io.Pipe()
	defer client.Close()
	gone, out := io.Pipe()
	gone.Close()
	go fmt.Fprintln(client, ping)
	if err := worker().Run(t.Context(), in, out); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func FuzzLine(f *testing.F) {
	for _, seed := range []string{ping, "[" + ping + ",1]", `{"id":"a\"`, work("1", `{"data":null}`, modernMeta), cancellation("1")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		s := worker()
		s.drain = 200 * time.Millisecond
		want(t, exchange(t, s, line, request(`"the last"`, "ping", "")), `"the last"`)
	})
}
