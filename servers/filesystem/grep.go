//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

const (
	grepTimeout    = 30 * time.Second
	maxGrepColumns = 500
)

type grepArgs struct {
	Path           string `json:"path,omitempty" jsonschema:"Directory or file to search; the first allowed directory by default"`
	Pattern        string `json:"pattern" jsonschema:"Regular expression in ripgrep's syntax, matched within a line"`
	Glob           string `json:"glob,omitempty" jsonschema:"Search only these files: *.go by name at any depth, src/**/*.ts by path, !*.md for all others"`
	ContextLines   int    `json:"contextLines,omitempty" min:"0" max:"100" jsonschema:"Lines to show before and after each match"`
	IgnoreCase     bool   `json:"ignoreCase,omitempty"`
	IncludeIgnored bool   `json:"includeIgnored,omitempty" jsonschema:"Also search what .gitignore excludes"`
	Encoding       string `json:"encoding,omitempty" jsonschema:"Such as windows-1252, for files that are neither UTF-8 nor marked UTF-16"`
	Offset         int    `json:"offset,omitempty" min:"0" jsonschema:"Where to continue a result that was cut"`
}

var extensionGlob = regexp.MustCompile(`^(?:[^!{]*/)?(\*\.\w+)$`)

// flags returns ripgrep's options. The glob is not among them, because one
// given to ripgrep would override .gitignore; a file type only saves work.
func (a grepArgs) flags() ([]string, error) {
	flags := []string{
		"--no-config", "--hidden", "--glob=!.git", "--no-require-git", "--no-ignore-global", "--no-ignore-messages",
		"--sort=path", "--crlf", "--null", "--with-filename", "--line-number", "--no-heading", "--color=never",
		"--no-context-separator", "--context=" + strconv.Itoa(a.ContextLines),
		"--max-columns=" + strconv.Itoa(maxGrepColumns), "--max-columns-preview", "--regexp", a.Pattern,
	}
	if a.IgnoreCase {
		flags = append(flags, "--ignore-case")
	}
	if a.IncludeIgnored {
		flags = append(flags, "--no-ignore")
	}
	if m := extensionGlob.FindStringSubmatch(a.Glob); m != nil {
		flags = append(flags, "--type-add=wanted:"+m[1], "--type=wanted")
	}
	switch {
	case a.Pattern == "" || strings.ContainsRune(a.Pattern, 0):
		return nil, errors.New("pattern must not be empty or hold a NUL byte")
	case a.Encoding != "":
		f, err := namedFormat(a.Encoding)
		return append(flags, "--encoding="+f.name), err
	}
	return flags, nil
}

func (a grepArgs) files() (glob, error) {
	if a.Glob == "" {
		return glob{pattern: "**"}, nil
	}
	g, err := parseGlob(a.Glob)
	if !strings.Contains(a.Glob, "/") {
		g.pattern = "**/" + g.pattern
	}
	return g, err
}

// searchContent is the one tool that reads outside os.Root. ripgrep starts from
// a resolved place and follows no link, and no tool can move one into its way
// while the lock is held.
func (s *server) searchContent(ctx context.Context, a grepArgs) (string, error) {
	flags, err := a.flags()
	if err != nil {
		return "", err
	}
	files, err := a.files()
	if err != nil {
		return "", err
	}
	s.changing.RLock()
	defer s.changing.RUnlock()
	dir, target, err := s.grepTarget(a)
	if err != nil {
		return "", err
	}

	ctx, stop := context.WithTimeout(ctx, grepTimeout)
	defer stop()
	cmd := exec.CommandContext(ctx, "rg", append(flags, "--", target)...)
	cmd.Dir = dir
	complaints := &headWriter{room: 500}
	cmd.Stderr = complaints
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", fmt.Errorf("search_content needs ripgrep: %w", err)
	}
	out := page{offset: a.Offset, limit: s.limit}
	if copyMatches(&out, stdout, dir, files, a.ContextLines > 0); out.full {
		stop()
	}
	err = cmd.Wait()

	// Status 1 means no match. Status 2 is a bad pattern, or unreadable files,
	// which ripgrep names by their paths.
	complaint := strings.TrimSpace(strings.TrimPrefix(complaints.text, "rg: "))
	switch status := cmd.ProcessState.ExitCode(); {
	case out.full || status == 0 || status == 1:
		return out.result(noMatches), nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return out.result(noMatches) + fmt.Sprintf("\n\n[Stopped after %v. Search a subdirectory for the rest.]", grepTimeout), nil
	case strings.HasPrefix(complaint, "./"):
		return out.result(noMatches) + "\n\n[Some files could not be read: " + complaint + "]", nil
	case strings.HasPrefix(complaint, "No files were searched"):
		return noMatches, nil
	case complaint != "":
		return "", errors.New(complaint)
	}
	return "", fmt.Errorf("ripgrep: %w", err)
}

// grepTarget returns the directory to run in, and what to search from there.
func (s *server) grepTarget(a grepArgs) (dir, target string, err error) {
	p, err := s.resolve(a.Path)
	if err != nil {
		return "", "", err
	}
	if info, err := p.root.Lstat(p.rel); err == nil && info.IsDir() {
		return p.String(), "./", nil
	}
	t, err := openText(p, a.Encoding)
	if err != nil {
		return "", "", explain(err, p)
	}
	t.file.Close()
	return p.parent().String(), "./" + p.base(), nil
}

var grepLine = regexp.MustCompile(`^(\d+)([:-])`)

// copyMatches turns ripgrep's "./PATH NUL NUMBER : TEXT" lines into grep's form.
func copyMatches(out *page, from io.Reader, dir string, files glob, separate bool) {
	r := bufio.NewReader(from)
	lastPath, lastNumber := "", 0
	for !out.full {
		path, err := r.ReadString(0)
		if err != nil {
			return
		}
		line, _ := r.ReadString('\n')
		// A remark on a binary file has no NUL, and so runs into the next path.
		if at := strings.LastIndex(path, ")\n./"); at >= 0 {
			path = path[at+2:]
		}
		path = strings.TrimPrefix(strings.TrimSuffix(path, "\x00"), "./")
		m := grepLine.FindStringSubmatch(line)
		if m == nil || !files.match(path) {
			continue
		}
		number, _ := strconv.Atoi(m[1])
		if separate && lastPath != "" && (path != lastPath || number != lastNumber+1) {
			out.add("--")
		}
		lastPath, lastNumber = path, number
		out.add(printable(filepath.Join(dir, path) + m[2] + serve.Head(strings.TrimRight(line, "\r\n"), 8*maxGrepColumns)))
	}
}

// A headWriter keeps the start of what is written to it.
type headWriter struct {
	text string
	room int
}

func (w *headWriter) Write(p []byte) (int, error) {
	w.text += string(p[:min(len(p), w.room-len(w.text))])
	return len(p), nil
}
