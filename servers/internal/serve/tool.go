package serve

import (
	"context"
	"fmt"
	"reflect"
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
// of type any), "5", 5.0 and "true" are read as the number or boolean that the
// schema asks for, defaults are filled in, and anything else that departs from
// the schema is refused, unknown arguments included. A number in a field of
// type any arrives as a [encoding/json.Number].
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
	s.sdk.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		resolved, err := resolve()
		if err != nil {
			return nil, err
		}
		var in In
		if err := decodeArguments(req.Params.Arguments, resolved, &in); err != nil {
			return failure(fmt.Sprintf("Invalid arguments for %s: %v", t.Name, err)), nil
		}
		res, err := h(ctx, in)
		if err != nil {
			return failure(err.Error()), nil //nolint:nilerr // the model sees results, not protocol errors
		}
		if res == nil {
			res = &mcp.CallToolResult{}
		}
		return res, nil
	})
}
