package main

import (
	"fmt"

	"github.com/lowcache/mcp-box/launcher/internal/tools/inventory"
)

type stopCmd struct {
	IDs []string `arg:"" name:"id" help:"A sandbox's ID, a unique prefix of one, or a server's name with one match."`
}

func (c *stopCmd) Run(in *invocation) error {
	e, all, err := inventory.Sessions(in.ctx, in.host)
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
		if err := inventory.Stop(in.ctx, e, id); err != nil {
			return err
		}
		fmt.Println(id)
	}
	return nil
}
