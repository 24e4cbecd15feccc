// Package nix runs Nix: for the bundled images, and to make images of the
// packages that nix:INSTALLABLE names, as a server or as a base.
package nix

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/oci"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Repository is the engine's name for these images. The tag stands for the request.
const Repository = "mcp-box-nix"

const maxInstallables = 100

// Packages is the source nix:INSTALLABLE, or the base nix:INSTALLABLE[,...].
type Packages struct {
	List   string
	IsBase bool
}

// Parse reads what follows nix: in a SERVER word.
func Parse(text string) (source.Source, error) { return parse(Packages{List: text}) }

// ParseBase reads what follows nix: in a base.
func ParseBase(text string) (source.Source, error) { return parse(Packages{text, true}) }

func parse(p Packages) (source.Source, error) {
	all := p.installables()
	if len(all) > maxInstallables {
		return nil, fmt.Errorf("%d packages are over the limit of %d; join some in a flake", len(all), maxInstallables)
	}
	for _, i := range all {
		if i.flake == "" || i.flake[0] == '-' || strings.ContainsAny(i.String(), "^\x00\n") {
			return nil, fmt.Errorf("%q is not a package of a flake; write one such as nix:nixpkgs#mcp-server-time", i)
		}
	}
	return p, nil
}

func (p Packages) String() string { return "nix:" + p.List }

func (p Packages) installables() (all []installable) {
	words := []string{p.List}
	if p.IsBase {
		words = strings.Split(p.List, ",")
	}
	for _, word := range words {
		all = append(all, parseInstallable(strings.TrimSpace(word)))
	}
	return all
}

// Describe implements source.Source.
func (p Packages) Describe() source.Description {
	first := p.installables()[0]
	flake, _, _ := strings.Cut(first.flake, "?")
	short := cmp.Or(first.attribute[strings.LastIndex(first.attribute, ".")+1:], path.Base(flake))
	return source.Description{Kind: "nix", Name: p.List, ShortName: short, Takes: []string{"program"}}
}

// MapPaths implements source.Source.
func (p Packages) MapPaths(change func(string) string) source.Source {
	var words []string
	for _, i := range p.installables() {
		if before, folder, after := i.local(); folder != "" {
			i.flake = before + change(folder) + after
		}
		words = append(words, i.String())
	}
	return Packages{strings.Join(words, ","), p.IsBase}
}

// Find implements source.Source.
func (p Packages) Find(ctx context.Context, env source.Env, r source.Request) (source.Found, error) {
	from, r := p.origin(r)
	return oci.Find(ctx, env, from, r)
}

// Resolve implements source.Source.
func (p Packages) Resolve(ctx context.Context, env source.Env, r source.Request) (*source.Resolved, error) {
	from, r := p.origin(r)
	return oci.Resolve(ctx, env, from, r)
}

// origin returns the image that r asks for, and what is left of r for package oci to meet.
func (p Packages) origin(r source.Request) (image, source.Request) {
	from := image{Packages: p, program: r.Policy.Program.Value, version: mcpbox.Version(), asked: r.Afresh}
	if pin := r.Pin.Image; pin.Name == Repository && p.isFixed() && !r.Relocking {
		from.version, r.Pin.Image = pin.Version, lock.Image{}
		r.Afresh = r.Afresh && from.version == mcpbox.Version()
	}
	return from, r
}

// isFixed reports whether the words mean the same packages on every machine, at any time.
func (p Packages) isFixed() bool {
	return !slices.ContainsFunc(p.installables(), func(i installable) bool { return !i.isFixed() })
}

// An image is the oci.Origin of some packages.
type image struct {
	Packages
	program string
	version string // of the mcp-box that makes it
	asked   bool   // the user asked for a build, and not only for a start
}

func (i image) name() string {
	return fmt.Sprintf("%s:%.32s", Repository, state.Hash(i.List, fmt.Sprint(i.IsBase), i.program, i.version))
}

func (i image) Local(ctx context.Context, env source.Env) (admit.Image, error) {
	return env.Engine.Image(ctx, i.name())
}

// PinOf never records a flake: Nix builds on the host, so only the spec's own words may choose what.
func (i image) PinOf(found admit.Image) lock.Image {
	if i.isFixed() {
		return lock.Image{Name: Repository, Version: i.version}
	}
	return lock.Image{ID: found.ID}
}

// imageExpression has no text of the user's in it.
const imageExpression = `import "${builtins.getFlake (builtins.fromJSON (builtins.getEnv "MCP_BOX_REQUEST")).flake}` +
	`/nix/from-store.nix"`

func (i image) Fetch(ctx context.Context, env source.Env) error {
	if i.version != mcpbox.Version() {
		return fmt.Errorf("the lock pins %s as mcp-box %s builds it, which this engine lacks, and this is mcp-box %s; "+
			"build it with that version, or review the change with mcp-box lock", i, i.version, mcpbox.Version())
	}
	if _, usable := Path(); !usable {
		return fmt.Errorf("%s needs Nix on PATH, on Linux; install it and run mcp-box build, "+
			"or use an image:, npm: or pypi: form instead", i)
	}
	ui.Infof("building %s", i)
	defer ui.Progress("building "+i.String(), nil)()
	var packages []json.RawMessage
	for _, each := range i.installables() {
		if err := each.checkLocal(env.Host, i.asked); err != nil {
			return err
		}
		found, err := each.build(ctx)
		if err != nil {
			return fmt.Errorf("cannot build %s; check that it is FLAKE#NAME, such as nixpkgs#jq, and that nix build takes it: %w", each, err)
		}
		if !i.IsBase {
			if err := checkProgram(each, found, i.program); err != nil {
				return err
			}
		}
		packages = append(packages, json.RawMessage(found))
	}
	request, err := json.Marshal(map[string]any{
		"flake": Flake(), "nixpkgs": os.Getenv("MCP_BOX_NIXPKGS"),
		"packages": packages, "base": i.IsBase, "program": i.program,
	})
	if err != nil {
		return err
	}
	script, err := build(ctx, []string{"MCP_BOX_REQUEST=" + string(request)}, "--impure", "--expr", imageExpression)
	if err != nil {
		return fmt.Errorf("cannot make an image of %s; check that MCP_BOX_FLAKE can be built: %w", i, err)
	}
	return load(ctx, env.Engine, script, i.name(), func(ctx context.Context, archive io.Reader) (string, error) {
		return oci.LoadUntagged(ctx, env.Engine, archive)
	})
}

// checkProgram refuses a package that lacks the program that its image would start.
func checkProgram(i installable, found, chosen string) error {
	program := cmp.Or(chosen, gjson.Get(found, "meta.mainProgram").Str, gjson.Get(found, "pname").Str)
	names := state.List(gjson.Get(found, "bin").Str + "/bin")
	switch {
	case slices.Contains(names, program):
		return nil
	case len(names) == 0:
		return fmt.Errorf("%s has no program; name a package that has one", i)
	}
	return fmt.Errorf("%s has no program %q; choose one of %s with --program NAME",
		i, program, strings.Join(names[:min(len(names), 20)], ", "))
}
