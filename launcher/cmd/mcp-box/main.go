// Command mcp-box runs MCP servers in locked-down containers.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/front/stdio"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Exit statuses of our own. Under run, any other is the server's.
const (
	statusFindings = 1 // a check found something, a tool failed, or the user said no
	statusUsage    = 2
	statusFailure  = box.StatusFailure
)

// CLI is the command line.
type CLI struct {
	Import importCmd `cmd:"" group:"setup" help:"Move the servers that a client already runs into sandboxes."`
	Add    addCmd    `cmd:"" group:"setup" help:"Put a server in the spec, and in clients."`
	Grant  grantCmd  `cmd:"" group:"setup" help:"Give a server more, or less; or offer what it was refused."`
	Login  loginCmd  `cmd:"" group:"setup" help:"Log in to a remote server, in the browser."`
	Logout logoutCmd `cmd:"" group:"setup" help:"Forget a remote server's tokens."`
	Remove removeCmd `cmd:"" group:"setup" help:"Take a server out of the spec and the clients."`
	List   listCmd   `cmd:"" group:"setup" help:"List the servers with their grants, or the catalog."`
	Config configCmd `cmd:"" group:"setup" help:"Print or write the entry that makes a client start a server."`

	Tools toolsCmd `cmd:"" group:"use" help:"List a server's tools."`
	Call  callCmd  `cmd:"" group:"use" help:"Call one of a server's tools."`
	Run   runCmd   `cmd:"" group:"use" help:"Run a server, or a command, in a sandbox."`
	Serve serveCmd `cmd:"" group:"use" help:"Put a spec's servers behind one endpoint, on stdio or HTTP."`

	Logs    logsCmd    `cmd:"" group:"watch" help:"Show the audit log of one sandbox, or of the recent ones."`
	Diff    diffCmd    `cmd:"" group:"watch" help:"Show what a server changed in files, call by call."`
	Undo    undoCmd    `cmd:"" group:"watch" help:"Take back what a server changed in files."`
	Ps      psCmd      `cmd:"" group:"watch" help:"List the running sandboxes, and the sleeping sessions."`
	Inspect inspectCmd `cmd:"" group:"watch" help:"Show a sandbox's policy, and what the engine applied."`
	Stop    stopCmd    `cmd:"" group:"watch" help:"End sandboxes and their sessions."`
	Verify  verifyCmd  `cmd:"" group:"watch" help:"Start a server's sandbox and test its walls from inside."`

	Check checkCmd `cmd:"" group:"share" help:"Validate a spec, with no engine."`
	Allow allowCmd `cmd:"" group:"share" help:"Print a spec's grants and what its lock pins, and approve it as it is now."`
	Lock  lockCmd  `cmd:"" group:"share" help:"Pin the images, packages and tools of a spec's servers."`

	Doctor     doctorCmd     `cmd:"" group:"keep" help:"Check the engine, Nix, the images and the state folder."`
	Build      buildCmd      `cmd:"" group:"keep" help:"Build, pull or install a server afresh."`
	Prune      pruneCmd      `cmd:"" group:"keep" help:"Remove unused images, volumes and packages, and old snapshots."`
	Completion completionCmd `cmd:"" group:"keep" help:"Print the completion script for bash, zsh or fish."`
	Version    versionCmd    `cmd:"" group:"keep" help:"Print the version."`
	Help       helpCmd       `cmd:"" group:"keep" help:"Show help for a command."`

	Global globalFlags `embed:""`
}

var commandGroups = []kong.Group{
	{Key: "setup", Title: "Set servers up:"},
	{Key: "use", Title: "Try or run them:"},
	{Key: "watch", Title: "See what they do:"},
	{Key: "share", Title: "Share and pin a spec:"},
	{Key: "keep", Title: "Look after mcp-box:"},
}

// examples ends a help text with command lines. The indentation keeps them from being wrapped.
func examples(lines ...string) string {
	return "\n\nExamples:\n\n    mcp-box " + strings.Join(lines, "\n    mcp-box ")
}

type globalFlags struct {
	Host    string           `short:"H" placeholder:"ADDRESS" help:"The engine, such as unix:///run/docker.sock; as DOCKER_HOST. Or a cluster: kube://[CONTEXT][/NAMESPACE]."`
	Version kong.VersionFlag `hidden:""`
}

// invocation is what every command gets.
type invocation struct {
	ctx   context.Context
	host  string
	words []string // those after --
}

// exitStatus ends the program with no further message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// findings is the result of a command that has reported on something.
func findings(passed bool) error {
	if passed {
		return nil
	}
	return exitStatus(statusFindings)
}

func main() {
	// The launcher mostly waits. On one thread a message wakes no other on its way
	// through, and a flood from a sandbox can take no more than one of the host's cores.
	runtime.GOMAXPROCS(1)
	log.SetOutput(io.Discard) // net/http quotes stray responses there, and one may hold a token
	os.Exit(status(execute(os.Args[1:])))
}

func newParser(cli any, options ...kong.Option) *kong.Kong {
	return kong.Must(cli, append(options, kong.Name("mcp-box"), kong.Vars{"version": "mcp-box " + mcpbox.Version()},
		kong.Description("Run MCP servers in locked-down containers: nothing is allowed until you grant it."+
			examples("import", "add playwright --client cursor", "grant playwright --allow-host localhost:5173", "logs")),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}), kong.ExplicitGroups(commandGroups))...)
}

func execute(args []string) error {
	var cli CLI
	var parser *kong.Kong
	if len(args) > 0 && args[0] == "run" && !slices.Contains(args, "--help") && !slices.Contains(args, "-h") {
		// A model of every command would cost each start time, and memory that it keeps.
		parser = newParser(&cli.Global, kong.DynamicCommand("run", "", "", &cli.Run))
	} else {
		parser = newParser(&cli)
	}
	in := &invocation{ctx: stdio.SignalContext()}
	// The words are cut off first, so that none of them is ever taken for ours.
	if i := slices.Index(args, "--"); i >= 0 {
		args, in.words = args[:i], args[i+1:]
	}
	if len(args) == 0 {
		args = []string{"help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		if strings.HasPrefix(err.Error(), "unexpected argument") && slices.Contains(args, "run") {
			return ui.Usagef("%w; put the server's arguments, or a command, after --", err)
		}
		return ui.Usagef("%w; see mcp-box help", err)
	}
	name := command.Selected().Name
	if len(in.words) > 0 && !slices.Contains([]string{"run", "add", "tools", "call", "config", "verify", "completion"}, name) {
		return ui.Usagef("%s takes nothing after --; see mcp-box help %[1]s", name)
	}
	for _, step := range command.Path { // an unset shell variable must not drop a restriction
		if step.Flag != nil && command.FlagValue(step.Flag) == "" {
			return ui.Usagef("--%s is empty; give it a value, or leave it out", step.Flag.Name)
		} else if name == "add" && step.Flag != nil && command.FlagValue(step.Flag) == false &&
			slices.Contains([]string{"undo", "lazy"}, step.Flag.Name) {
			return ui.Usagef("add turns --%s on; turn it off afterwards with mcp-box grant NAME --revoke --%[1]s", step.Flag.Name)
		}
	}
	in.host = cli.Global.Host
	if err = command.Run(in, parser); err != nil && in.ctx.Err() != nil && !errors.As(err, new(exitStatus)) {
		return context.Cause(in.ctx)
	}
	return err
}

// status reports err, and returns the exit status for it.
func status(err error) int {
	if err == nil {
		return 0
	} else if s, ok := errors.AsType[exitStatus](err); ok {
		return int(s)
	} else if signal, ok := errors.AsType[session.Interrupted](err); ok {
		return signal.Status()
	}
	ui.Error(err)
	if errors.As(err, new(ui.UsageError)) {
		return statusUsage
	}
	return statusFailure
}
