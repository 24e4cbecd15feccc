package main

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/tools/try"
)

type toolsCmd struct {
	Server string `arg:"" help:"The server, as for run."`
	grantFlags
	jsonFlag
}

func (toolsCmd) Help() string {
	return "An argument in brackets is optional." + examples("tools sqlite", "tools npm:@modelcontextprotocol/server-memory --json")
}

// connect starts a server for this process to be its client.
func (g grantFlags) connect(in *invocation, server string) (client *try.Client, done func(), err error) {
	g.MCP = true
	t, err := g.target(in, server)
	if err != nil {
		return nil, nil, err
	}
	p, err := t.Prepare(in.ctx)
	if err != nil {
		return nil, nil, err
	}
	if client, err = try.Connect(in.ctx, p.Config); err != nil {
		p.Close()
		return nil, nil, err
	}
	return client, func() { client.Close(); p.Close() }, nil
}

func (c *toolsCmd) Run(in *invocation) error {
	client, done, err := c.connect(in, c.Server)
	if err != nil {
		return err
	}
	defer done()
	tools, err := client.Tools(in.ctx)
	if err != nil {
		return err
	}
	definitions, table := []json.RawMessage{}, [][]string{{"TOOL", "ARGUMENTS", "DESCRIPTION"}}
	for _, tool := range tools {
		summary, _, _ := strings.Cut(strings.TrimSpace(tool.Get("description").Str), "\n")
		summary, _, _ = strings.Cut(summary, ". ")
		definitions = append(definitions, json.RawMessage(tool.Raw))
		table = append(table, []string{tool.Get("name").Str, safetext.Cut(argumentsOf(tool), 50), safetext.Cut(summary, 80)})
	}
	return c.report(map[string]any{"server": c.Server, "tools": definitions}, table)
}

func argumentsOf(tool gjson.Result) string {
	var required, optional []string
	for _, name := range tool.Get("inputSchema.required").Array() {
		required = append(required, name.Str)
	}
	for _, name := range tool.Get("inputSchema.properties.@keys").Array() {
		if name.Str != "" && !slices.Contains(required, name.Str) {
			optional = append(optional, "["+name.Str+"]")
		}
	}
	return strings.Join(append(required, optional...), " ")
}
