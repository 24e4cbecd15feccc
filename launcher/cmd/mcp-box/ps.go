package main

import (
	"time"

	"github.com/docker/go-units"

	"github.com/lowcache/mcp-box/launcher/internal/tools/inventory"
)

type psCmd struct{ jsonFlag }

func (c *psCmd) Run(in *invocation) error {
	_, all, err := inventory.Sessions(in.ctx, in.host)
	if err != nil {
		return err
	}
	table := [][]string{{"ID", "SERVER", "STATE", "AGE"}}
	for _, s := range all {
		table = append(table, []string{s.ID, s.Server, s.State, units.HumanDuration(time.Since(s.Created))})
	}
	return c.report(all, table)
}
