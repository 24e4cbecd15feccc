package main

import (
	"cmp"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/tools/inventory"
)

type listCmd struct {
	specFlag
	jsonFlag
}

func (c *listCmd) Run(in *invocation) error {
	scope, err := c.open(in, "")
	if err != nil {
		return err
	}
	servers := inventory.List(in.ctx, scope)
	table := [][]string{{"SERVER", "NETWORK", "IMAGE", "VERSION", "PURPOSE", "UTILITIES"}}
	for _, s := range servers {
		table = append(table, []string{
			s.Name, string(s.Network), s.Image, cmp.Or(s.Version, "-"), s.Purpose, strings.Join(s.Utilities, " "),
		})
	}
	profiles := [][]string{{"PROFILE", "NETWORK", "EFFECT"}}
	for _, p := range policy.Profiles() {
		profiles = append(profiles, []string{p.Name, string(p.Network), p.Summary})
	}
	return c.report(map[string]any{"servers": servers, "profiles": policy.Profiles()}, table, profiles)
}
