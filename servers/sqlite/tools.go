//go:build linux

package main

import (
	"context"
	"errors"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

type createArgs struct {
	Query string `json:"query,omitempty" jsonschema:"The CREATE TABLE statement (required)"`
	SQL   string `json:"sql,omitempty" jsonschema:"Another name for query"`
}

type queryArgs struct {
	Query  string `json:"query,omitempty" jsonschema:"The SQL (required)"`
	SQL    string `json:"sql,omitempty" jsonschema:"Another name for query"`
	Params any    `json:"params,omitempty"`
}

var errNoStatement = errors.New("no SQL was given; pass a statement as query")

func (a queryArgs) statement() (string, error) {
	// Models fill in every field, with nothing or with the same statement.
	bare := func(sql string) string { return strings.TrimRight(skipBlank(sql), whiteSpace+";") }
	sql := a.Query
	if bare(sql) == "" {
		sql = a.SQL
	}
	switch {
	case bare(a.SQL) != "" && bare(a.SQL) != bare(sql):
		return "", errors.New("query and sql are two names for one argument; pass only one")
	case strings.ContainsRune(sql, 0):
		return "", errors.New("the SQL holds a NUL byte, where SQLite would stop reading; pass such text in params")
	case skipBlank(sql) == "":
		return "", errNoStatement
	}
	return sql, nil
}

func describeParams(s *jsonschema.Schema) {
	// The description keeps the schema from being written as "true", which
	// some model APIs reject.
	value := &jsonschema.Schema{Description: `A string, number, boolean, null or {"blob":"HEX"}`}
	s.Properties["params"] = &jsonschema.Schema{
		Description: "Values to bind: an array for ? placeholders, or an object for :name placeholders, " +
			"or either as JSON text",
		// Numbers and booleans get as far as newBinder, which takes 0 and false for none and explains the others.
		AnyOf: []*jsonschema.Schema{
			{Type: "array", Items: value}, {Type: "object"}, {Type: "string"}, {Type: "number"}, {Type: "boolean"},
		},
	}
}

func (s *server) tools() *serve.Server {
	instructions := "The SQLite database " + s.db.path +
		". Each call is its own connection and transaction, so temporary tables end with it. "
	if s.db.whyReadOnly(s.db.path) != nil {
		instructions += "It is read-only. "
	}
	m := serve.New("sqlite", strings.TrimSpace(instructions+s.notice))
	add(m, s.readQuery, serve.Tool{
		Name: "read_query", Title: "Read Query", ReadOnly: true, Idempotent: true, Refine: describeParams,
		Description: "Run one SQLite statement that only reads (SELECT, WITH, EXPLAIN or a reporting PRAGMA) " +
			"and return its rows as JSON. Full-text search and JSON functions are available.",
	})
	add(m, s.writeQuery, serve.Tool{
		Name: "write_query", Title: "Write Query", Destructive: true, Refine: describeParams,
		Description: "Run SQLite statements that change data or schema, and return the number of affected rows. " +
			"The statements of one call are all or nothing; a transaction cannot span calls.",
	})
	add(m, s.createTable, serve.Tool{
		Name: "create_table", Title: "Create Table",
		Description: "Create a table with CREATE TABLE or CREATE VIRTUAL TABLE. " +
			"Its CREATE INDEX statements may follow.",
	})
	add(m, s.listTables, serve.Tool{
		Name: "list_tables", Title: "List Tables", ReadOnly: true, Idempotent: true,
		Description: "List the tables and views.",
	})
	add(m, s.describeTable, serve.Tool{
		Name: "describe_table", Title: "Describe Table", ReadOnly: true, Idempotent: true,
		Description: "Show a table's columns, indexes and foreign keys.",
	})
	add(m, s.memo.add, serve.Tool{
		Name: "append_insight", Title: "Append Insight",
		Description: "Add a finding to the resource memo://insights, which lasts for this session.",
	})
	m.AddResource(memoResource, s.memo.read)
	return m
}

// add offers a tool that answers with text blocks. There is no structured
// content, because JavaScript clients would round its 64-bit integers.
func add[In any](m *serve.Server, h func(context.Context, In) ([]string, error), t serve.Tool) {
	serve.AddTool(m, t, func(ctx context.Context, in In) (*mcp.CallToolResult, error) {
		blocks, err := h(ctx, in)
		if err != nil {
			return nil, err
		}
		result := &mcp.CallToolResult{}
		for _, text := range blocks {
			result.Content = append(result.Content, &mcp.TextContent{Text: text})
		}
		return result, nil
	})
}
