package main

import (
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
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
		row := []string{s.ID, logs.Who(s.Server, s.Token), s.State, units.HumanDuration(time.Since(s.Created))}
		if cause, _, _ := strings.Cut(s.Failure, ";"); cause != "" {
			table[0], row = append(table[0][:4], "FAILURE"), append(row, safetext.Cut(cause, 100))
		}
		table = append(table, row)
	}
	return c.report(all, table)
}
