package main

import "github.com/lowcache/mcp-box/launcher/internal/tools/doctor"

type doctorCmd struct{ jsonFlag }

func (c *doctorCmd) Run(in *invocation) error {
	found, healthy := doctor.Examine(in.ctx, in.host), true
	var table [][]string
	for _, f := range found {
		healthy = healthy && f.Status != doctor.Problem
		table = append(table, []string{f.Status, f.Name, f.Detail})
		if f.Fix != "" {
			table = append(table, []string{"", "", "fix: " + f.Fix})
		}
	}
	if err := c.report(found, table); err != nil {
		return err
	}
	return findings(healthy)
}
