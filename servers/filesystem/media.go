//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxMedia keeps a result, which holds the file twice in base64, under the
// 10 MiB line at which the TypeScript SDK drops the connection.
const maxMedia = 7 << 19

var mediaTypes = map[string]string{
	".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif",
	".webp": "image/webp", ".bmp": "image/bmp", ".svg": "image/svg+xml",
	".mp3": "audio/mpeg", ".wav": "audio/wav", ".ogg": "audio/ogg", ".flac": "audio/flac",
}

func (s *server) readMedia(_ context.Context, a pathArgs) (*mcp.CallToolResult, error) {
	p, err := s.resolve(a.Path)
	if err != nil {
		return nil, err
	}
	data, err := readWhole(p, maxMedia, "ask the user for a smaller copy, or use read_text_file if it is text")
	if err != nil {
		return nil, explain(err, p)
	}
	var block mcp.Content
	switch mime := cmp.Or(mediaTypes[strings.ToLower(filepath.Ext(p.rel))], "application/octet-stream"); {
	case len(data) == 0:
		return nil, fmt.Errorf("%s is empty", p)
	case strings.HasPrefix(mime, "image/"):
		block = &mcp.ImageContent{Data: data, MIMEType: mime}
	case strings.HasPrefix(mime, "audio/"):
		block = &mcp.AudioContent{Data: data, MIMEType: mime}
	default:
		uri := url.URL{Scheme: "file", Path: p.String()}
		block = &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: uri.String(), MIMEType: mime, Blob: data}}
	}
	blocks := []mcp.Content{block}
	return &mcp.CallToolResult{Content: blocks, StructuredContent: map[string]any{"content": blocks}}, nil
}

// readWhole returns the bytes of p, or an error with advice if they exceed limit.
func readWhole(p place, limit int64, advice string) ([]byte, error) {
	file, size, err := openRegular(p)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size > limit {
		return nil, fmt.Errorf("the file has %s, over this tool's limit of %s; %s", formatSize(size), formatSize(limit), advice)
	}
	data := make([]byte, size)
	_, err = io.ReadFull(file, data)
	return data, err
}
