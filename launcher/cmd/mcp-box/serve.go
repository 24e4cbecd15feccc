package main

import (
	"cmp"
	"context"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/front/metrics"
	"github.com/lowcache/mcp-box/launcher/internal/front/stdio"
	"github.com/lowcache/mcp-box/launcher/internal/front/web"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// listenIdle is --idle under --listen, where clients leave without a word.
const listenIdle = 15 * time.Minute

type serveCmd struct {
	Names []string `arg:"" optional:"" name:"name" help:"The spec's servers to serve; by default, all."`
	specFlag
	ProjectDir string        `placeholder:"DIR" help:"The folder for the servers that have a project; by default, the one that mcp-box is started in."`
	Idle       time.Duration `placeholder:"DURATION" help:"End a sandbox after this long without a request, unless its entry has an idle of its own; with --listen, 15m by default."`
	HTTP       listenFlags   `embed:"" group:"Over HTTP:"`
}

type listenFlags struct {
	Listen        string        `placeholder:"HOST:PORT" help:"Serve Streamable HTTP there, instead of stdio."`
	Token         []string      `sep:"none" placeholder:"NAME=SOURCE" help:"A bearer token, from env:VAR, file:PATH or cmd:COMMAND. Each name has its own sandboxes and state."`
	TLSCert       string        `name:"tls-cert" and:"tls" placeholder:"FILE" help:"The certificate chain, in PEM."`
	TLSKey        string        `name:"tls-key" and:"tls" placeholder:"FILE" help:"Its private key."`
	PlainHTTP     bool          `name:"plain-http" help:"Do without TLS off loopback, behind a proxy that has it."`
	Hostname      []string      `placeholder:"NAME" help:"Also answer to this name or address, besides loopback's and the certificate's."`
	Origin        []string      `placeholder:"URL" help:"Also answer web pages from this origin, besides loopback's."`
	MaxSessions   int           `default:"256" help:"Sessions for each token."`
	MaxSandboxes  int           `default:"32" help:"Sandboxes at once for each token."`
	SessionIdle   time.Duration `default:"30m" help:"End a session after this long with no request or open stream."`
	Metrics       string        `placeholder:"HOST:PORT" help:"Serve Prometheus metrics there, at /metrics, to anyone who can reach it."`
	AuditToStdout bool          `help:"Write the audit records to stdout, and keep a session's log only until it ends."`
}

func (serveCmd) Help() string {
	return "Each server has its own lazy sandbox and policy, and its tools are called SERVER__TOOL. " +
		"Over HTTP, /mcp has them all and /NAME/mcp has one." +
		examples("config --serve --client cursor --write",
			"serve --listen 127.0.0.1:8811 --token me=file:~/.config/mcp-box/secrets/token")
}

func (c *serveCmd) Run(in *invocation) error {
	if c.HTTP.Listen != "" {
		return c.listen(in)
	}
	f := c.HTTP
	if len(f.Token)+len(f.Hostname)+len(f.Origin) > 0 || f.TLSCert != "" || f.PlainHTTP || f.Metrics != "" || f.AuditToStdout {
		return ui.Usagef("tokens, TLS, names, origins, metrics and records on stdout are for HTTP; add --listen HOST:PORT")
	}
	var roster *launch.Roster
	scope, err := c.require(in)
	if err == nil {
		roster, err = c.roster(in, scope, launch.Offer{Idle: c.Idle})
	}
	if err != nil {
		code := status(err)
		stdio.Refuse(err)
		return exitStatus(code)
	}
	return exitStatus(stdio.Serve(func(client session.Client) int { return roster.Serve(in.ctx, launch.Bearer{}, client) }))
}

func (c *serveCmd) roster(in *invocation, scope launch.Scope, offer launch.Offer) (*launch.Roster, error) {
	if c.Idle != 0 && c.Idle < 100*time.Millisecond {
		return nil, ui.Usagef("--idle is under 100ms; write a time such as 90s or 10m")
	}
	offer.Names, offer.ProjectDir = c.Names, host.ProjectDir(c.ProjectDir)
	return scope.Roster(in.ctx, offer)
}

func (c *serveCmd) listen(in *invocation) error {
	f := c.HTTP
	if f.MaxSessions < 1 || f.MaxSandboxes < 1 || f.SessionIdle < time.Second {
		return ui.Usagef("--max-sessions and --max-sandboxes must be at least 1, and --session-idle at least 1s")
	}
	scope, err := c.require(in)
	if err != nil {
		return err
	}
	config := web.Config{Plain: f.PlainHTTP, MaxSessions: f.MaxSessions, SessionIdle: f.SessionIdle, Log: os.Stderr}
	if err := config.Allow(f.Hostname, f.Origin); err != nil {
		return err
	}
	if scope.Private, err = config.ReadSecrets(in.ctx, scope.Machine, f.Token, f.TLSCert, f.TLSKey); err != nil {
		return err
	}
	roster, err := c.roster(in, scope, launch.Offer{Idle: cmp.Or(c.Idle, listenIdle), MaxSandboxes: f.MaxSandboxes})
	if err != nil {
		return err
	}
	if f.AuditToStdout {
		session.Copies.To, session.Copies.Only = append(session.Copies.To, os.Stdout), true
	}
	if f.Metrics != "" {
		counts := metrics.New(slices.DeleteFunc(scope.Spec.Names(), func(name string) bool { return !roster.Has(name) }))
		session.Copies.To = append(session.Copies.To, counts)
		if err := counts.Listen(f.Metrics); err != nil {
			return err
		}
	}
	for _, reason := range scope.UnfitForCluster() {
		ui.Warnf("%v", reason)
	}
	if scope.InCluster() { // from then on, it removes the pods that a launcher before it left
		go func() {
			if _, err := launch.Dial(in.ctx, scope.Host); err != nil {
				ui.Warnf("%v", err)
			}
		}()
	}
	config.Has = roster.Has
	config.Serve = func(ctx context.Context, token, server string, client session.Client) {
		roster.Serve(ctx, launch.Bearer{Token: token, Server: server}, client)
	}
	runtime.SetDefaultGOMAXPROCS() // so that one busy sandbox does not slow every client
	stdio.CatchBrokenPipe()
	return web.New(in.ctx, config).Listen(f.Listen)
}
