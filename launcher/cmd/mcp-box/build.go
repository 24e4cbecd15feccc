package main

import (
	"github.com/lowcache/mcp-box/launcher/internal/launch"
)

type buildCmd struct {
	Server string `arg:"" optional:"" help:"The server, or the image guest or node; without one, every server of the spec."`
	specFlag
	Missing        bool `help:"Fetch only what is absent."`
	InstallScripts bool `help:"Run an npm package's install scripts, in a sandbox."`
	jsonFlag
}

func (c *buildCmd) Run(in *invocation) error {
	catalog, err := c.open(in, c.Server)
	if err != nil {
		return err
	}
	request := launch.Request{Server: c.Server}
	request.Grants.InstallScripts = c.InstallScripts
	built, err := catalog.Build(in.ctx, request, !c.Missing)
	if err != nil {
		return err
	}
	var table [][]string
	for _, b := range built {
		table = append(table, []string{b.Server, b.Image})
	}
	return c.report(built, table)
}
