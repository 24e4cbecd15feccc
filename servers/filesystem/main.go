//go:build linux

// Command filesystem is an MCP server for the files in the directories that
// its arguments name. It has the tools of the reference filesystem server, and
// also searches contents, reads line ranges and deletes.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

const (
	usage = "usage: filesystem [--max-result BYTES] [DIRECTORY...]"

	// A result holds its text twice, and must fit in a line of 10 MiB.
	minResult, maxResult = 1000, 4_000_000
)

type server struct {
	allowed
	limit     int                      // bytes of text in one result, notes aside
	temporary func(path string) string // is serve.Temporary, except in tests
	notice    string                   // something the model should know about the workspace

	// changing keeps concurrent calls from undoing each other's edits, even where files cannot be locked.
	changing sync.Mutex
}

func main() {
	s, err := newServer(os.Args[1:], serve.Folder(), os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Println(usage)
		return
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "filesystem: %v\n%s\n", err, usage)
		os.Exit(1)
	}
	go func() {
		for _, r := range s.roots {
			sweep(place{r, "."})
		}
	}()
	serve.Main(s.tools())
}

// newServer opens the allowed directories. Like the reference server, it skips
// an unusable one with a warning. It never asks for the client's roots, which
// name paths on the host.
func newServer(args []string, workspace string, warnings io.Writer) (*server, error) {
	s := &server{allowed: allowed{aliases: map[string]string{}}, temporary: serve.Temporary}
	flags := flag.NewFlagSet("filesystem", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.IntVar(&s.limit, "max-result", serve.MaxText, "")
	var dirs []string
	for ; len(args) > 0; args = args[1:] {
		if err := flags.Parse(args); err != nil {
			return nil, err
		}
		if args = flags.Args(); len(args) == 0 {
			break
		}
		dirs = append(dirs, args[0])
	}
	if s.limit < minResult || s.limit > maxResult {
		return nil, fmt.Errorf("--max-result must be from %d to %d", minResult, maxResult)
	}
	if len(dirs) == 0 {
		dirs = []string{workspace}
		if os.Getenv("MCP_BOX_PROJECT") != "" && os.Getenv("MCP_BOX_WORKSPACE") != "none" {
			dirs = slices.Compact(append(dirs, serve.Workspace))
		}
	}
	for _, dir := range dirs {
		if err := s.add(dir); err != nil {
			fmt.Fprintf(warnings, "filesystem: skipping %s: %v\n", dir, err)
		}
	}
	if len(s.roots) == 0 {
		return nil, fmt.Errorf("none of the directories can be used; in a sandbox, the granted one is %s", workspace)
	}
	for _, host := range serve.HostPaths() {
		s.addHostLocation(host, workspace)
	}
	for _, r := range s.roots {
		if r.path != workspace {
			continue
		}
		switch serve.Mode(os.Getenv) {
		case "ro":
			r.readOnly = true
		case "none":
			s.notice = "No workspace was granted: " + workspace + " starts empty, and its files will not last " +
				"beyond this session. The user can grant one with --workspace DIR."
		}
	}
	return s, nil
}
