package serve_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"

	"github.com/lowcache/mcp-box/servers/internal/serve"
	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

type echoArgs struct {
	Text   string `json:"text" jsonschema:"What to say"`
	Count  int    `json:"count,omitempty" min:"1" max:"9" default:"3"`
	Big    *int64 `json:"big,omitempty"`
	Loud   bool   `json:"loud,omitempty"`
	Order  string `json:"order,omitempty" enum:"name,size" default:"name"`
	Values []any  `json:"values,omitempty"`
	Edits  []struct {
		Line *int `json:"line,omitempty"`
	} `json:"edits,omitempty"`
}

func echoServer() *serve.Server {
	s := serve.New("echo", "Say things.")
	serve.AddTool(s, serve.Tool{Name: "echo", ReadOnly: true}, func(_ context.Context, in echoArgs) (*mcp.CallToolResult, error) {
		switch in.Text {
		case "panic":
			panic("boom")
		case "fail":
			return nil, errors.New(strings.Repeat("é", serve.MaxText))
		}
		out, err := json.Marshal(in)
		return serve.Text(string(out)), err
	})
	s.AddPrompt(&mcp.Prompt{Name: "panic"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		panic("boom")
	})
	return s
}

func TestArguments(t *testing.T) {
	servetest.EachRevision(t, func(t *testing.T, revision string) {
		c := servetest.Connect(t, echoServer(), revision)
		for args, want := range map[string]string{
			`{"text":"a"}`: `{"text":"a","count":3,"order":"name"}`,
			`{"text":"a","count":null,"big":null,"values":null,"edits":[{"line":null}]}`:          `{"text":"a","count":3,"order":"name","edits":[{}]}`,
			`{"text":"5","count":"5","loud":"true"}`:                                              `{"text":"5","count":5,"loud":true,"order":"name"}`,
			`{"text":"","count":0,"big":"","loud":"None","order":"","values":"null","edits":""}`:  `{"text":"","count":3,"order":"name"}`,
			`{"text":"[1]","count":" 5.0 ","loud":1,"order":"Size","edits":"[{\"line\":\"2\"}]"}`: `{"text":"[1]","count":5,"loud":true,"order":"size","edits":[{"line":2}]}`,
			`{"text":"a","count":9.0,"order":"size"}`:                                             `{"text":"a","count":9,"order":"size"}`,
			`{"text":"a","big":9007199254740993,"values":[null,9007199254740993,"1"]}`:            `{"text":"a","count":3,"big":9007199254740993,"order":"name","values":[null,9007199254740993,"1"]}`,
		} {
			if got := c.OK("echo", json.RawMessage(args)); got != want {
				t.Errorf("%s\n got %s\nwant %s", args, got, want)
			}
		}
		for args, want := range map[string]string{
			`{}`:                          "text",
			`{"text":null}`:               "text",
			`{"text":1}`:                  "text",
			`[1]`:                         "must be a JSON object",
			`{"text":"a","count":-1}`:     "count: minimum",
			`{"text":"a","loud":"maybe"}`: "loud",
			`{"text":"a","count":10}`:     "count: maximum",
			`{"text":"a","count":1.5}`:    "count",
			`{"text":"a","count":"many"}`: "count",
			`{"text":"a","big":1e30}`:     "big",
			`{"text":"a","order":"age"}`:  "order",
		} {
			servetest.Contains(t, c.Fail("echo", json.RawMessage(args)), "Invalid arguments for echo", want)
		}
	})
}

func TestListing(t *testing.T) {
	servetest.EachRevision(t, func(t *testing.T, revision string) {
		c := servetest.Connect(t, echoServer(), revision)
		list, err := c.ListTools(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		tool, _ := json.Marshal(list.Tools[0])
		servetest.Contains(t, string(tool), `"destructiveHint":false`, `"openWorldHint":false`, `"readOnlyHint":true`,
			`"default":3,"maximum":9,"minimum":1`, `"required":["text"]`, "What to say")
		if strings.Contains(string(tool), "null") {
			t.Errorf("the schema has a null type: %s", tool)
		}
		info := c.InitializeResult()
		if caps := info.Capabilities; caps.Tools == nil || caps.Prompts == nil || caps.Resources != nil {
			t.Errorf("capabilities = %+v", caps)
		}
		if info.Instructions != "Say things." || info.ServerInfo.Name != "echo" {
			t.Errorf("server = %+v", info)
		}
	})
}

func TestFailuresLeaveTheServerAlive(t *testing.T) {
	c := servetest.Connect(t, echoServer(), servetest.Modern)
	servetest.Contains(t, c.Fail("echo", servetest.Args{"text": "panic"}), "internal error", "boom")
	if _, err := c.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "panic"}); err == nil {
		t.Error("a prompt that panics succeeded")
	}
	if got := c.Fail("echo", servetest.Args{"text": "fail"}); len(got) > serve.MaxText || strings.ContainsRune(got, utf8.RuneError) {
		t.Errorf("a long error came back as %d bytes, or split", len(got))
	}
	c.OK("echo", servetest.Args{"text": "still here"})
}

func TestHeadAndTail(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := rapid.String().Draw(t, "s")
		n := rapid.IntRange(0, len(s)).Draw(t, "n")
		head, tail := serve.Head(s, n), serve.Tail(s, n)
		for _, part := range []string{head, tail} {
			if !utf8.ValidString(part) || len(part) > n || len(part) <= n-utf8.UTFMax {
				t.Fatalf("got %q", part)
			}
		}
		if !strings.HasPrefix(s, head) || !strings.HasSuffix(s, tail) {
			t.Fatalf("got %q and %q", head, tail)
		}
	})
}
