package main

import (
	"fmt"
	"os"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/config/specedit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/front/stdio"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
	"github.com/lowcache/mcp-box/launcher/internal/tools/setup"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type addCmd struct {
	Server string `arg:"" help:"A name from the catalog, which mcp-box list --catalog shows, or a server as for run."`
	grantFlags
	Name   string   `placeholder:"NAME" help:"What the spec and the clients call the server."`
	Client []string `placeholder:"NAME" help:"A client to give it to; as for config, and more than one may be named."`
	Scope  string   `enum:"user,project" default:"user" help:"For the user, or for the project in this folder, in files that a team can share."`
	yesFlag
	jsonFlag
}

func (addCmd) Help() string {
	return "It shows the grants that the server will have, asks, starts it once, and then writes the spec and each client's file." +
		examples("add playwright --client cursor", "add github --client claude-code --secret GITHUB_PERSONAL_ACCESS_TOKEN=file:~/token",
			"add npm:my-server --allow-host api.example.com --client codex")
}

func (c *addCmd) Run(in *invocation) error {
	request := setup.AddRequest{Request: c.requestForClient(in, c.Server), Name: c.Name, Host: in.host}
	if c.Scope == "project" {
		request.Project = state.Absolute(".")
	}
	request.Spec = specPath(c.File, request.Project)
	for _, name := range c.Client {
		client, err := clients.Lookup(name)
		if err != nil {
			return ui.Usagef("%w", err)
		}
		request.Clients = append(request.Clients, client)
	}
	if stdio.IsTerminal(os.Stdin) {
		request.AskSecret = func(key string) (string, error) { return askSecret(in.ctx, key) }
	}
	plan, err := setup.PlanAdd(request)
	if err != nil {
		return err
	}

	name := plan.Entry.Name
	lines := []string{fmt.Sprintf("%s will run %s, with:", name, plan.Entry.Server)}
	lines = append(lines, indented("  ", describeGrants(plan.Entry))...)
	lines = append(lines, "It goes in "+request.Spec)
	for _, f := range plan.Files {
		lines = append(lines, "  and in "+f.Path)
	}
	if err := c.agree(in, append(lines, indented("Note: ", plan.Notes)...), "Add it?"); err != nil {
		return err
	}
	tools, err := plan.Apply(in.ctx)
	if err != nil {
		return err
	}
	next := "restart the client to use it"
	if len(plan.Files) == 0 {
		next = "give it to a client by adding --client NAME"
	}
	if plan.NeedsLogin {
		ui.Infof("added %s, which needs a login: run %s, and then %s", name, plan.Login, next)
		ui.Infof("if it takes a key instead, give that with mcp-box grant %s --header", name)
	} else if plan.Untried {
		ui.Infof("added %s; %s", name, next)
	} else {
		ui.Infof("added %s, which lists %s; %s", name, ui.Count(tools, "tool"), next)
	}
	return c.report(map[string]any{
		"name": name, "server": plan.Entry.Server, "spec": request.Spec, "tools": tools, "clients": plan.Files,
		"grants": append([]string{}, plan.Entry.Grants.Lines()...), "needs_login": plan.NeedsLogin,
	})
}

func describeGrants(e specedit.Entry) []string {
	lines := e.Grants.Lines()
	if s, err := kinds.Parse(e.Server); err == nil && s.Describe().Network == policy.Public &&
		e.Grants.Network+e.Grants.Profile == "" {
		lines = append(lines, "the public web, as it has by default")
	}
	if s, err := kinds.Parse(e.Server); err == nil && s.Describe().URL != "" {
		lines = append(lines, "the host of its URL")
	}
	if len(lines) == 0 || len(lines) == 1 && e.Grants.Lazy {
		lines = append(lines, "no grants")
	}
	if len(e.Args) > 0 {
		lines = append(lines, "-- "+shellquote.Join(e.Args...))
	}
	return lines
}
