package main

import (
	"time"

	"github.com/docker/go-units"

	"github.com/lowcache/mcp-box/launcher/internal/engine"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/sandbox"
)

type psCmd struct{ jsonFlag }

func (c *psCmd) Run(in *invocation) error {
	_, all, err := running(in)
	if err != nil {
		return err
	}
	table := [][]string{{"ID", "SERVER", "STATE", "AGE"}}
	for _, s := range all {
		table = append(table, []string{s.ID, s.Server, s.State, units.HumanDuration(time.Since(s.Created))})
	}
	return c.report(all, table)
}

func running(in *invocation) (*engine.Engine, []engine.Container, error) {
	e, err := launch.Connect(in.ctx, in.host)
	if err != nil {
		return nil, nil, err
	}
	all, err := sandbox.Sweep(in.ctx, e)
	return e, all, err
}
