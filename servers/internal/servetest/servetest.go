// Package servetest connects the SDK's client to a server in the same process,
// through the same line transport that the server uses on stdio.
package servetest

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// Protocol revisions to test with.
const (
	Oldest = "2024-11-05"
	Legacy = "2025-11-25" // the last with a handshake
	Modern = "2026-07-28"
)

// EachRevision runs f as a subtest for the three revisions above.
func EachRevision(t *testing.T, f func(t *testing.T, revision string)) {
	for _, revision := range []string{Oldest, Legacy, Modern} {
		t.Run(revision, func(t *testing.T) { f(t, revision) })
	}
}

// A Client is a session whose helpers fail the test on a protocol error.
type Client struct {
	*mcp.ClientSession
	t testing.TB
}

// Connect runs s until the test ends, and returns a client that speaks revision.
func Connect(t testing.TB, s *serve.Server, revision string) *Client {
	t.Helper()
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = s.Run(ctx, serverIn, serverOut) // fails only once the client has hung up
		serverOut.Close()
		serverIn.Close()
	}()
	t.Cleanup(func() {
		stop()
		<-done
	})

	client := mcp.NewClient(&mcp.Implementation{Name: "servetest", Version: "0"}, nil)
	session, err := client.Connect(t.Context(), &mcp.IOTransport{Reader: clientIn, Writer: clientOut},
		&mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		t.Fatalf("connecting with revision %s: %v", revision, err)
	}
	if got := session.InitializeResult().ProtocolVersion; got != revision {
		t.Fatalf("asked for revision %s, got %s", revision, got)
	}
	return &Client{session, t}
}

// Args are a tool's arguments.
type Args = map[string]any

// Call calls a tool. args is [Args], or anything else that encodes as an object.
func (c *Client) Call(tool string, args any) *mcp.CallToolResult {
	c.t.Helper()
	res, err := c.CallTool(c.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
	if err != nil {
		c.t.Fatalf("calling %s: %v", tool, err)
	}
	return res
}

// OK returns the text of a call that must succeed.
func (c *Client) OK(tool string, args any) string {
	c.t.Helper()
	res := c.Call(tool, args)
	if res.IsError {
		c.t.Fatalf("%s %.200v failed: %s", tool, args, Text(res))
	}
	return Text(res)
}

// Fail returns the text of a call that must set isError.
func (c *Client) Fail(tool string, args any) string {
	c.t.Helper()
	res := c.Call(tool, args)
	if !res.IsError {
		c.t.Fatalf("%s %.200v succeeded: %.500s", tool, args, Text(res))
	}
	return Text(res)
}

// Text returns the text blocks of res, joined by newlines.
func Text(res *mcp.CallToolResult) string {
	var texts []string
	for _, block := range res.Content {
		if text, ok := block.(*mcp.TextContent); ok {
			texts = append(texts, text.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// Contains fails the test unless got holds every one of wants.
func Contains(t testing.TB, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("missing %q in:\n%.2000s", want, got)
		}
	}
}
