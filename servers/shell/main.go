// Command shell is an MCP server that runs bash commands. It confines nothing
// itself: it is meant to run in a sandbox.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

func main() {
	timeout := flag.Float64("timeout", defaultTimeout, "time limit in `seconds` for a call that sets none")
	version := flag.Bool("version", false, "print the version")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: shell [--timeout SECONDS] [DIR]\n\nServes run_command over stdio. Commands start in DIR, by default the current folder.")
		flag.PrintDefaults()
	}
	flag.Parse()
	if *version {
		fmt.Println(serve.Version)
		return
	}
	sh, err := configure(*timeout, flag.Args())
	if err == nil {
		err = hideStreams()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "shell:", err)
		os.Exit(2)
	}
	serve.Main(sh.server())
}

func configure(timeout float64, args []string) (*shell, error) {
	if !(timeout >= minTimeout && timeout <= maxTimeout) {
		return nil, fmt.Errorf("--timeout must be from %v to %v seconds", minTimeout, maxTimeout)
	}
	if len(args) > 1 {
		return nil, fmt.Errorf("unexpected argument %q: give flags first, then at most one folder", args[1])
	}
	dir := "."
	if len(args) == 1 {
		dir = args[0]
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := checkDir(dir); err != nil {
		return nil, err
	}
	return &shell{
		dir:       dir,
		timeout:   timeout,
		workspace: serve.Workspace,
		hostPaths: serve.HostPaths(),
		notes:     sandboxNotes(os.Getenv),
	}, nil
}

// sandboxNotes tells the model what the sandbox allows, so that it need not
// find out by failing.
func sandboxNotes(getenv func(string) string) string {
	notes := map[string]string{
		"none": " No workspace is mounted: files are lost when the server stops.",
		"ro":   " " + serve.Folder() + " is read-only; use /tmp for scratch files.",
		"rw":   " Files in " + serve.Folder() + " are kept.",
	}[serve.Mode(getenv)]
	return notes + map[string]string{
		"none":   " There is no network until the user grants a host.",
		"hosts":  " Only hosts that the user granted are reachable.",
		"public": " The public web is reachable, by host name.",
	}[getenv("MCP_BOX_NETWORK")]
}
