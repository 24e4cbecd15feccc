// Package bundled runs the images that the flake defines: built by Nix, or pulled as they were published.
package bundled

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/nix"
	"github.com/lowcache/mcp-box/launcher/internal/source/oci"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Image is a bundled image, and the source of the server in it.
type Image struct{ Name string }

// The images that are not servers.
var (
	Guest  = Image{"guest"}
	Node   = Image{"node"}
	Python = Image{"python"}
	Dev    = Image{"dev"}
	Remote = Image{"remote"}
)

type description struct {
	Server      bool
	Description string
	Utilities   []string
	Network     policy.Network
	Workspace   string
	ConfigArgs  []string
}

var descriptions = sync.OnceValue(func() (byName map[string]description) {
	if err := json.Unmarshal(mcpbox.Images, &byName); err != nil {
		panic("nix/images.json is damaged: " + err.Error())
	}
	return byName
})

// Names lists every bundled image.
func Names() []string { return slices.Sorted(maps.Keys(descriptions())) }

// ServerNames lists the bundled servers.
func ServerNames() []string {
	return slices.DeleteFunc(Names(), func(name string) bool { return !descriptions()[name].Server })
}

// IsBase reports whether name is a bundled image that is not a server.
func IsBase(name string) bool {
	d, known := descriptions()[name]
	return known && !d.Server
}

func (i Image) String() string { return i.Name }

// Describe implements source.Source.
func (i Image) Describe() source.Description {
	d := descriptions()[i.Name]
	return source.Description{
		Name: i.Name, ShortName: i.Name, Builtin: true, Takes: []string{"base"},
		Purpose: d.Description, Utilities: d.Utilities, Network: d.Network, ConfigArgs: d.ConfigArgs,
		WorksOnFiles: d.Server && d.Workspace != "none",
	}
}

// MapPaths implements source.Source.
func (i Image) MapPaths(func(string) string) source.Source { return i }

// Find implements source.Source.
func (i Image) Find(ctx context.Context, env source.Env, r source.Request) (source.Found, error) {
	if r.Base != nil {
		return i.findOnBase(ctx, env, r)
	}
	from, r := i.origin(r)
	return oci.Find(ctx, env, from, r)
}

// Resolve implements source.Source.
func (i Image) Resolve(ctx context.Context, env source.Env, r source.Request) (*source.Resolved, error) {
	if r.Base != nil {
		return i.resolveOnBase(ctx, env, r)
	}
	locked := r.Pin.Image.String() != ""
	from, r := i.origin(r)
	resolved, err := oci.Resolve(ctx, env, from, r)
	if err != nil {
		return nil, err
	}
	resolved.Bundled = i.isOurs(resolved.Image)
	if locked {
		i.explainPin(resolved)
	}
	return resolved, nil
}

// InsteadOfForeign returns the image in which to use a registry's credentials: base if it is ours, and otherwise i.
func (i Image) InsteadOfForeign(ctx context.Context, env source.Env, base admit.Program) (admit.Image, error) {
	if base.Bundled {
		return base.Image, nil
	}
	return oci.Ensure(ctx, env, i)
}

// Local implements oci.Origin.
func (i Image) Local(ctx context.Context, env source.Env) (admit.Image, error) {
	if env.InRegistries {
		return env.Engine.Image(ctx, published(i.Name))
	}
	found, err := env.Engine.Image(ctx, localName(i.Name))
	if err == nil && !i.isOurs(found) { // Podman takes a short name for any registry's image that ends with it
		return admit.Image{}, source.ErrNoImage
	}
	return found, err
}

// Fetch implements oci.Origin. A release pulls its own digests; any other launcher tries Nix first.
func (i Image) Fetch(ctx context.Context, env source.Env) error {
	if released(i.Name) != "" || env.InRegistries {
		return withPullAdvice(oci.Pull(ctx, env.Engine, published(i.Name)))
	}
	buildErr := nix.LoadBundled(ctx, env.Engine, i.Name, localName(i.Name))
	if buildErr == nil || ctx.Err() != nil {
		return buildErr
	}
	if errors.Is(buildErr, nix.ErrMissing) {
		return withPullAdvice(i.pullAndTag(ctx, env.Engine))
	}
	ui.Infof("Nix could not build the %s image, so it will be pulled", i.Name)
	if err := i.pullAndTag(ctx, env.Engine); err != nil {
		return fmt.Errorf("the %s image could be neither built nor pulled; "+
			"mend the build (MCP_BOX_FLAKE names the flake), or set MCP_BOX_REGISTRY\n%w\n%w", i.Name, buildErr, err)
	}
	ui.Warnf("using the published %s image, since its build failed:\n%v", i.Name, buildErr)
	return nil
}

func (i Image) pullAndTag(ctx context.Context, e source.Engine) error {
	if err := oci.Pull(ctx, e, published(i.Name)); err != nil {
		return err
	}
	return e.Tag(ctx, published(i.Name), localName(i.Name))
}

func withPullAdvice(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; check the network and that this version is published, "+
		"set MCP_BOX_REGISTRY to a mirror, or install Nix to build it", err)
}
