package main

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

type fetchArgs struct {
	URL        string `json:"url" jsonschema:"The http or https URL"`
	MaxLength  int    `json:"max_length,omitempty" jsonschema:"Most characters to return" min:"1" max:"999999" default:"5000"`
	StartIndex int    `json:"start_index,omitempty" jsonschema:"Character to start at, to continue a result that was cut" min:"0" default:"0"`
	Raw        bool   `json:"raw,omitempty" jsonschema:"Return HTML as it is, not as Markdown" default:"false"`
	FullPage   bool   `json:"full_page,omitempty" jsonschema:"Leave nothing out, not even menus" default:"false"`
}

func (f *fetcher) server() *serve.Server {
	s := serve.New("fetch", "")
	serve.AddTool(s, serve.Tool{
		Name:  "fetch",
		Title: "Fetch a URL",
		Description: "Fetch a URL from the internet. A web page comes back as Markdown without its menus, " +
			"other text (such as JSON) as it is. A long result is cut and names the start_index of the next part.",
		ReadOnly:   true,
		Idempotent: true,
		OpenWorld:  true,
	}, f.tool)
	s.AddPrompt(&mcp.Prompt{
		Name:        "fetch",
		Description: "Fetch a URL and add its content to the conversation",
		Arguments:   []*mcp.PromptArgument{{Name: "url", Description: "The http or https URL", Required: true}},
	}, f.prompt)
	return s
}

func (f *fetcher) tool(ctx context.Context, in fetchArgs) (*mcp.CallToolResult, error) {
	p, err := f.page(ctx, request{url: in.URL, raw: in.Raw, fullPage: in.FullPage, continued: in.StartIndex > 0})
	if err != nil {
		return nil, err
	}
	return serve.Text(p.preface() + "Contents of " + in.URL + ":\n" + p.slice(in.StartIndex, in.MaxLength)), nil
}

func (f *fetcher) prompt(ctx context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
	url := req.Params.Arguments["url"]
	if url == "" {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "the argument url is required"}
	}
	// A failure is a message too, as clients show little of a protocol error.
	var description, text string
	if p, err := f.page(ctx, request{url: url, byUser: true}); err != nil {
		description, text = "Failed to fetch "+url, serve.Head(err.Error(), serve.MaxText)
	} else {
		description, text = "Contents of "+url, p.preface()+p.slice(0, serve.MaxText)
	}
	return &mcp.GetPromptResult{
		Description: description,
		Messages:    []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: text}}},
	}, nil
}

// A page is a download, ready to be read in slices.
type page struct {
	notes []string // lines for the start of every result
	text  string   // valid UTF-8
	cut   bool     // the download stopped at maxBody
}

func (p *page) preface() string {
	if len(p.notes) == 0 {
		return ""
	}
	return strings.Join(p.notes, "\n") + "\n"
}

// slice returns up to length characters from start, and at most serve.MaxText
// bytes, followed by a note if there is more.
func (p *page) slice(start, length int) string {
	rest := p.text[offset(p.text, start):]
	part := serve.Head(rest[:offset(rest, length)], serve.MaxText)
	switch {
	case len(part) < len(rest):
		return fmt.Sprintf("%s\n\n<error>Content truncated. For the next part, call fetch with a start_index of %d (of %d characters).</error>",
			part, start+utf8.RuneCountInString(part), utf8.RuneCountInString(p.text))
	case p.cut:
		return fmt.Sprintf("%s\n\n<error>The download stopped at the limit of %d MiB; the rest is not available.</error>", part, maxBody>>20)
	case p.text == "":
		return "<error>No more content available: the page has no text. If scripts build it, raw=true shows the source.</error>"
	case part == "":
		return fmt.Sprintf("<error>No more content available: the page has %d characters.</error>", utf8.RuneCountInString(p.text))
	}
	return part
}

// offset returns where character n of s starts, or len(s).
func offset(s string, n int) int {
	for i := range s {
		if n == 0 {
			return i
		}
		n--
	}
	return len(s)
}
