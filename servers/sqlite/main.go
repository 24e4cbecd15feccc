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
	flags.DurationVar(&s.db.timeout, "timeout", 0, "")
	err := flags.Parse(args)
	timeoutSet := false
	flags.Visit(func(f *flag.Flag) { timeoutSet = timeoutSet || f.Name == "timeout" })
	switch {
	case err != nil:
		return nil, err
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; name the database with --db", flags.Arg(0))
	case path == "" || path == ":memory:" || strings.HasPrefix(path, "file:"):
		return nil, fmt.Errorf("--db takes the path of a file, not %q; "+
			"for a scratch database use /tmp/scratch.db", path)
	case s.maxRows < 1 || timeoutSet && s.db.timeout <= 0:
		return nil, errors.New("--max-rows and --timeout must be above zero")
	}
	path, err = filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	s.db.path, s.db.workspace = fromHost(path, workspace), workspace
	s.db.grantedReadOnly = serve.Mode(os.Getenv) == "ro" && strings.HasPrefix(s.db.path, workspace+"/")
	s.notice = temporaryNotice(s.db.path, workspace)

	// HOME is on a disk when the sandbox has --state.
	s.db.tempFolders = []string{filepath.Dir(s.db.path), workspace, os.Getenv("HOME"), os.TempDir()}
	if chosen := os.Getenv("SQLITE_TMPDIR"); chosen != "" {
		s.db.tempFolders = []string{chosen}
	}
	return s, nil
}
