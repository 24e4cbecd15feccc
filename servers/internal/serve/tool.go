package serve

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A Tool describes a tool to clients. All four annotations are always sent,
// because the protocol takes a missing one for the more dangerous value.
type Tool struct {
	Name        string
	Title       string
	Description string

	ReadOnly    bool // changes nothing
	Destructive bool // may overwrite or delete
	Idempotent  bool // a repeat changes nothing more
	OpenWorld   bool // reaches things outside the sandbox

	// Concurrent lets calls start at once. Otherwise they take effect in the order in which they were sent:
	// a ReadOnly one waits for the changes before it, and any other for all the calls before it.
	Concurrent bool

	// Strict refuses every unknown argument but a blank or a remark, for a tool that any other might narrow.
	Strict bool

	// Refine, if set, edits the input schema for what tags cannot say.
	Refine func(*jsonschema.Schema)
	// OutputSchema, if set, obliges the handler to set StructuredContent.
	OutputSchema *jsonschema.Schema
}

// AddTool offers a tool whose arguments are the fields of the struct In. It
// panics if In has no schema.
//
// A field is required unless its json tag has omitempty or omitzero; a pointer
// tells an absent argument from a zero one. The tag jsonschema is a field's
// description. The tags min and max (inclusive bounds), default (JSON, or a
// bare string) and enum (strings, separated by commas) apply at the top level.
//
// Before h runs, null counts as absent (but is kept in arrays and inside a value
// of type any), and so does a blank that the schema would refuse, such as "" or 0.
// Values sent as text are read as the type that the schema asks for, and defaults
// are filled in. An unknown argument is dropped with a note in the result, unless
// the call would then do something else than was meant. Anything else that departs
// from the schema is refused. A number in a field of type any arrives as a
// [encoding/json.Number].
//
// An error from h becomes a result with isError, so word it for the model.
func AddTool[In any](s *Server, t Tool, h func(context.Context, In) (*mcp.CallToolResult, error)) {
	schema, err := schemaFor(reflect.TypeFor[In]())
	if err != nil {
		panic(fmt.Sprintf("tool %s: %v", t.Name, err))
	}
	if t.Refine != nil {
		t.Refine(schema)
	}
	tool := &mcp.Tool{
		Name: t.Name, Title: t.Title, Description: t.Description, InputSchema: schema,
		Annotations: &mcp.ToolAnnotations{
			Title:           t.Title,
			ReadOnlyHint:    t.ReadOnly,
			DestructiveHint: &t.Destructive,
			IdempotentHint:  t.Idempotent,
			OpenWorldHint:   &t.OpenWorld,
		},
	}
	if t.OutputSchema != nil {
		tool.OutputSchema = t.OutputSchema
	}
	// Resolving waits for the first call, to keep it out of start-up.
	resolve := sync.OnceValues(func() (*jsonschema.Resolved, error) { return schema.Resolve(nil) })

	s.capabilities.Tools = &mcp.ToolCapabilities{}
	s.access[t.Name] = t.access()
	s.sdk.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		resolved, err := resolve()
		if err != nil {
			return nil, err
		}
		var in In
		args := arguments{readOnly: t.ReadOnly, strict: t.Strict}
		if err := args.decode(req.Params.Arguments, resolved, &in); err != nil {
			return failure(fmt.Sprintf("Invalid arguments for %s: %v", t.Name, err)), nil
		}
		res, err := h(ctx, in)
		if err != nil { // the model sees results, not protocol errors
			res = failure(err.Error())
		} else if res == nil {
			res = &mcp.CallToolResult{}
		}
		AddNote(res, args.note())
		if client := req.Session.InitializeParams(); client != nil && client.ClientInfo != nil {
			suit(res, client.ClientInfo.Name)
		}
		return res, nil
	})
}

// suit works round Gemini CLI, which takes a first block of JSON for the structured content if there is none,
// and then fails the call unless that is an object. Other clients would show the copy in place of the text.
func suit(res *mcp.CallToolResult, client string) {
	if !strings.HasPrefix(client, "gemini-cli") || res.StructuredContent != nil || len(res.Content) == 0 {
		return
	}
	if first, ok := res.Content[0].(*mcp.TextContent); ok && json.Valid([]byte(first.Text)) {
		res.StructuredContent = map[string]string{"content": first.Text}
	}
}

func (t Tool) access() access {
	switch {
	case t.Concurrent:
		return unordered
	case t.ReadOnly:
		return reads
	}
	return writes
}
