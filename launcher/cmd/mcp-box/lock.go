package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/tools/review"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type lockCmd struct {
	specFlag
	Yes    bool `short:"y" xor:"answer" help:"Accept the changes without asking."`
	Check  bool `xor:"answer" help:"Change nothing; exit with 1 if anything differs from the lock."`
	Update bool `help:"Pull tags and resolve package versions again first."`
}

func (c *lockCmd) Run(in *invocation) error {
	scope, err := c.require(in)
	if err != nil {
		return err
	}
	path := scope.Spec.LockPath()
	if c.Check && scope.Lock == nil {
		ui.Error(fmt.Errorf("there is no %s; make it with mcp-box lock%s", path, scope.Spec.Flag()))
		return findings(false)
	}
	next, err := review.Survey(in.ctx, scope, c.Update, c.Check)
	if err != nil {
		return err
	}
	if scope.Lock != nil {
		diff := lock.Diff(scope.Lock, next)
		if diff == "" {
			ui.Infof("%s is up to date", path)
			return nil
		}
		for _, line := range lock.Summary(scope.Lock, next) {
			fmt.Println(safetext.Clean(line))
		}
		fmt.Print("\n", diff)
		if c.Check || !c.Yes && !confirm(in.ctx, "Accept these changes?") {
			ui.Error(errors.New("the servers differ from the lock, which is unchanged; " +
				"accept the changes with mcp-box lock --yes" + scope.Spec.Flag()))
			return findings(false)
		}
	}
	if err := scope.Spec.WriteLock(next.Bytes()); err != nil {
		return err
	}
	ui.Infof("wrote %s", path)
	if names := next.Unportable(); len(names) > 0 {
		ui.Infof("pinned by an image's ID, so only for machines with that very image: %s; "+
			"for a team, use an image from a registry, or a flake at a commit", strings.Join(names, ", "))
	}
	return nil
}
