// Package npm runs npm: servers. It installs each in a sandbox of its own, and
// keeps the results. No package's code ever runs on the host.
package npm

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
)

// Package is the source npm:NAME[@VERSION].
type Package struct{ Ref string }

// Parse reads what follows npm:.
func Parse(ref string) (source.Source, error) {
	// Anything else that npm installs, such as a path or a URL, would not come from the registry.
	valid := regexp.MustCompile(`^(@[\w][\w.-]*/)?[A-Za-z0-9][\w.-]*(@[\w^~<>=*][\w.^~<>=*|+ -]*)?$`)
	if !valid.MatchString(ref) || len(ref) > 300 || strings.HasSuffix(ref, ".tgz") {
		return nil, fmt.Errorf("%q is not a package; write npm:NAME or npm:@SCOPE/NAME, with an optional @VERSION", ref)
	}
	return Package{ref}, nil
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
	return source.Description{Kind: "npm", Name: p.name(), ShortName: path.Base(p.name()), Installed: true}
}

// MapPaths implements source.Source.
func (p Package) MapPaths(func(string) string) source.Source { return p }

func (p Package) request(env source.Env, r source.Request, node admit.Image) request {
	return request{Package: p.Ref, Pinned: r.Pin.Tree, Node: node, Policy: r.Policy, env: env}
}

// Find implements source.Source.
func (p Package) Find(ctx context.Context, env source.Env, r source.Request) (source.Found, error) {
	found, err := bundled.Node.Find(ctx, env, r)
	found.Tree = p.request(env, r, found.Image).cached()
	return found, err
}

// Resolve implements source.Source.
func (p Package) Resolve(ctx context.Context, env source.Env, r source.Request) (*source.Resolved, error) {
	node, err := bundled.Node.Resolve(ctx, env, source.Request{Pin: r.Pin})
	if err != nil {
		return nil, err
	}
	server := *node
	if r.DryRun {
		server.Command = append([]string{path.Join(BinDir, path.Base(p.name()))}, r.Args...)
		return &server, nil
	}
	installed, err := ensure(ctx, p.request(env, r, node.Image), r.Afresh)
	if err != nil {
		return nil, err
	}
	server.Release = func() { _ = installed.Close() }
	server.Trees = []policy.Mount{{Role: policy.RolePackage, Source: installed.Path, Target: Dir, From: policy.Default}}
	server.Env = []admit.Value{{Name: "PATH", Text: BinDir + ":" + node.Image.Getenv("PATH")}}
	server.Pin = func() (lock.Pin, error) {
		pin, err := node.Pin()
		if err == nil {
			pin.Tree, err = installed.Tree()
		}
		return pin, err
	}
	program, err := installed.Program(p.name())
	server.Command, server.NoCommand = append([]string{program}, r.Args...), err
	return &server, nil
}
