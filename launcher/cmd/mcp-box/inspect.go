package main

import (
	"slices"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/inventory"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type inspectCmd struct {
	ID string `arg:"" help:"A sandbox's ID, a unique prefix of one, or a server's name with one match."`
	jsonFlag
}

func (c *inspectCmd) Run(in *invocation) error {
	e, all, err := inventory.Sessions(in.ctx, in.host)
	if err != nil {
		ui.Warnf("%v", err) // the log alone can still tell
	}
	r, err := inventory.Inspect(in.ctx, e, all, c.ID)
	if err != nil {
		return err
	}
	tables := [][][]string{{{"id", r.ID}, {"server", r.Server}, {"image", r.Image},
		{"command", shellquote.Join(r.Command...)}}}
	if r.Policy != nil {
		tables = append(tables, policyTable(*r.Policy))
	} else if r.Applied == nil {
		tables[0] = tables[0][:2]
		ui.Infof("it has started no sandbox; mcp-box run %s --dry-run shows the policy that one would have",
			shellquote.Join(r.Server))
	}
	applied := [][]string{{"ENGINE", "APPLIED"}, {"state", "ended"}}
	if slices.Contains(state.Stoppable(), r.ID) {
		applied[1][1] = inventory.Sleeping
	}
	if r.Applied != nil {
		applied = append(applied[:1], r.Applied.Rows()...)
	}
	return c.report(r, append(tables, applied)...)
}
