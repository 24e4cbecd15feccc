package main

import (
	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/backend/kube"
	"github.com/lowcache/mcp-box/launcher/internal/front/stdio"
	"github.com/lowcache/mcp-box/launcher/internal/front/terminal"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/lazy"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type runCmd struct {
	Server string `arg:"" help:"A name from the spec, a bundled server, npm:PACKAGE, pypi:PACKAGE, script:PATH, nix:INSTALLABLE, image:REF, archive:FILE or url:URL."`
	grantFlags
	DryRun bool `help:"Print the policy and the nearest docker run line, and start nothing."`
	jsonFlag
}

func (runCmd) Help() string {
	return "Words after -- are the server's arguments. On a bundled server, they are a command to run in its place, " +
		"unless the first starts with - or is /workspace." +
		examples("run filesystem --project rw", "run shell -w . --base dev -- make test")
}

func (c *runCmd) Run(in *invocation) error {
	if c.JSON && !c.DryRun {
		return ui.Usagef("--json needs --dry-run; a run prints only the protocol")
	}
	if c.DryRun {
		return c.dryRun(in)
	}
	code, hasClient := 0, !c.request(in, c.Server).MayBeCommand()
	t, err := c.target(in, c.Server)
	if err == nil {
		hasClient = t.SpeaksMCP()
		code, err = run(in, t)
	}
	switch {
	case err == nil:
	case hasClient && in.ctx.Err() == nil:
		code = status(err)
		stdio.Refuse(err)
	default:
		return err
	}
	return exitStatus(code)
}

func run(in *invocation, t *launch.Target) (code int, err error) {
	if t.Policy.Lazy.Value && t.SpeaksMCP() {
		standing, err := t.Stand(in.ctx)
		if err != nil {
			return 0, err
		}
		config := lazy.Config{Name: t.Server, Source: standing}
		return stdio.Serve(func(client session.Client) int { return lazy.New(in.ctx, config, client).Serve() }), nil
	}
	p, err := t.Prepare(in.ctx)
	if err != nil {
		return 0, err
	}
	defer p.Close()
	if !t.SpeaksMCP() {
		return terminal.Run(in.ctx, p.Config)
	}
	s, err := session.Start(in.ctx, p.Config)
	if err != nil {
		return 0, err
	}
	return stdio.Serve(func(client session.Client) int { return s.Serve(in.ctx, client) }), nil
}

func (c *runCmd) dryRun(in *invocation) error {
	t, err := c.target(in, c.Server)
	if err != nil {
		return err
	}
	preview, err := t.Preview(in.ctx)
	if err != nil {
		return err
	}
	plan := preview.Plan
	report := map[string]any{"server": t.Server, "image": plan.Image().ID, "command": plan.Command(), "policy": plan.Policy()}
	if cluster, inCluster := preview.Backend.(kube.Backend); inCluster {
		report["pod"] = cluster.Pod(plan)
		return c.report(report, policyTable(plan.Policy()), [][]string{{"# with --json, the pod is shown too"}})
	}
	const heading = "# the nearest docker command; it has no gate, secrets, tool rules or audit log"
	line := docker.DockerRun(plan)
	report["docker_run"] = line
	return c.report(report, policyTable(plan.Policy()), [][]string{{heading}, {shellquote.Join(line...)}})
}
