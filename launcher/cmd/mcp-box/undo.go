package main

import (
	"fmt"
	"os"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/tools/undo"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type undoCmd struct {
	changeFlags
	DryRun bool `help:"Print what would change, and change nothing."`
	yesFlag
	jsonFlag
}

func (undoCmd) Help() string {
	return "A path goes back only if it is still as the server left it. If any is not, the exit status is 1." +
		examples("undo", "undo shell --call 3", "undo src/main.go .env")
}

func (c *undoCmd) Run(in *invocation) error {
	selection, err := c.choose(in)
	if err != nil {
		return fmt.Errorf("nothing to take back: %w", err)
	}
	plan, err := undo.NewPlan(in.ctx, selection)
	if err != nil {
		return err
	}
	out := os.Stderr
	if c.DryRun && !c.JSON {
		out = os.Stdout
	} else if plan.Blocked != nil && !c.DryRun {
		return plan.Blocked
	}
	result := undo.Result{UndoOf: selection.ID}
	result.Changes, result.Conflicts = plan.Items()
	fmt.Fprintln(out, safetext.Clean(selection.Heading()))
	ui.Table(out, plan.Rows(append(result.Changes, result.Conflicts...)))
	lines := indented("Note: ", plan.Notes)
	if len(result.Changes) == 0 || c.DryRun {
		yesFlag{Yes: true}.accepts(in, lines, "")
		if len(result.Changes) == 0 {
			ui.Infof("nothing to take back")
		}
		return c.finish(result)
	}
	for _, w := range plan.Writers {
		lines = append(lines, fmt.Sprintf("Note: %s (%s) can write there, so its sandbox ends; the next call starts another", w.Server, w.ID))
	}
	if err := c.agree(in, lines, "Take these back?"); err != nil {
		return err
	}
	foreseen := map[undo.Item]bool{}
	for _, item := range result.Conflicts {
		foreseen[item] = true
	}
	if result, err = plan.Apply(in.ctx); result.ID == "" {
		return err
	}
	for _, item := range result.Conflicts {
		if !foreseen[item] {
			ui.Table(os.Stderr, plan.Rows([]undo.Item{item}))
		}
	}
	reverse := map[bool]string{true: "; to reverse that, run mcp-box undo " + result.ID}[len(result.Changes) > 0]
	ui.Infof("took back %s, with %s%s", ui.Count(len(result.Changes), "path"), ui.Count(len(result.Conflicts), "conflict"), reverse)
	if err != nil {
		return err
	}
	return c.finish(result)
}

func (c *undoCmd) finish(result undo.Result) error {
	if err := c.report(result); err != nil {
		return err
	}
	return findings(len(result.Conflicts) == 0)
}
