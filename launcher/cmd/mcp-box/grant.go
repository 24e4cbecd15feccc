package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/front/stdio"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/tools/setup"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// maxOffered bounds the refused hosts that are offered at once, since a server can make up any number.
const maxOffered = 20

type grantCmd struct {
	Name string `arg:"" help:"The server's name in the spec."`
	specFlag
	Grants policy.Grants `embed:"" group:"Grants:"`
	Revoke bool          `help:"Take these grants away instead; name a variable or a secret by its KEY."`
	yesFlag
	jsonFlag
}

func (grantCmd) Help() string {
	return "With no grants, it offers the hosts that the server was lately refused. " +
		"A host reaches running sandboxes within a second; other grants apply from the next start, or at once under serve." +
		examples("grant playwright --allow-host localhost:5173", "grant playwright", "grant notes --revoke --allow-host api.example.com")
}

func (c *grantCmd) Run(in *invocation) error {
	scope, err := c.require(in)
	if err != nil {
		return err
	}
	plan, err := setup.PlanGrant(scope, c.Name, c.Grants, c.Revoke)
	if err == nil && c.Grants.Flags() == nil {
		plan, err = c.offer(in, scope)
	}
	if err != nil {
		return err
	}
	if len(plan.Added)+len(plan.Removed) == 0 {
		ui.Infof("%s is unchanged", c.Name)
	} else if err := c.apply(in, scope, plan); err != nil {
		return err
	}
	return c.report(map[string]any{
		"name": c.Name, "spec": scope.Spec.Path, "added": plan.Added, "removed": plan.Removed, "needs_restart": !plan.Live,
	})
}

func (c *grantCmd) apply(in *invocation, scope launch.Scope, plan *setup.Change) error {
	lines := slices.Concat([]string{fmt.Sprintf("%s, in %s:", c.Name, scope.Spec.Path)},
		indented("  - ", plan.Removed), indented("  + ", plan.Added))
	for _, name := range plan.Exposed {
		lines = append(lines, fmt.Sprintf("Note: its sandbox will get the real %s; to take that away, revoke --secret %[1]s instead", name))
	}
	if err := c.agree(in, lines, "Change it?"); err != nil {
		return err
	}
	if err := plan.Apply(); err != nil {
		return err
	}
	switch {
	case plan.Relock:
		ui.Infof("changed %s; it starts again once you have run mcp-box lock%s", c.Name, scope.Spec.Flag())
	case plan.Live && len(plan.Removed) > 0:
		ui.Infof("changed %s, and any running sandboxes; connections that are open last until it restarts", c.Name)
	case plan.Live:
		ui.Infof("changed %s, and any running sandboxes", c.Name)
	default:
		ui.Infof("changed %s; restart it in the client, unless that uses mcp-box serve", c.Name)
	}
	return nil
}

// offer plans the hosts that were refused. A write is only named: the server's own words are all that tell of it.
func (c *grantCmd) offer(in *invocation, scope launch.Scope) (*setup.Change, error) {
	if c.Revoke {
		return nil, ui.Usagef("--revoke needs the grants to take away; mcp-box list shows them")
	}
	all, err := logs.ReadRefused(logs.Newest(logs.OfServer(c.Name), recentLogs))
	if err != nil {
		return nil, err
	}
	server, _ := scope.Spec.Server(c.Name)
	refused := &logs.Refused{}
	if i := slices.IndexFunc(all, func(r *logs.Refused) bool { return r.Spec == scope.Spec.Path }); i >= 0 {
		refused = all[i]
	}
	hosts := slices.DeleteFunc(refused.Hosts, func(host string) bool { return policy.Covers(server.Grants.AllowHosts, host) })
	if len(hosts) == 0 {
		ui.Infof("%s was lately refused no host that it needs", c.Name)
	} else if len(hosts) > maxOffered {
		ui.Infof("%s was refused %d hosts, of which these are the first %d", c.Name, len(hosts), maxOffered)
		hosts = hosts[:maxOffered]
	}
	if len(refused.Unneeded) > 0 {
		ui.Infof("not offered, since it works without them: %s", strings.Join(refused.Unneeded, ", "))
	}
	for _, flags := range refused.Writes[:min(len(refused.Writes), maxOffered)] {
		ui.Infof("it says that it was refused a write; if that is meant, run this with %s", flags)
	}
	if !c.Yes && stdio.IsTerminal(os.Stdin) {
		hosts = slices.DeleteFunc(hosts, func(host string) bool {
			return !confirm(in.ctx, fmt.Sprintf("%s was refused %s. Grant it?", c.Name, safetext.Clean(host)))
		})
		c.Yes = true
	} else if local := slices.DeleteFunc(slices.Clone(hosts), isDotted); len(local) > 0 {
		// A server gets these on the list just by naming them in an error.
		ui.Infof("not granted unasked, since they are on this machine or its network: %s; name one with --allow-host",
			strings.Join(local, ", "))
		hosts = slices.DeleteFunc(hosts, func(host string) bool { return !isDotted(host) })
	}
	return setup.PlanGrant(scope, c.Name, policy.Grants{AllowHosts: hosts}, false)
}

func isDotted(host string) bool { return strings.Contains(host, ".") }
