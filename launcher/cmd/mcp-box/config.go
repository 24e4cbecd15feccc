package main

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
	"github.com/lowcache/mcp-box/launcher/internal/tools/entry"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type configCmd struct {
	Server string `arg:"" optional:"" help:"The server, as for run; without one, every server of the spec."`
	grantFlags
	Name   string `placeholder:"NAME" help:"What the client calls the server."`
	Serve  bool   `help:"Make one entry for all of the spec's servers, which runs mcp-box serve."`
	Client string `placeholder:"NAME" help:"claude-desktop, claude-code, cursor, vscode, copilot, windsurf, zed, codex, gemini, opencode or openclaw."`
	Write  bool   `xor:"change" help:"Fetch the server, then merge the entry into the client's file."`
	Remove bool   `xor:"change" help:"Take the entry out of the client's file."`
	Scope  string `enum:"user,project" default:"user" help:"The client's file for the user, or for the project in this folder."`
	Path   string `placeholder:"FILE" help:"The client's file, if it is elsewhere."`
}

func (c *configCmd) Run(in *invocation) (err error) {
	client := clients.Standard
	switch {
	case c.Client != "":
		if client, err = clients.Lookup(c.Client); err != nil {
			return ui.Usagef("%w", err)
		}
	case (c.Write || c.Remove) && c.Path == "":
		return ui.Usagef("there is no file to change; add --client NAME")
	}
	if c.Serve && (c.Server != "" || c.Grants.Flags() != nil || len(in.words) > 0 || c.Exec || c.MCP) {
		return ui.Usagef("--serve takes its servers and their grants from the spec; " +
			"drop the rest, and change those with mcp-box grant")
	} else if c.Serve {
		c.Name = cmp.Or(c.Name, entry.ServeName)
	} else if c.Name != "" && c.Server == "" && !c.Remove {
		return ui.Usagef("--name is for one server; name that too")
	}
	scope, err := c.open(in, c.Server)
	if err == nil && c.Serve && !c.Remove && len(scope.Spec.Names()) == 0 {
		err = ui.Usagef("there is no server to serve; add one with mcp-box add, or name a spec with -f")
	}
	if err != nil {
		return err
	}
	if c.Remove {
		return c.remove(client, scope)
	}

	targets, err := scope.Each(c.requestForClient(in, c.Server), scope.Target)
	if err != nil {
		return err
	}
	project := client.ProjectOf(state.Absolute(c.Path), state.Home())
	if c.Scope == "project" && c.Path == "" {
		project = state.Absolute(".")
	}
	entries, err := c.entries(targets, client, project)
	if err != nil {
		return err
	}
	text, err := client.Render(entries)
	if err != nil {
		return err
	} else if c.Write {
		return c.write(in, client, targets, entries)
	} else if err := scope.Spec.Approved(); err != nil {
		ui.Warnf("%v", err)
	}
	_, err = os.Stdout.Write(text)
	return err
}

func (c *configCmd) entries(targets []*launch.Target, client clients.Client, project string) ([]clients.Entry, error) {
	if c.Serve {
		e, err := entry.ForServe(targets, client, project)
		e.Name = c.Name
		return []clients.Entry{e}, err
	}
	var entries []clients.Entry
	for _, t := range targets {
		e, err := entry.For(t, client, project)
		if err != nil {
			return nil, err
		}
		e.Name = cmp.Or(c.Name, e.Name)
		entries = append(entries, e)
	}
	return entries, nil
}

func (c *configCmd) file(client clients.Client) (string, error) {
	if c.Path != "" {
		return state.Absolute(c.Path), nil
	}
	path, err := client.Path(c.Scope)
	if err != nil {
		return "", ui.Usagef("%w", err)
	}
	return path, nil
}

func (c *configCmd) write(in *invocation, client clients.Client, targets []*launch.Target, entries []clients.Entry) error {
	path, err := c.file(client)
	if err == nil {
		err = client.Check(path, entries)
	}
	for _, t := range targets { // so that the client's first start does not time out
		if err == nil {
			_, err = t.Fetch(in.ctx, false)
		}
	}
	if err != nil {
		return err
	}
	before, _ := client.Read(path) // there may be no file yet
	backup, err := client.Write(path, entries)
	if err != nil {
		return err
	}
	for _, old := range before {
		if !old.RunsLauncher() &&
			slices.ContainsFunc(entries, func(e clients.Entry) bool { return e.Name == old.Name }) {
			ui.Warnf("replaced the entry %s, which ran another program; to keep both, restore it and use --name",
				old.Name)
		} else if c.Serve && old.RunsLauncher() && slices.Contains(targets[0].Spec.Names(), old.Name) &&
			old.Name != c.Name {
			ui.Warnf("%s also has an entry of its own, so the client will see it twice; "+
				"take that out with mcp-box config %[1]s --remove --client %s", old.Name, client.Name)
		}
	}
	ui.Infof("wrote %s; restart %s to use it", path, client.Title)
	if backup != "" {
		ui.Infof("the earlier file is %s", backup)
	}
	return nil
}

// remove checks no grant: a server can be taken out even if it could not run any more.
func (c *configCmd) remove(client clients.Client, scope launch.Scope) error {
	names := scope.Spec.Names()
	if c.Server != "" || c.Name != "" {
		names = []string{cmp.Or(c.Name, entry.Name(c.Server))}
	} else if len(names) == 0 {
		return ui.Usagef("name the server to remove, or a spec with -f")
	}
	path, err := c.file(client)
	if err != nil {
		return err
	}
	backup, err := client.Remove(path, names)
	if backup != "" {
		ui.Infof("removed the entry from %s; the earlier file is %s", path, backup)
	} else if err == nil {
		ui.Infof("%s has no entry named %s", path, strings.Join(names, " or "))
	}
	return err
}
