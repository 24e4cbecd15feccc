package main

import (
	"cmp"
	"os"
	"slices"

	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
	"github.com/lowcache/mcp-box/launcher/internal/tools/importer"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type importCmd struct {
	Client string  `placeholder:"NAME" help:"One client, as for config; without one, all that are on this machine."`
	Scope  *string `enum:"user,project,local" placeholder:"SCOPE" help:"user, project (this folder's files) or local (Claude Code's for this folder); by default user, or with no client all three."`
	Path   string  `placeholder:"FILE" help:"The client's file, if it is elsewhere."`
	File   string  `short:"f" placeholder:"SPEC" help:"The spec to add the servers to, instead of the default one or the project's."`
	Write  bool    `help:"Start each server once, add it to the spec, and make its entry run mcp-box."`
	Remote bool    `help:"Also convert the entries that the client connects to by URL."`
	yesFlag
	jsonFlag
}

func (importCmd) Help() string {
	return "Without --write it only shows what it would do. With it, it asks before it starts the servers " +
		"of a project's file that it found by itself." + examples("import", "import --client cursor --write")
}

func (c *importCmd) Run(in *invocation) error {
	files, err := c.files()
	if err != nil {
		return ui.Usagef("%w", err)
	}
	reports, passed, one := []importer.Report{}, true, c.Client != "" || c.Path != ""
	for _, f := range files {
		report, err := c.importFile(in, f)
		if err != nil && (one || in.ctx.Err() != nil) {
			return err
		} else if err != nil { // one client's file does not hold up the others
			ui.Error(err)
		} else {
			reports = append(reports, report)
		}
		passed = passed && err == nil && report.Failed == 0
	}
	switch {
	case !c.JSON:
		importer.Print(os.Stdout, reports)
	case one:
		err = ui.JSON(os.Stdout, reports[0])
	default:
		err = ui.JSON(os.Stdout, map[string]any{"imports": reports})
	}
	return cmp.Or(err, findings(passed))
}

func (c *importCmd) importFile(in *invocation, f clients.File) (importer.Report, error) {
	from := importer.Source{Client: f.Client, Path: f.Path, Project: f.Project, Host: in.host, Remote: c.Remote}
	from.Spec = specPath(c.File, map[bool]string{true: f.Project}[f.Scope == "project"])
	everyFile := c.Client == "" && c.Path == "" && c.Scope == nil
	if everyFile {
		from.Covered = state.Absolute(".")
	}
	plan, err := importer.NewPlan(from)
	if err != nil {
		return importer.Report{}, err
	}
	var result importer.Result
	switch unseen := everyFile && f.Scope == "project" && len(plan.Servers) > 0; {
	case !c.Write:
	// A project's file may have come with a clone, and its entries choose their own grants.
	case unseen && !c.accepts(in, plan.Report(result).Grants(), "Start them with these grants?"):
		result.Failed = len(plan.Servers)
		plan.Leave("its grants were not accepted; add --yes, or --scope project")
	default:
		result, err = plan.Apply(in.ctx)
	}
	return plan.Report(result), err
}

func (c *importCmd) files() (files []clients.File, err error) {
	if c.Client == "" && c.Path == "" {
		return slices.DeleteFunc(clients.Found(state.Absolute(".")), func(f clients.File) bool {
			return c.Scope != nil && f.Scope != *c.Scope
		}), nil
	}
	f := clients.File{Scope: *cmp.Or(c.Scope, new("user")), Client: clients.OfFile(state.Absolute(c.Path))}
	if c.Client != "" {
		if f.Client, err = clients.Lookup(c.Client); err != nil {
			return nil, err
		}
	}
	where := f.Scope
	if f.Scope != "user" {
		f.Project = state.Absolute(".")
	}
	if f.Scope == "local" { // which is a part of the user's file
		where = "user"
		if f.Client, err = f.Client.Local(f.Project); err != nil {
			return nil, err
		}
	}
	if c.Path == "" {
		f.Path, err = f.Client.Path(where)
	} else if f.Path = state.Absolute(c.Path); f.Project == "" {
		if f.Project = f.Client.ProjectOf(f.Path, state.Home()); f.Project != "" {
			f.Scope = "project"
		}
	}
	if f.Scope == "project" && slices.Contains(clients.UserFiles(state.Home()), f.Path) {
		f.Scope, f.Project = "user", ""
	}
	return []clients.File{f}, err
}
