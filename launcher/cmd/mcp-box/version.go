package main

import mcpbox "github.com/lowcache/mcp-box"

type versionCmd struct{ jsonFlag }

func (c *versionCmd) Run(*invocation) error {
	return c.report(map[string]string{"version": mcpbox.Version()}, [][]string{{"mcp-box " + mcpbox.Version()}})
}
