package main

import (
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
)

type buildCmd struct {
	Server string `arg:"" optional:"" help:"The server, or the image guest or node; without one, every server of the spec."`
	specFlag
	Missing        bool `help:"Fetch only what is absent."`
	InstallScripts bool `help:"Run an npm package's install scripts, in a sandbox."`
	jsonFlag
}

func (c *buildCmd) Run(in *invocation) error {
	scope, err := c.open(in, c.Server)
	if err != nil {
		return err
	}
	built, err := c.fetch(in, scope)
	if err != nil {
		return err
	}
	var table [][]string
	for _, b := range built {
		table = append(table, []string{b.Server, b.Image})
	}
	return c.report(built, table)
}

// builtServer is a server whose image is in the engine.
type builtServer struct {
	Server string `json:"server"`
	Image  string `json:"image"`
}

func (c *buildCmd) fetch(in *invocation, scope launch.Scope) (built []builtServer, err error) {
	if _, inSpec := scope.Spec.Server(c.Server); !inSpec && bundled.IsBase(c.Server) {
		image, err := scope.FetchBase(in.ctx, c.Server, !c.Missing)
		return []builtServer{{c.Server, image.ID}}, err
	}
	request := launch.Request{Server: c.Server, Grants: policy.Grants{InstallScripts: c.InstallScripts}}
	targets, err := scope.Each(request, scope.Lookup)
	for _, t := range targets {
		image, err := t.Fetch(in.ctx, !c.Missing)
		if err != nil {
			return nil, err
		}
		built = append(built, builtServer{t.Server, image.ID})
	}
	return built, err
}
