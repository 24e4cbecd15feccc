package main

import (
	"fmt"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/tools/inventory"
)

const stopGrace = 2 * time.Second

type stopCmd struct {
	IDs []string `arg:"" name:"id" help:"A sandbox's ID, a unique prefix of one, or a server's name with one match."`
}

func (c *stopCmd) Run(in *invocation) error {
	e, all, err := docker.DialAndSweep(in.ctx, in.host)
	if err != nil {
		return err
	}
	ids := make([]string, len(c.IDs))
	for i, word := range c.IDs {
		if ids[i], err = inventory.Match(all, word); err != nil {
			return err
		}
	}
	for _, id := range ids {
		if err := e.Stop(in.ctx, id, stopGrace); err != nil {
			return fmt.Errorf("cannot stop %s: %w; run mcp-box doctor", id, err)
		}
		fmt.Println(id)
	}
	return nil
}
