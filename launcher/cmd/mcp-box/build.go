package main

import (
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
)

type buildCmd struct {
	Server string `arg:"" optional:"" help:"The server, a bundled base, or guest; without one, every server of the spec."`
	specFlag
	Missing        bool     `help:"Fetch only what is absent."`
	InstallScripts bool     `help:"Run a package's install scripts, or build it from source, in a sandbox."`
	Base           string   `placeholder:"BASE" help:"As for run."`
	With           []string `sep:"none" placeholder:"PACKAGE" help:"As for run."`
	Program        string   `placeholder:"NAME" help:"As for run."`
	AllowHost      []string `sep:"none" placeholder:"HOST[:PORT]" help:"Let the install also reach this host."`
	CAFile         string   `name:"ca-file" placeholder:"FILE" help:"As for run."`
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
		table = append(table, []string{b.Server, b.Image, b.Version})
	}
	return c.report(built, table)
}

// builtServer is a server whose image is in the engine.
type builtServer struct {
	Server  string `json:"server"`
	Image   string `json:"image"`
	Version string `json:"version"` // of its package, if it has one
}

func (c *buildCmd) fetch(in *invocation, scope launch.Scope) (built []builtServer, err error) {
	if _, inSpec := scope.Spec.Server(c.Server); !inSpec && bundled.IsBase(c.Server) {
		found, err := scope.FetchBase(in.ctx, c.Server, !c.Missing)
		return []builtServer{{c.Server, found.Image.ID, found.Version}}, err
	}
	request := launch.Request{Server: c.Server, Grants: policy.Grants{
		InstallScripts: c.InstallScripts, Base: c.Base, With: c.With, Program: c.Program,
		AllowHosts: c.AllowHost, CAFile: c.CAFile,
	}}
	targets, err := scope.Each(request, scope.Lookup)
	for _, t := range targets {
		found, err := t.Fetch(in.ctx, !c.Missing)
		if err != nil {
			return nil, err
		}
		built = append(built, builtServer{t.Server, found.Image.ID, found.Version})
	}
	return built, err
}
