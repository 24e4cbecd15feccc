// Package script runs script: servers: a file on this machine, with its project mounted read-only.
package script

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/trees"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Script is the source script:PATH.
type Script struct{ Path string }

// Parse reads what follows script:.
func Parse(path string) (source.Source, error) {
	if path == "" {
		return nil, errors.New("the script's path is missing; write script:PATH")
	}
	return Script{path}, nil
}

func (s Script) String() string { return "script:" + s.Path }

// Describe implements source.Source.
func (s Script) Describe() source.Description {
	return source.Description{
		Kind: "script", Name: s.Path, ShortName: s.shortName(), Project: s.project, Remember: s.remember,
		Takes: []string{"base", "with", "program", "install-scripts"},
	}
}

// shortName passes over the names that every project has, as in weather/build/index.js.
func (s Script) shortName() string {
	common := []string{"index", "main", "__main__", "server", "cli", "app", "run", "mcp", "src", "dist", "build", "bin",
		"package", "pyproject"}
	words := strings.Split(strings.TrimSuffix(s.Path, filepath.Ext(s.Path)), "/")
	for _, word := range slices.Backward(words) {
		if strings.Trim(word, ".") != "" && !slices.Contains(common, word) {
			return word
		}
	}
	return words[len(words)-1]
}

// MapPaths implements source.Source.
func (s Script) MapPaths(change func(string) string) source.Source { return Script{change(s.Path)} }

// Find implements source.Source.
func (s Script) Find(ctx context.Context, env source.Env, r source.Request) (source.Found, error) {
	f, err := s.open(env.Host)
	if err != nil {
		return source.Found{}, err
	}
	if e, needed := f.environment(r); needed {
		return e.Find(ctx, env, r)
	}
	return r.FindBase(ctx, env, f.language.base)
}

// Resolve implements source.Source.
func (s Script) Resolve(ctx context.Context, env source.Env, r source.Request) (server *source.Resolved, err error) {
	f, err := s.open(env.Host)
	if err != nil {
		return nil, err
	}
	if err := f.check(r); err != nil {
		return nil, err
	}
	e, needed := f.environment(r)
	if m, _ := r.Policy.MountAt(e.Workspace); e.Workspace != "" && (m.Source == "" || m.Source != m.Target) {
		return nil, ui.Usagef("%s is a member of the uv workspace %s, whose lock and other members it needs; "+
			"show it that with --mount %[2]s", r.Project, e.Workspace)
	}
	if needed {
		server, err = e.Resolve(ctx, env, r)
	} else {
		server, err = r.ResolveBase(ctx, env, f.language.base, f.language.needs)
	}
	if err != nil {
		return nil, err
	}
	if _, granted := r.Policy.Workspace(); !granted && r.Project != f.path {
		server.Dir = r.Project
	}
	f.start(&server.Program, r.Project)
	if program := r.Policy.Program.Value; program != "" {
		server.Command = []string{program} // on the PATH that the language gives it
	}
	server.Command = append(server.Command, r.Args...)
	if f.exposed && hasSecretsOrNetwork(r.Policy) {
		ui.Warnf("a sandbox could write to %s, and so decide what runs with this server's secrets and network; "+
			"review its changes", f.path)
	}
	if !r.DryRun {
		err = s.remember(r.Project)
	}
	return server, err
}

func (f *file) check(r source.Request) error {
	switch {
	case !policy.Within(f.path, r.Project):
		return fmt.Errorf("%s was moved while it was being started; try again", f.path)
	case f.language.name == other && r.Base == nil:
		return ui.Usagef("%s is run by %s, which no bundled base has; give an image that does with --base",
			f.path, f.interpreter)
	case f.isManifest() && r.Policy.Program.Value == "":
		return ui.Usagef("%s describes a project; name the file that starts the server, or add --program NAME", f.path)
	case f.language.name != python && (len(r.Policy.With) > 0 || r.Policy.InstallScripts.Value):
		return ui.Usagef("--with and --install-scripts are only for a script in Python; " +
			"install what this one needs in its project")
	}
	return nil
}

func hasSecretsOrNetwork(p policy.Policy) bool {
	return p.Reach() != policy.None || len(p.EnvFiles) > 0 ||
		slices.ContainsFunc(p.Variables, func(v policy.Variable) bool { return v.Secret })
}

// A file is the script, as far as it has been read.
type file struct {
	path        string // real
	exposed     bool
	text        []byte // all of it if it is Python or shell, and otherwise its start
	language    language
	interpreter string // the name in its first line, if it has one
}

func (s Script) open(h *admit.Host) (*file, error) {
	info, err := os.Stat(s.Path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the script: %w; check the path", err)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a file; name the one that starts the server", s.Path)
	}
	opened, err := h.Open(admit.Input{Kind: admit.ServerFile, Path: s.Path})
	if err != nil {
		return nil, fmt.Errorf("cannot read the script: %w", err)
	}
	defer opened.Close()
	f := &file{path: opened.RealPath(), exposed: opened.Exposed}
	const headerSize = 256
	if f.text, err = io.ReadAll(io.LimitReader(opened, headerSize)); err != nil {
		return nil, fmt.Errorf("cannot read the script: %w", err)
	}
	if err := f.identify(info.Mode()); err != nil || f.language.name != python && f.language.name != shell {
		return f, err
	}
	rest, err := io.ReadAll(io.LimitReader(opened, trees.MaxFile))
	f.text = append(f.text, rest...)
	return f, err
}
