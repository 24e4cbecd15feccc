package main

import (
	"os"

	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/review"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type allowCmd struct{ specFlag }

func (c *allowCmd) Run(in *invocation) error {
	if c.File != "" { // which is never one in a folder above, since nothing is asked
		c.File = state.Absolute(c.File)
	}
	scope, err := c.require(in)
	if err != nil {
		return err
	}
	// The lock may be stale here: approving the spec is the step before renewing it.
	unlocked := scope
	unlocked.Lock = nil
	if err := review.Check(unlocked); err != nil {
		return err
	}
	review.Print(os.Stdout, scope)
	if err := review.Approve(scope); err != nil {
		return err
	}
	ui.Infof("allowed %s as it is now", scope.Spec.Path)
	for _, lack := range review.Missing(scope) {
		ui.Warnf("%s", lack)
	}
	return nil
}
