package main

import (
	"fmt"
	"os"

	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/tools/setup"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type removeCmd struct {
	Name string `arg:"" help:"The server's name in the spec."`
	specFlag
	yesFlag
	jsonFlag
}

func (removeCmd) Help() string {
	return "Its secrets' files and its state stay; a login ends." + examples("remove playwright")
}

func (c *removeCmd) Run(in *invocation) error {
	scope, err := c.require(in)
	if err != nil {
		return err
	}
	plan, err := setup.PlanRemove(scope, c.Name)
	if err != nil {
		return err
	}
	lines := []string{fmt.Sprintf("%s will be taken out of %s", c.Name, scope.Spec.Path)}
	for _, f := range plan.Files {
		lines = append(lines, fmt.Sprintf("  and the entry %s out of %s", f.Entry, f.Path))
	}
	if err := c.agree(in, lines, "Remove it?"); err != nil {
		return err
	}
	scope.Lock = nil
	t, unusable := scope.Lookup(launch.Request{Server: c.Name})
	if unusable == nil && t.Account(nil).ID() != "" {
		account, _ := t.AccountWithRoots() // without them, the tokens are still forgotten
		_, notRevoked, err := account.Logout(in.ctx)
		if err != nil {
			return err
		}
		reportLogout(c.Name, true, notRevoked)
	}
	if err := plan.Apply(); err != nil {
		return err
	}
	ui.Infof("removed %s", c.Name)
	if _, err := os.Stat(setup.SecretFile(c.Name, "")); err == nil {
		ui.Infof("its secrets are still in %s", setup.SecretFile(c.Name, ""))
	}
	return c.report(map[string]any{"name": c.Name, "spec": scope.Spec.Path, "clients": plan.Files})
}
