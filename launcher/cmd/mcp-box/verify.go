package main

import (
	"github.com/lowcache/mcp-box/launcher/internal/tools/verify"
)

type verifyCmd struct {
	Server string `arg:"" help:"The server, as for run."`
	grantFlags
	jsonFlag
}

func (c *verifyCmd) Run(in *invocation) error {
	t, err := c.target(in, c.Server)
	if err != nil {
		return err
	}
	p, err := t.PrepareProbe(in.ctx)
	if err != nil {
		return err
	}
	defer p.Close()
	checks, err := verify.Run(in.ctx, p.Config)
	if err != nil {
		return err
	}
	passed, table := true, [][]string{{"RESULT", "CHECK", "FOUND"}}
	for _, check := range checks {
		passed = passed && check.Pass
		table = append(table, []string{map[bool]string{true: "pass", false: "FAIL"}[check.Pass], check.Name,
			check.Detail})
	}
	if err := c.report(map[string]any{"server": t.Server, "pass": passed, "checks": checks}, table); err != nil {
		return err
	}
	return findings(passed)
}
