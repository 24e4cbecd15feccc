package main

import (
	"os"

	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
	"github.com/lowcache/mcp-box/launcher/internal/tools/importer"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type importCmd struct {
	Client string `required:"" placeholder:"NAME" help:"claude-desktop, claude-code, cursor, vscode, windsurf, zed, codex, gemini, opencode or openclaw."`
	Scope  string `enum:"user,project,local" default:"user" help:"The client's servers for the user, for the project in this folder, or (claude-code) local to it."`
	Path   string `placeholder:"FILE" help:"The client's file, if it is elsewhere."`
	File   string `short:"f" placeholder:"SPEC" help:"The spec to add the servers to, instead of the default one."`
	Write  bool   `help:"Fetch the servers, add them to the spec, and make their entries run mcp-box."`
	jsonFlag
}

func (c *importCmd) Run(in *invocation) error {
	from, err := c.source(in)
	if err != nil {
		return ui.Usagef("%w", err)
	}
	specPath := spec.DefaultPath()
	if c.File != "" {
		specPath = state.Absolute(c.File)
	}
	plan, err := importer.NewPlan(from, specPath)
	if err != nil {
		return err
	}
	var result importer.Result
	if c.Write {
		if result, err = plan.Apply(in.ctx); err != nil {
			return err
		}
	}
	if report := plan.Report(result); !c.JSON {
		report.Print(os.Stdout)
	} else if err := ui.JSON(os.Stdout, report); err != nil {
		return err
	}
	return findings(result.Unfetched == 0)
}

func (c *importCmd) source(in *invocation) (from importer.Source, err error) {
	from.Host = in.host
	if from.Client, err = clients.Lookup(c.Client); err != nil {
		return from, err
	}
	scope := c.Scope
	if scope != "user" {
		from.Project = state.Absolute(".")
	}
	if scope == "local" { // which is a part of the user's file
		scope = "user"
		if from.Client, err = from.Client.Local(from.Project); err != nil {
			return from, err
		}
	}
	if c.Path == "" {
		from.Path, err = from.Client.Path(scope)
		return from, err
	}
	from.Path = state.Absolute(c.Path)
	if from.Project == "" {
		from.Project = from.Client.ProjectOf(from.Path, state.Home())
	}
	return from, err
}
