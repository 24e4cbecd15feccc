//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

var memoResource = &mcp.Resource{
	URI: "memo://insights", Name: "Business Insights Memo", MIMEType: "text/plain",
	Description: "The insights recorded with append_insight in this session",
}

// A memo is a list of findings, kept in memory as in the reference server.
type memo struct {
	mu   sync.Mutex
	text string
}

type insightArgs struct {
	Insight string `json:"insight" jsonschema:"A finding from the data"`
}

func (m *memo) add(_ context.Context, a insightArgs) ([]string, error) {
	insight := strings.TrimSpace(a.Insight)
	if insight == "" {
		return nil, errors.New("insight is empty")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if room := serve.MaxText - len(m.text); len(insight) > room {
		return nil, fmt.Errorf("the memo has room for only %d more bytes; keep longer notes in a table", max(room, 0))
	}
	m.text += "- " + insight + "\n"
	return []string{"Insight added to memo"}, nil
}

func (m *memo) read(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	text := "No insights have been recorded yet."
	if m.text != "" {
		text = "Insights:\n\n" + m.text
	}
	return &mcp.ReadResourceResult{
		Cacheable: mcp.Cacheable{CacheScope: "private"},
		Contents:  []*mcp.ResourceContents{{URI: memoResource.URI, MIMEType: memoResource.MIMEType, Text: text}},
	}, nil
}
