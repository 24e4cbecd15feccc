//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// maxMediaTwice is the largest file that fits in a result both as content and as structured content, under the 10 MiB
// line at which the TypeScript SDK drops the connection.
const maxMediaTwice = (10<<20 - 64<<10) * 3 / 8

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
	file, _, err := openRegular(p)
	if err != nil {
		return nil, explain(err, p)
	}
	defer file.Close()
	data, err := readWhole(file, serve.MaxBinary, "ask the user for a smaller copy, "+
		"or use read_text_file if it is text")
	if err != nil {
		return nil, explain(err, p)
	}
	var block mcp.Content
	mime := cmp.Or(mediaTypes[strings.ToLower(filepath.Ext(p.rel))], "application/octet-stream")
	// An empty file is always a resource, since model APIs refuse a whole request over an empty image.
	switch {
	case len(data) > 0 && strings.HasPrefix(mime, "image/"):
		block = &mcp.ImageContent{Data: data, MIMEType: mime}
	case len(data) > 0 && strings.HasPrefix(mime, "audio/"):
		block = &mcp.AudioContent{Data: data, MIMEType: mime}
	default:
		uri := url.URL{Scheme: "file", Path: p.String()}
		block = &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: uri.String(), MIMEType: mime, Blob: data}}
	}
	blocks := []mcp.Content{block}
	structured := map[string]any{"content": blocks}
	if len(data) > maxMediaTwice {
		structured = map[string]any{"content": []any{}, "note": "Too large to repeat; see the result's content."}
	}
	return &mcp.CallToolResult{Content: blocks, StructuredContent: structured}, nil
}

// mediaSchema describes the blocks that readMedia returns.
func mediaSchema() *jsonschema.Schema {
	type properties = map[string]*jsonschema.Schema
	object := func(p properties, required ...string) *jsonschema.Schema {
		return &jsonschema.Schema{Type: "object", Properties: p, Required: required}
	}
	text := func(choices ...any) *jsonschema.Schema { return &jsonschema.Schema{Type: "string", Enum: choices} }
	resource := object(properties{"uri": text(), "mimeType": text(), "blob": text()}, "uri", "blob")
	return &jsonschema.Schema{Type: "array", Items: &jsonschema.Schema{AnyOf: []*jsonschema.Schema{
		object(properties{"type": text("image", "audio"), "data": text(), "mimeType": text()},
			"type", "data", "mimeType"),
		object(properties{"type": text("resource"), "resource": resource}, "type", "resource"),
	}}}
}

// readWhole returns the bytes of a file, or an error with advice if they exceed limit.
func readWhole(file *os.File, limit int64, advice string) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > limit {
		return nil, fmt.Errorf("the file has %s, over this tool's limit of %s; %s",
			formatSize(info.Size()), formatSize(limit), advice)
	}
	data := make([]byte, info.Size())
	n, err := file.ReadAt(data, 0)
	if errors.Is(err, io.EOF) { // it has just shrunk
		err = nil
	}
	return data[:n], err
}
