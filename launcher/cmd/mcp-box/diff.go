package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/front/stdio"
	"github.com/lowcache/mcp-box/launcher/internal/tools/undo"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type changeFlags struct {
	Words   []string `arg:"" optional:"" name:"id-and-paths" help:"A session's ID or a server's name, and then paths. Without an ID, the last session that changed anything."`
	Call    []int    `placeholder:"N" help:"Only this call, or these."`
	Between bool     `help:"Also what changed while no call was under way, which may be your own work."`
}

func (f changeFlags) choose(in *invocation) (*undo.Selection, error) {
	return undo.Select(in.ctx, undo.Request{Words: f.Words, Calls: f.Call, Between: f.Between})
}

type diffCmd struct {
	changeFlags
	Names bool `help:"Only list the paths."`
	List  bool `help:"List the sessions that changed anything."`
	jsonFlag
}

func (diffCmd) Help() string {
	return "It needs a server with --undo." + examples("diff", "diff shell --call 3", "diff --list")
}

func (c *diffCmd) Run(in *invocation) error {
	if c.List {
		return c.list(in)
	}
	selection, err := c.choose(in)
	if errors.Is(err, undo.ErrNone) {
		ui.Infof("%v", err)
		return c.report(nil)
	} else if err != nil {
		return err
	}
	report := undo.NewReport(selection)
	if c.JSON {
		var diff strings.Builder
		if !c.Names {
			report.Diffs(&diff, false)
		}
		report.Diff = strings.TrimPrefix(diff.String(), "\n")
		return c.report(report)
	}
	out := bufio.NewWriter(os.Stdout)
	paint := undo.Painter(stdio.IsTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
	if report.Print(out, paint); !c.Names {
		report.Diffs(out, paint)
	}
	return out.Flush()
}

func (c *diffCmd) list(in *invocation) error {
	if c.Words != nil || c.Call != nil {
		return ui.Usagef("--list shows every session; leave out the ID, the paths and --call")
	}
	sessions, err := undo.List(in.ctx)
	table := [][]string{{"ID", "SERVER", "BEGAN", "CALLS", "CHANGED", "BETWEEN", "FOLDERS"}}
	for _, s := range sessions {
		table = append(table, []string{
			s.ID, s.Server, strings.Replace(s.Began[:19], "T", " ", 1), fmt.Sprint(s.Calls), fmt.Sprint(s.Changed),
			fmt.Sprint(s.Between), strings.Join(s.Folders, ", "),
		})
	}
	return errors.Join(err, c.report(sessions, table))
}
