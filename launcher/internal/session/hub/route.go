package hub

import (
	"fmt"
	"slices"
	"strings"
	"time"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
)

// patience is how long an answer that all servers share waits for one of them.
var patience = struct{ greeting, list, listAgain time.Duration }{
	greeting:  time.Second,     // only its instructions are at stake
	list:      5 * time.Second, // some clients never ask again, and give up after 10 s
	listAgain: time.Second,     // its last list can stand in
}

const (
	maxInstructions = 16 << 10 // of each server
	capabilities    = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
		`"resources":{"subscribe":true,"listChanged":true},"logging":{},"completions":{}}`
)

var done = protocol.Answer{Result: "{}"}

func serverInfo() string {
	return `{"name":"mcp-box","version":` + protocol.Quote(mcpbox.Version()) + "}"
}

// route returns what waits for the answer to a request. It does not wait itself.
func (h *Hub) route(q *request) func() protocol.Answer {
	if list, ok := protocol.ListOf(q.method); ok {
		return func() protocol.Answer { return h.list(q, list) }
	}
	switch q.method {
	case protocol.Initialize, protocol.Discover:
		return func() protocol.Answer { return h.introduce(q) }
	case protocol.Ping:
		return at(done)
	case protocol.SetLevel:
		return at(h.setLevel(protocol.Get(q.params, "level").Str))
	case protocol.Listen:
		return h.listen(q)
	case rpc.MethodCall, "prompts/get":
		return h.byName(q, "name")
	case "resources/read", protocol.Subscribe, protocol.Unsubscribe:
		return h.byURI(q, "uri")
	case "completion/complete":
		if protocol.Get(q.params, "ref", "type").Str == "ref/prompt" {
			return h.byName(q, "ref", "name")
		}
		return h.byURI(q, "ref", "uri")
	}
	return at(protocol.Failure(rpc.CodeNoMethod,
		fmt.Sprintf("%q is not routed to the servers of mcp-box serve", safetext.Cut(q.method, 100))))
}

// at is for an answer that is known at once.
func at(a protocol.Answer) func() protocol.Answer { return func() protocol.Answer { return a } }

func (h *Hub) member(prefix string) *member {
	members := h.all()
	if i := slices.IndexFunc(members, func(m *member) bool { return m.prefix == prefix }); i >= 0 {
		return members[i]
	}
	return nil
}

// byName routes a request for a tool or a prompt, whose name is at keys.
func (h *Hub) byName(q *request, keys ...string) func() protocol.Answer {
	shown := protocol.Get(q.params, keys...).Str
	prefix, _, cut := strings.Cut(shown, separator)
	m := h.member(prefix)
	if m == nil || !cut {
		return at(protocol.Failure(rpc.CodeInvalidParams, fmt.Sprintf(
			"no server has %q; names are SERVER%sNAME, as they are listed", safetext.Cut(shown, 200), separator)))
	}
	list := protocol.Lists[1]
	if q.method == rpc.MethodCall {
		list = protocol.Lists[0]
	}
	return m.relay(q, func() string { return protocol.Set(q.params, protocol.Quote(m.ownName(q, list, shown)), keys...) })
}

// byURI routes a request for a resource, whose URI is at keys.
func (h *Hub) byURI(q *request, keys ...string) func() protocol.Answer {
	shown := protocol.Get(q.params, keys...).Str
	prefix, own := splitURI(shown)
	m := h.member(prefix)
	switch {
	case m == nil:
		code := -32002 // no such resource
		if q.who.modern {
			code = rpc.CodeInvalidParams
		}
		return at(protocol.Failure(code, fmt.Sprintf("no server has %q; put %sSERVER/ before a server's own URI",
			safetext.Cut(shown, 200), uriScheme)))
	case q.method == protocol.Subscribe || q.method == protocol.Unsubscribe:
		return h.watch(q, m, shown)
	}
	return m.relay(q, func() string { return protocol.Set(q.params, protocol.Quote(own), keys...) })
}

// introduce answers the opening of either era.
func (h *Hub) introduce(q *request) protocol.Answer {
	members := h.all()
	greetings := make([]*greeting, len(members))
	for i, m := range members {
		greetings[i] = m.greet(q.who, false)
	}
	var instructions strings.Builder
	for i, g := range greetings {
		if !g.await(patience.greeting) {
			continue
		}
		if text := strings.TrimSpace(protocol.Get(g.Result, "instructions").Str); text != "" {
			fmt.Fprintf(&instructions, "The server %s, whose tools are called %s%sNAME here, says:\n", members[i].name,
				members[i].prefix, separator)
			for line := range strings.FieldsFuncSeq(safetext.Cut(text, maxInstructions), isLineEnd) {
				instructions.WriteString("> " + line + "\n") // so that no line passes for another's heading
			}
			instructions.WriteString("\n")
		}
	}
	result := `{"capabilities":` + capabilities + "}"
	if instructions.Len() > 0 {
		result = protocol.Set(result, protocol.Quote(strings.TrimSpace(instructions.String())), "instructions")
	}
	if q.method == protocol.Discover {
		return protocol.Answer{Result: protocol.Set(result, versions(), "supportedVersions")}
	}
	result = protocol.Set(result, protocol.Get(q.who.handshake, "protocolVersion").Raw, "protocolVersion")
	return protocol.Answer{Result: protocol.Set(result, serverInfo(), "serverInfo")}
}

func isLineEnd(r rune) bool { return strings.ContainsRune("\n\r\v\f\u0085\u2028\u2029", r) }
