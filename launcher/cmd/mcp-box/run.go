package main

import (
	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/front/stdio"
	"github.com/lowcache/mcp-box/launcher/internal/front/terminal"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type runCmd struct {
	Server string `arg:"" help:"A name from the spec, a bundled server, image:REF, archive:FILE or npm:PACKAGE[@VERSION]."`
	grantFlags
	DryRun bool `help:"Print the policy and the nearest docker run line, and start nothing."`
	jsonFlag
}

func (runCmd) Help() string {
	return "Words after -- are the server's arguments. On a bundled server, they are a command to run in its place, unless the first starts with - or is /workspace."
}

func (c *runCmd) Run(in *invocation) error {
	if c.JSON && !c.DryRun {
		return ui.Usagef("--json needs --dry-run; a run prints only the protocol")
	}
	t, err := c.target(in, c.Server)
	if err == nil && c.DryRun {
		return c.dryRun(in, t)
	}
	code := 0
	if err == nil {
		code, err = run(in, t)
	}
	if err != nil && in.ctx.Err() == nil && !c.DryRun && (t != nil && t.Relayed() || t == nil && !c.request(in, c.Server).MayBeCommand()) {
		code = status(err)
		stdio.Refuse(err)
	} else if err != nil {
		return err
	}
	return exitStatus(code)
}

func run(in *invocation, t *launch.Target) (code int, err error) {
	p, err := t.Prepare(in.ctx, launch.ForRun)
	if err != nil {
		return 0, err
	}
	defer p.Close()
	if !t.Relayed() {
		return terminal.Run(in.ctx, p.Config)
	}
	s, err := session.Start(in.ctx, p.Config)
	if err != nil {
		return 0, err
	}
	return stdio.Serve(in.ctx, s), nil
}

func (c *runCmd) dryRun(in *invocation, t *launch.Target) error {
	p, err := t.Prepare(in.ctx, launch.ForDryRun)
	if err != nil {
		return err
	}
	line := docker.DockerRun(p.Plan)
	return c.report(
		map[string]any{"server": t.Server, "image": p.Program.Image.ID, "command": p.Program.Command, "policy": p.Plan.Policy(), "docker_run": line},
		policyTable(p.Plan.Policy()),
		[][]string{{"# the nearest docker command; it has no gate, secrets, tool rules or audit log"}, {shellquote.Join(line...)}})
}
