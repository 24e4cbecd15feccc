package main

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"
)

// From this revision on there is no session, and a request's headers repeat parts of its body.
const firstModern = "2026-07-28"

const (
	maxPages       = 1000
	maxSchemaDepth = 32
)

func (b *bridge) carryModern(m *message) error {
	if _, known := b.schemas.Load(m.params.Get("name").Str); m.method == "tools/call" && !known {
		b.listTools(m)
	}
	err := b.sendModern(m)
	if r, refused := errors.AsType[*refusal](err); refused && r.code() == codeHeaderMismatch && m.method == "tools/call" {
		b.listTools(m) // its schema has changed
		err = b.sendModern(m)
	}
	if m.method != "subscriptions/listen" || !errors.Is(err, errDropped) {
		return err
	}
	// Listening changes nothing, so it is the one request that is safe to repeat.
	for at, failures := new(cursor), 0; err != nil && !isFinal(err) && at.wait(m.ctx, failures); failures++ {
		began := time.Now()
		if err = b.sendModern(m); time.Since(began) > 10*time.Second {
			failures = 0
		}
	}
	return err
}

func (b *bridge) sendModern(m *message) error {
	header := http.Header{"Mcp-Protocol-Version": {m.modern}, "Mcp-Method": {m.method}}
	switch name := m.params.Get("name").Str; m.method {
	case "resources/read":
		header.Set("Mcp-Name", headerValue(m.params.Get("uri").Str))
	case "prompts/get":
		header.Set("Mcp-Name", headerValue(name))
	case "tools/call":
		header.Set("Mcp-Name", headerValue(name))
		if schema, known := b.schemas.Load(name); known {
			mirror(header, gjson.Parse(schema.(string)), m.params.Get("arguments"), maxSchemaDepth)
		}
	}
	response, err := b.post(m, b.endpoint, header)
	if err != nil {
		return err
	}
	return b.receive(m, response, nil)
}

// mirror adds a header for each argument that the schema marks with x-mcp-header.
func mirror(header http.Header, schema, arguments gjson.Result, depth int) {
	if depth == 0 || !arguments.IsObject() || !strings.Contains(schema.Raw, "x-mcp-header") {
		return
	}
	given := arguments.Map()
	for name, property := range schema.Get("properties").Map() {
		value, field := given[name], property.Get("x-mcp-header").Str
		switch {
		case value.IsObject():
			mirror(header, property, value, depth-1)
		case !httpguts.ValidHeaderFieldName(field) || value.Type == gjson.Null || value.IsArray():
		case value.Type == gjson.Number:
			header.Set("Mcp-Param-"+field, strconv.FormatFloat(value.Num, 'f', -1, 64))
		default:
			header.Set("Mcp-Param-"+field, headerValue(value.String()))
		}
	}
}

// headerValue encodes text that a header could not carry as it is.
func headerValue(text string) string {
	const start, end = "=?base64?", "?="
	isPlain := strings.TrimSpace(text) == text && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	if isPlain && (!strings.HasPrefix(text, start) || !strings.HasSuffix(text, end)) {
		return text
	}
	return start + base64.StdEncoding.EncodeToString([]byte(text)) + end
}

func (b *bridge) learnSchemas(answer gjson.Result) {
	for _, tool := range answer.Get("result.tools").Array() {
		b.schemas.Store(tool.Get("name").Str, strings.Clone(tool.Get("inputSchema").Raw))
	}
}

// listTools learns the schemas that a call needs, which a client with a list of its own has not asked for.
func (b *bridge) listTools(of *message) {
	var meta []string
	for _, name := range []string{"protocolVersion", "clientCapabilities", "clientInfo"} {
		if value := of.params.Get(`_meta.io\.modelcontextprotocol/` + name); value.Exists() {
			meta = append(meta, `"io.modelcontextprotocol/`+name+`":`+value.Raw)
		}
	}
	for page, from := 0, ""; page < maxPages; page++ {
		m := b.ownRequest("tools/list", `{`+from+`"_meta":{`+strings.Join(meta, ",")+`}}`)
		stop := context.AfterFunc(of.ctx, m.cancel)
		b.fail(m, b.sendModern(m))
		stop()
		next := m.calls[0].answer.Get("result.nextCursor")
		if next.Type != gjson.String {
			return
		}
		from = `"cursor":` + next.Raw + ","
	}
}
