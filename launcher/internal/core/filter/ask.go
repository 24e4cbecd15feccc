package filter

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
)

const (
	askTimeout = 60 * time.Second
	maxPages   = 1000
	maxTools   = 10_000
	metaPrefix = "io.modelcontextprotocol/"
)

// errAnswered marks an error that the server itself gave.
var errAnswered = errors.New("the server answered")

// ask sends a request of the relay's own, of which the client sees nothing.
func (r *Relay) ask(method, params string) (gjson.Result, error) {
	id := gjson.Parse(`"mcp-box-` + rand.Text() + `"`)
	q := &request{method: method, answer: make(chan message, 1)}
	if reason := r.expect(id, q); reason != "" {
		return gjson.Result{}, errors.New(reason)
	}
	_ = r.server.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`+"\n", id.Raw, method, params))
	select {
	case m, ok := <-q.answer:
		if !ok {
			return gjson.Result{}, fmt.Errorf("the server gave no usable answer to %s", method)
		} else if result := m.members.get("result"); result.Exists() {
			return result, nil
		}
		return gjson.Result{}, fmt.Errorf("%w %s with: %s", errAnswered, method, r.brief(m.members.get("error").Get("message").Str))
	case <-time.After(askTimeout):
		// It stays pending, so that a late answer does not reach the client.
		return gjson.Result{}, fmt.Errorf("the server did not answer %s within %v", method, askTimeout)
	}
}

// protocolMeta keeps the part of a request's _meta that says which revision it
// speaks. That is empty on revisions with a handshake.
func protocolMeta(meta gjson.Result) (members []string) {
	meta.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case metaPrefix + "protocolVersion", metaPrefix + "clientCapabilities", metaPrefix + "clientInfo":
			members = append(members, key.Raw+":"+value.Raw)
		}
		return true
	})
	return members
}

// listTools calls each for every tool on every page.
func (r *Relay) listTools(meta []string, each func(tool gjson.Result) error) error {
	var params []string
	if meta != nil {
		params = []string{`"_meta":{` + strings.Join(meta, ",") + "}"}
	}
	cursor := []string{}
	for range maxPages {
		value, err := r.ask("tools/list", "{"+strings.Join(append(cursor, params...), ",")+"}")
		if err != nil {
			return err
		}
		result, _ := readObject(value)
		result.get("tools").ForEach(func(_, tool gjson.Result) bool {
			err = each(tool)
			return err == nil
		})
		next := result.get("nextCursor")
		// With a handshake, SDKs end a list with "" too; without one, that is a cursor.
		if err != nil || isLastPage(result) || next.Raw == `""` && meta == nil {
			return err
		}
		cursor = []string{`"cursor":` + next.Raw}
	}
	return fmt.Errorf("the server's list of tools has over %d pages", maxPages)
}

// Survey returns all the tools of a server that has just started. It claims
// every client capability, since servers offer some tools only to clients that have them.
func Survey(server io.ReadWriter, masker *mask.Masker, stray io.Writer) (Tools, error) {
	const capabilities = `{"roots":{},"sampling":{"tools":{}},"elicitation":{"form":{},"url":{}},` +
		`"tasks":{"requests":{"sampling":{"createMessage":{}},"elicitation":{"create":{}}}}}`
	const client = `{"name":"mcp-box","version":"1"}`
	r := New(Config{Audit: unrecorded{}, Mask: masker, Stray: stray, Pinned: Tools{}}, nil, server)
	r.client.w = declining{r}
	go func() {
		_ = r.FromServer(server)
		r.Fail("the server ended")
	}()

	var meta []string
	hello, err := r.ask("initialize", `{"protocolVersion":"2025-11-25","capabilities":`+capabilities+`,"clientInfo":`+client+`}`)
	switch {
	case errors.Is(err, errAnswered): // it speaks only revisions with no handshake
		meta = []string{
			`"` + metaPrefix + `protocolVersion":"2026-07-28"`,
			`"` + metaPrefix + `clientCapabilities":` + capabilities,
			`"` + metaPrefix + `clientInfo":` + client,
		}
	case err != nil:
		return nil, err
	default:
		_ = r.server.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n")
		_, _ = r.ask("ping", "{}") // lets it finish what that notification starts
	}

	tools := Tools{}
	err = r.listTools(meta, func(tool gjson.Result) error {
		name, err := toolName(tool)
		if err != nil {
			return err
		} else if _, twice := tools[name]; twice || len(tools) == maxTools {
			return fmt.Errorf("the server lists the tool %q twice, or has over %d tools", r.brief(name), maxTools)
		}
		tools[name], err = r.definition(tool)
		return err
	})
	if errors.Is(err, errAnswered) && meta == nil && !hello.Get("capabilities.tools").Exists() {
		return Tools{}, nil // it has only prompts or resources
	}
	return tools, err
}

// declining is Survey's client: it has no roots, and turns down all else.
type declining struct{ r *Relay }

func (d declining) Write(p []byte) (int, error) {
	m, err := readMessage(gjson.ParseBytes(p))
	if err == nil && !m.response && m.id.Exists() {
		reply := failure(m.id.Raw, codeInvalid, "this connection only lists tools")
		if m.method == "ping" || m.method == "roots/list" {
			reply = `{"jsonrpc":"2.0","id":` + m.id.Raw + `,"result":` + map[string]string{"ping": "{}", "roots/list": `{"roots":[]}`}[m.method] + "}"
		}
		_ = d.r.server.send(reply + "\n")
	}
	return len(p), nil
}
