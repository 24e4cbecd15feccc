package filter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
)

const maxTools = 10_000

// A survey claims every client capability, since servers offer some tools only to clients that have them.
const (
	surveyCapabilities = `{"roots":{},"sampling":{"tools":{}},"elicitation":{"form":{},"url":{}},` +
		`"tasks":{"requests":{"sampling":{"createMessage":{}},"elicitation":{"create":{}}}}}`
	surveyClient = `{"name":"mcp-box","version":"1"}`
)

// An Era is a family of protocol revisions. A server may describe a tool differently in each.
type Era int

// The eras.
const (
	Handshake Era = iota // up to 2025-11-25
	Modern               // from 2026-07-28, with no handshake
)

// ErrOtherEra means that a server does not speak the era that it was asked in.
var ErrOtherEra = errors.New("the server does not speak this revision of the protocol")

// Survey returns all the tools of a server that has just started, by name and
// in the form that a lock holds. It gives up when ctx ends.
func Survey(ctx context.Context, server rpc.Conn, masker *mask.Masker, era Era) (map[string]string, error) {
	f := New(unrecordedConfig(masker), server)
	defer f.Close()
	go f.declineRequests()
	go func() {
		<-f.serverDone
		f.Fail(errors.New("the server ended"))
	}()
	if era == Modern {
		tools, err := f.collectTools(ctx, []string{
			`"` + metaPrefix + `protocolVersion":"2026-07-28"`,
			`"` + metaPrefix + `clientCapabilities":` + surveyCapabilities,
			`"` + metaPrefix + `clientInfo":` + surveyClient,
		})
		return tools, otherEraIfAnswered(err)
	}

	hello, err := f.ask(ctx.Done(), "initialize",
		`{"protocolVersion":"2025-11-25","capabilities":`+surveyCapabilities+`,"clientInfo":`+surveyClient+`}`)
	if err != nil {
		return nil, otherEraIfAnswered(err)
	}
	f.tellServer(rpc.AsLine(`{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	settling, cancel := context.WithTimeout(ctx, 5*time.Second) // some servers ignore a ping
	defer cancel()
	_, _ = f.ask(settling.Done(), "ping", "{}") // lets it finish what that notification starts
	tools, err := f.collectTools(ctx, nil)
	if errors.Is(err, errAnswered) && !hello.Get("capabilities.tools").Exists() {
		return map[string]string{}, nil // it has only prompts or resources
	}
	return tools, err
}

func otherEraIfAnswered(err error) error {
	if errors.Is(err, errAnswered) {
		return fmt.Errorf("%w: %w", ErrOtherEra, err)
	}
	return err
}

func (f *Filter) collectTools(ctx context.Context, meta []string) (map[string]string, error) {
	tools := map[string]string{}
	return tools, f.listTools(ctx.Done(), meta, func(tool gjson.Result) error {
		name, err := toolName(tool)
		if err != nil {
			return err
		} else if _, twice := tools[name]; twice || len(tools) == maxTools {
			return fmt.Errorf("the server lists the tool %q twice, or has over %d tools", f.brief(name), maxTools)
		}
		tools[name], err = f.definition(tool)
		return err
	})
}

// declineRequests is a survey's client: it has no roots, and turns down all else.
func (f *Filter) declineRequests() {
	results := map[string]string{"ping": "{}", "roots/list": `{"roots":[]}`}
	for {
		line, err := f.Receive()
		if err != nil {
			return
		}
		m, err := rpc.Read(gjson.Parse(line.Text))
		switch {
		case err != nil || m.Response || !m.ID.Exists():
		case results[m.Method] != "":
			f.tellServer(rpc.AsLine(`{"jsonrpc":"2.0","id":` + m.ID.Raw + `,"result":` + results[m.Method] + "}"))
		default:
			f.tellServer(rpc.AsLine(rpc.ErrorReply(m.ID.Raw, rpc.CodeInvalid, "this connection only lists tools")))
		}
	}
}
