package main

import (
	"cmp"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/catalog"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/tools/inventory"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type listCmd struct {
	specFlag
	Catalog bool `help:"List the well-known servers that add takes by name, instead."`
	jsonFlag
}

func (c *listCmd) Run(in *invocation) error {
	if c.Catalog {
		all, table := catalog.All(), [][]string{{"NAME", "SERVER", "TRIED", "PURPOSE"}}
		for _, e := range all {
			table = append(table, []string{e.Name, e.Server, e.Tried, e.Description})
		}
		return c.report(map[string]any{"catalog": all}, table)
	}
	scope, err := c.open(in, "")
	if err != nil {
		return err
	}
	if hint := scope.Spec.ProjectHint(); hint != "" && !c.JSON {
		defer ui.Infof("%s", strings.TrimPrefix(hint, "; "))
	}
	servers := inventory.List(in.ctx, scope)
	table := [][]string{{"SERVER", "NETWORK", "IMAGE", "VERSION", "PURPOSE", "UTILITIES"}}
	for _, s := range servers {
		table = append(table, []string{
			s.Name, string(s.Network), s.Image, cmp.Or(s.Version, "-"), s.Purpose, strings.Join(s.Utilities, " "),
		})
	}
	grants := [][]string{{"SERVER", "GRANTS"}}
	for _, s := range servers {
		if s.Spec != "" {
			grants = append(grants, []string{s.Name, cmp.Or(strings.Join(s.Grants, " "), "none")})
		}
	}
	tables := [][][]string{table, grants}[:min(len(grants), 2)]
	profiles := [][]string{{"PROFILE", "NETWORK", "EFFECT"}}
	for _, p := range policy.Profiles() {
		profiles = append(profiles, []string{p.Name, string(p.Network), p.Summary})
	}
	return c.report(map[string]any{"servers": servers, "profiles": policy.Profiles()}, append(tables, profiles)...)
}
