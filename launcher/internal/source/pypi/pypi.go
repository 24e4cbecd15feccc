// Package pypi runs pypi: servers, and installs what Python scripts depend on.
// Each step of an install is a program in steps/, run in a sandbox of its own.
// No package's code ever runs on the host, or beside an index's credentials.
package pypi

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/source"
)

// Package is the source pypi:REQUIREMENT.
type Package struct {
	ref string
	requirement
}

// Parse reads what follows pypi:.
func Parse(ref string) (source.Source, error) {
	r, err := parseRequirement(ref)
	if err != nil {
		return nil, err
	}
	return Package{ref, r}, nil
}

func (p Package) String() string { return "pypi:" + p.ref }

// Describe implements source.Source.
func (p Package) Describe() source.Description {
	name := cmp.Or(p.name, p.repository)
	return source.Description{
		Kind: "pypi", Name: name, ShortName: strings.TrimSuffix(path.Base(name), ".git"), Installed: true,
		Takes: []string{"base", "with", "program", "install-scripts"},
	}
}

// MapPaths implements source.Source.
func (p Package) MapPaths(func(string) string) source.Source { return p }

func (p Package) environment() Environment { return Environment{Title: p.ref, main: &p.requirement} }

// Find implements source.Source.
func (p Package) Find(ctx context.Context, env source.Env, r source.Request) (source.Found, error) {
	return p.environment().Find(ctx, env, r)
}

// Resolve implements source.Source.
func (p Package) Resolve(ctx context.Context, env source.Env, r source.Request) (*source.Resolved, error) {
	server, installed, err := p.environment().resolve(ctx, env, r)
	if err != nil {
		return nil, err
	}
	program := r.Policy.Program.Value
	switch {
	case r.DryRun:
		program = cmp.Or(program, p.Describe().ShortName)
	case program == "":
		program, server.NoCommand = installed.program()
	default:
		server.NoCommand = installed.tree.CheckProgram("bin", program)
	}
	server.Command = append([]string{path.Join(BinDir, program)}, r.Args...)
	return server, nil
}

// program returns the one that is named after the package, as uvx would run, or else the only one.
func (m manifest) program() (string, error) {
	i := slices.IndexFunc(m.Programs, func(name string) bool { return normalise(name) == normalise(m.Name) })
	switch {
	case i >= 0:
		return m.Programs[i], nil
	case len(m.Programs) == 1:
		return m.Programs[0], nil
	case len(m.Programs) == 0:
		return "", fmt.Errorf("the package %s has no program; run a module of it with --program python -- -m MODULE",
			m.Name)
	}
	return "", fmt.Errorf("the package %s has several programs (%s); choose one with --program NAME",
		m.Name, strings.Join(m.Programs, ", "))
}
