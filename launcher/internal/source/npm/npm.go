// Package npm runs npm: servers. It installs each in a sandbox of its own, and
// keeps the results. No package's code ever runs on the host.
package npm

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Package is the source npm:NAME[@VERSION].
type Package struct{ Ref string }

// Parse reads what follows npm:.
func Parse(ref string) (source.Source, error) {
	if !isPackage(ref) {
		return nil, fmt.Errorf("%q is not a package; write npm:NAME or npm:@SCOPE/NAME, with an optional @VERSION", ref)
	}
	return Package{ref}, nil
}

func isPackage(ref string) bool {
	// Anything else that npm installs, such as a path or a URL, would not come from the registry.
	valid := regexp.MustCompile(`^(@[\w][\w.-]*/)?[A-Za-z0-9][\w.-]*(@[\w^~<>=*][\w.^~<>=*|+ -]*)?$`)
	return valid.MatchString(ref) && len(ref) <= 300 && !regexp.MustCompile(`(?i)\.(tgz|tar|tar\.gz)$`).MatchString(ref)
}

func (p Package) String() string { return "npm:" + p.Ref }

func (p Package) name() string {
	if i := strings.LastIndex(p.Ref, "@"); i > 0 {
		return p.Ref[:i]
	}
	return p.Ref
}

// Describe implements source.Source.
func (p Package) Describe() source.Description {
	return source.Description{
		Kind: "npm", Name: p.name(), ShortName: path.Base(p.name()), Installed: true,
		Takes: []string{"base", "with", "program", "install-scripts"},
	}
}

// MapPaths implements source.Source.
func (p Package) MapPaths(func(string) string) source.Source { return p }

// Find implements source.Source.
func (p Package) Find(ctx context.Context, env source.Env, r source.Request) (source.Found, error) {
	found, err := r.FindBase(ctx, env, bundled.Node)
	found.Tree = p.install(env, r, admit.Program{Image: found.Image}).Path()
	m, _ := readManifest(found.Tree, p.name()) // it may not be installed
	found.Version = m.Version
	return found, err
}

// Resolve implements source.Source.
func (p Package) Resolve(ctx context.Context, env source.Env, r source.Request) (*source.Resolved, error) {
	for _, ref := range r.With() {
		if !isPackage(ref) {
			return nil, ui.Usagef("--with: %q is not a package; write NAME or @SCOPE/NAME, with an optional @VERSION", ref)
		}
	}
	if r.Pin.Image != (lock.Image{}) && r.Pin.Tree == nil && !r.Relocking {
		return nil, fmt.Errorf("the lock has no package tree for %s; run mcp-box lock", p)
	}
	server, err := r.ResolveBase(ctx, env, bundled.Node, "node")
	if err != nil {
		return nil, err
	}
	chosen := r.Policy.Program.Value
	if r.DryRun {
		server.Command = append([]string{path.Join(BinDir, cmp.Or(chosen, path.Base(p.name())))}, r.Args...)
		return server, nil
	}
	tree, err := p.install(env, r, server.Program).Ensure(ctx, r.Afresh)
	if err != nil {
		return nil, err
	}
	server.Trees, server.Release = tree.At(Dir), tree.Release
	server.Env = []admit.Value{source.SearchPath(BinDir, server.Image, "")}
	pinImage := server.Pin
	server.Pin = func() (lock.Pin, error) {
		pin, err := pinImage()
		if err == nil {
			pin.Tree, err = installedTree(tree.Path)
		}
		return pin, err
	}
	m, err := readManifest(tree.Path, p.name())
	if err == nil && chosen == "" {
		chosen, err = m.program(p.name())
	} else if err == nil {
		err = tree.CheckProgram("node_modules/.bin", chosen)
	}
	server.Version, server.NoCommand = m.Version, err
	server.Command = append([]string{path.Join(BinDir, chosen)}, r.Args...)
	return server, nil
}
