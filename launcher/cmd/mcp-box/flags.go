package main

import (
	"os"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/inventory"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type specFlag struct {
	File string `short:"f" placeholder:"SPEC" help:"The spec to read, instead of the default one."`
}

// open reads the spec. A server that is no name cannot be in one, so a broken default spec does not stop it.
func (f specFlag) open(in *invocation, server string) (launch.Scope, error) {
	if f.File == "" && strings.Contains(server, ":") {
		return launch.NewScope(in.host), nil
	}
	return launch.Open(f.File, in.host)
}

// require is open for commands that are of no use without a spec.
func (f specFlag) require(in *invocation) (launch.Scope, error) {
	c, err := f.open(in, "")
	if err == nil && c.Spec == nil {
		err = ui.Usagef("there is no spec; name one with -f, or create %s with mcp-box add%s",
			spec.DefaultPath(), c.Spec.ProjectHint())
	}
	return c, err
}

type grantFlags struct {
	specFlag
	Exec       bool          `help:"Run the words after -- as a command, not as the server's arguments."`
	MCP        bool          `name:"mcp" help:"Treat that command as an MCP server, so that the audit log, tool rules and lock apply."`
	ProjectDir string        `placeholder:"DIR" help:"The folder for --project; by default, the one that mcp-box is started in."`
	Grants     policy.Grants `embed:"" group:"Grants:"`
}

func (g grantFlags) request(in *invocation, server string) launch.Request {
	return launch.Request{
		Server: server, Grants: g.Grants, Words: in.words, Exec: g.Exec, MCP: g.MCP, ProjectDir: host.ProjectDir(g.ProjectDir),
	}
}

// requestForClient leaves the project to the client, unless the user names one.
func (g grantFlags) requestForClient(in *invocation, server string) launch.Request {
	r := g.request(in, server)
	if g.ProjectDir == "" {
		r.ProjectDir = ""
	}
	return r
}

// specPath is the spec that a command writes to: the one that -f names, or the project's, or the user's.
func specPath(named, project string) string {
	if named != "" {
		return spec.Nearest(named, state.Absolute("."))
	} else if project != "" {
		return spec.InProject(project)
	}
	return spec.DefaultPath()
}

func (g grantFlags) target(in *invocation, server string) (*launch.Target, error) {
	c, err := g.open(in, server)
	if err != nil {
		return nil, err
	}
	t, err := c.Target(g.request(in, server))
	if err == nil && g.ProjectDir != "" && t.Policy.Project.Value == "" {
		ui.Warnf("--project-dir grants nothing by itself; add --project rw or --project ro")
	}
	return t, err
}

type jsonFlag struct {
	JSON bool `help:"Print JSON."`
}

// report prints value as JSON, or else the tables with a blank line between them.
func (f jsonFlag) report(value any, tables ...[][]string) error {
	if f.JSON {
		return ui.JSON(os.Stdout, value)
	}
	for i, table := range tables {
		if i > 0 {
			_, _ = os.Stdout.WriteString("\n")
		}
		ui.Table(os.Stdout, table)
	}
	return nil
}

func policyTable(p policy.Policy) [][]string {
	return append([][]string{{"POLICY", "VALUE", "FROM"}}, inventory.PolicyRows(p)...)
}
