package main

import (
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type allowCmd struct{ specFlag }

func (c *allowCmd) Run(in *invocation) error {
	catalog, err := c.require(in)
	if err != nil {
		return err
	}
	// The lock may be stale here: approving the spec is the step before renewing it.
	unlocked := catalog
	unlocked.Lock = nil
	if err := unlocked.Check(); err != nil {
		return err
	}
	_ = jsonFlag{}.report(nil, catalog.Review())
	if err := catalog.Spec.Approve(); err != nil {
		return err
	}
	ui.Infof("allowed %s as it is now", catalog.Spec.Path)
	return nil
}
