//go:build linux

// Command sqlite is an MCP server for one SQLite database, with the tools of
// the reference sqlite server.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

const (
	usage = "usage: sqlite [--db FILE] [--max-rows N] [--timeout DURATION]"
)

type server struct {
	db      *database
	maxRows int
	notice  string // set if the data will not last
	memo    memo
}

func main() {
	s, err := newServer(os.Args[1:], serve.Folder())
	if errors.Is(err, flag.ErrHelp) {
		fmt.Println(usage)
		return
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "sqlite: %v\n%s\n", err, usage)
		os.Exit(2)
	}
	if s.notice != "" {
		fmt.Fprintln(os.Stderr, "sqlite:", s.notice)
	}
	serve.Main(s.tools())
}

// newServer reads the arguments and the environment. It does not open the database.
func newServer(args []string, workspace string) (*server, error) {
	s := &server{db: newDatabase()}
	path := cmp.Or(os.Getenv("SQLITE_DB_PATH"), filepath.Join(workspace, "db.sqlite"))
	flags := flag.NewFlagSet("sqlite", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&path, "db", path, "")
	flags.StringVar(&path, "db-path", path, "")
	flags.IntVar(&s.maxRows, "max-rows", 1000, "")
	flags.DurationVar(&s.db.timeout, "timeout", 30*time.Second, "")
	switch err := flags.Parse(args); {
	case err != nil:
		return nil, err
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; name the database with --db", flags.Arg(0))
	case path == "" || path == ":memory:" || strings.HasPrefix(path, "file:"):
		return nil, fmt.Errorf("--db takes the path of a file, not %q; for a scratch database use /tmp/scratch.db", path)
	case s.maxRows < 1 || s.db.timeout <= 0:
		return nil, errors.New("--max-rows and --timeout must be above zero")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	s.db.path = fromHost(path, workspace)

	inWorkspace := strings.HasPrefix(s.db.path, workspace+"/")
	switch serve.Mode(os.Getenv) {
	case "ro":
		s.db.grantedReadOnly = inWorkspace
	case "none":
		if inWorkspace || inMemory(s.db.path) {
			s.notice = "No workspace was granted, so the data will not last beyond this session. To keep it, the user can restart the server with --workspace DIR."
		}
	}
	return s, nil
}

// fromHost translates a path under the workspace's location on the host.
func fromHost(path, workspace string) string {
	if strings.HasPrefix(path, workspace+"/") {
		return path
	}
	for _, host := range serve.HostPaths() {
		if rel, ok := strings.CutPrefix(path, filepath.Clean(host)+"/"); ok {
			return filepath.Join(workspace, rel)
		}
	}
	return path
}

func inMemory(path string) bool {
	var mount unix.Statfs_t
	return unix.Statfs(filepath.Dir(path), &mount) == nil && mount.Type == unix.TMPFS_MAGIC
}
