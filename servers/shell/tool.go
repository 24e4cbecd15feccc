package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// Time limits, in seconds. Many clients give up on a call after 60, so the
// default is a little less: the output so far must still reach the model.
const (
	defaultTimeout = 55
	minTimeout     = 0.1
	maxTimeout     = 3600
)

var errTimedOut = errors.New("timed out")

type shell struct {
	dir       string   // where commands start
	timeout   float64  // seconds, for a call that sets none
	workspace string   // where the workspace is mounted
	hostPaths []string // where the workspace is on the host
	notes     string   // sentences about the sandbox, for the tool's description
}

type runArgs struct {
	Command string  `json:"command" jsonschema:"The bash command line or script"`
	Cwd     string  `json:"cwd,omitempty" jsonschema:"Folder to run in, absolute or relative to the starting folder"`
	Stdin   string  `json:"stdin,omitempty" jsonschema:"Text for standard input, which is otherwise empty"`
	Timeout float64 `json:"timeout_seconds,omitempty" jsonschema:"Stop the command after this many seconds"`
}

func (sh *shell) server() *serve.Server {
	s := serve.New("shell", "")
	serve.AddTool(s, serve.Tool{
		Name:  "run_command",
		Title: "Run a command",
		Description: "Run a bash command and return its stdout, stderr and exit code. " +
			"Each call is a new shell with no terminal, starting in " + sh.dir + "; background jobs end with the call. " +
			"Long output keeps its start and end." + sh.notes,
		Destructive: true,
		OpenWorld:   true,
		Concurrent:  true, // one command may be a server that the next one talks to
		Refine: func(s *jsonschema.Schema) {
			p := s.Properties["timeout_seconds"]
			p.Minimum, p.Maximum = new(minTimeout), new(float64(maxTimeout))
			p.Default = strconv.AppendFloat(nil, sh.timeout, 'f', -1, 64)
		},
	}, sh.runCommand)
	return s
}

func (sh *shell) runCommand(ctx context.Context, in runArgs) (*mcp.CallToolResult, error) {
	if strings.TrimSpace(in.Command) == "" {
		return nil, errors.New("command is empty")
	}
	if strings.ContainsRune(in.Command, 0) {
		return nil, errors.New("command holds a NUL byte, which bash cannot take; pass such data as stdin")
	}
	dir := sh.resolve(in.Cwd)
	if err := checkDir(dir); err != nil {
		return nil, fmt.Errorf("%w; a relative cwd starts at %s", err, sh.dir)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(in.Timeout*float64(time.Second)), errTimedOut)
	defer cancel()
	before := changeTime(dir)
	out, err := run(ctx, in.Command, dir, in.Stdin)
	if err != nil {
		return nil, fmt.Errorf("cannot start the command: %w", err)
	}
	// With a folder granted, whoever writes elsewhere wants scratch files.
	if serve.Mode(os.Getenv) == "none" && !changeTime(dir).Equal(before) {
		out.temporary = serve.Temporary(dir)
	}
	res := serve.Text(report(out, in.Timeout))
	// An exit code other than 0 is an answer, as from grep or diff.
	res.IsError = out.stopped != nil
	return res, nil
}

// resolve returns the folder that cwd names. Models often send the host's
// path of a folder in the workspace.
func (sh *shell) resolve(cwd string) string {
	if home := os.Getenv("HOME"); home != "" && (cwd == "~" || strings.HasPrefix(cwd, "~/")) {
		return filepath.Join(home, cwd[1:])
	}
	if !filepath.IsAbs(cwd) {
		return filepath.Join(sh.dir, cwd)
	}
	for _, host := range sh.hostPaths {
		if rel, err := filepath.Rel(host, cwd); err == nil && filepath.IsLocal(rel) {
			if dir := filepath.Join(sh.workspace, rel); checkDir(dir) == nil {
				return dir
			}
		}
	}
	return cwd
}

func changeTime(dir string) time.Time {
	if info, err := os.Stat(dir); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

func checkDir(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the folder %q does not exist", dir)
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%q is not a folder", dir)
	}
	return nil
}

// report words an outcome. Its last line is always the exit code.
func report(o *outcome, timeout float64) string {
	var b strings.Builder
	section := func(name, text string) {
		if text != "" {
			fmt.Fprintf(&b, "%s:\n%s", name, text)
			if !strings.HasSuffix(text, "\n") {
				b.WriteByte('\n')
			}
		}
	}
	// Each stream is sure of half the room, and may use what the other leaves.
	stderr := o.stderr.text(serve.MaxText - int(min(o.stdout.total, serve.MaxText/2)))
	section("STDOUT", o.stdout.text(max(serve.MaxText-len(stderr), serve.MaxText/2)))
	section("STDERR", stderr)

	if o.stdout.redrawn || o.stderr.redrawn {
		b.WriteString("[Shown as on a terminal, without colours and overwritten text. `2>&1 | cat -v` shows it all.]\n")
	}
	if o.temporary != "" {
		fmt.Fprintf(&b, "[%s]\n", o.temporary)
	}

	code := o.status.ExitStatus()
	if o.status.Signaled() {
		code = 128 + int(o.status.Signal())
	}
	switch {
	case errors.Is(o.stopped, errTimedOut):
		fmt.Fprintf(&b, "[Timed out after %v s and was killed. To allow longer, raise timeout_seconds (at most %d).]\n", timeout, maxTimeout)
	case o.stopped != nil:
		b.WriteString("[Cancelled and killed.]\n")
	case code == 128+int(syscall.SIGKILL):
		b.WriteString("[Killed, perhaps for running out of memory.]\n")
	case o.status.Signaled():
		fmt.Fprintf(&b, "[Ended by a signal: %v.]\n", o.status.Signal())
	case o.leftovers:
		b.WriteString("[Background jobs were still running and were killed. End the command with `wait` to let them finish.]\n")
	}
	fmt.Fprintf(&b, "Exit Code: %d", code)
	return b.String()
}
