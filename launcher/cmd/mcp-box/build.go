package main

import (
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/tools/bake"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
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
	Push           string   `placeholder:"REF" help:"Also push the server as one image, with its packages or its project, for a cluster."`
	Hide           []string `sep:"none" placeholder:"GLOB" help:"With --push, leave the matching paths of a script's project out."`
	jsonFlag
}

func (c *buildCmd) Run(in *invocation) error {
	scope, err := c.open(in, c.Server)
	if err != nil {
		return err
	}
	build := c.fetch
	if c.Push != "" {
		build = c.push
	}
	built, err := build(in, scope)
	if err != nil {
		return err
	}
	var table [][]string
	for _, b := range built {
		table = append(table, []string{b.Server, b.Image, b.Version, b.Pushed})
	}
	return c.report(built, table)
}

// builtServer is a server whose image is in the engine.
type builtServer struct {
	Server  string `json:"server"`
	Image   string `json:"image"`
	Version string `json:"version"`          // of its package, if it has one
	Pushed  string `json:"pushed,omitempty"` // the image in the registry, by its digest
}

func (c *buildCmd) fetch(in *invocation, scope launch.Scope) (built []builtServer, err error) {
	if c.isBase(scope) {
		found, err := scope.FetchBase(in.ctx, c.Server, !c.Missing)
		return []builtServer{{Server: c.Server, Image: found.Image.ID, Version: found.Version}}, err
	}
	targets, err := scope.Each(c.request(), scope.Lookup)
	for _, t := range targets {
		found, err := t.Fetch(in.ctx, !c.Missing)
		if err != nil {
			return nil, err
		}
		built = append(built, builtServer{Server: t.Server, Image: found.Image.ID, Version: found.Version})
	}
	return built, err
}

func (c *buildCmd) isBase(scope launch.Scope) bool {
	_, inSpec := scope.Spec.Server(c.Server)
	return !inSpec && bundled.IsBase(c.Server)
}

func (c *buildCmd) request() launch.Request {
	return launch.Request{Server: c.Server, Grants: policy.Grants{
		InstallScripts: c.InstallScripts, Base: c.Base, With: c.With, Program: c.Program,
		AllowHosts: c.AllowHost, CAFile: c.CAFile, Hide: c.Hide,
	}}
}

func (c *buildCmd) push(in *invocation, scope launch.Scope) (built []builtServer, err error) {
	if c.Server == "" {
		return nil, ui.Usagef("--push makes one image; name its server")
	} else if scope.InCluster() {
		return nil, ui.Usagef("--push builds on Docker or Podman; leave out the cluster")
	} else if err := bake.CheckRef(c.Push); err != nil {
		return nil, err
	}
	if c.isBase(scope) {
		if built, err = c.fetch(in, scope); err == nil {
			built[0].Pushed, err = bake.Image(in.ctx, scope.Host, built[0].Image, c.Push)
		}
		return built, err
	}
	t, err := scope.Target(c.request())
	if err != nil {
		return nil, err
	} else if t.Policy.Remote.URL != "" {
		return nil, ui.Usagef("a url: server runs in a cluster as it is; push its bridge with mcp-box build remote --push")
	}
	p, err := t.PrepareBare(in.ctx, !c.Missing)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	pushed, err := bake.Server(in.ctx, scope.Host, p, c.Push)
	if err == nil && (!t.Source.Describe().Builtin || t.Base != nil) {
		ui.Infof("run it as image:%s, with the same arguments and grants", pushed)
	}
	return []builtServer{{t.Server, p.Plan.Image().ID, p.Resolved.Version, pushed}}, err
}
