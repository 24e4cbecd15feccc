package bundled

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/oci"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// PinOf implements oci.Origin.
func (i Image) PinOf(admit.Image) lock.Image { return i.pinAt(mcpbox.Version()) }

func (i Image) pinAt(version string) lock.Image {
	return lock.Image{Name: namePrefix + i.Name, Version: version}
}

// origin returns where the image that r pins comes from, and what is left of r for package oci to meet.
func (i Image) origin(r source.Request) (oci.Origin, source.Request) {
	pin := r.Pin.Image
	// Locking again moves a lock on to this version, and never back: a teammate may have upgraded first.
	if pin != i.pinAt(pin.Version) || r.Relocking && !pin.IsNewerThan(mcpbox.Version()) {
		return i, r
	}
	r.Pin.Image = lock.Image{}
	if pin.Version == mcpbox.Version() {
		return i, r
	}
	r.Afresh = false
	return otherVersion{i, pin.Version, r.Fetching || r.Relocking}, r
}

// isOurs reports whether the engine has found under one of this image's own names. Nothing else shows it: a lock
// may pin any image, and any image may copy our labels. Only mcp-box or the user can give one such a name, since an
// archive's names are dropped, and a pulled image is named after its registry.
func (i Image) isOurs(found admit.Image) bool {
	name := namePrefix + i.Name
	return anyIsIn(found.Tags, name, "localhost/"+name) || // as Podman spells it
		anyIsIn(slices.Concat(found.Tags, found.Digests), repository(i.Name), mcpbox.Registry+"/"+name)
}

// anyIsIn reports whether one of refs is in one of the repositories, however each is spelled.
func anyIsIn(refs []string, repositories ...string) bool {
	return slices.ContainsFunc(refs, func(ref string) bool {
		return slices.ContainsFunc(repositories, func(repository string) bool {
			return oci.Registry{Ref: ref}.Name() == oci.Registry{Ref: repository}.Name()
		})
	})
}

// otherVersion is a bundled image as another version of mcp-box has it.
type otherVersion struct {
	image   Image
	version string
	mayPull bool
}

func (o otherVersion) String() string { return o.image.pinAt(o.version).String() }

func (o otherVersion) PinOf(admit.Image) lock.Image { return o.image.pinAt(o.version) }

// Local searches, since only that version's launcher knows the hash or the digest that it named the image by.
func (o otherVersion) Local(ctx context.Context, env source.Env) (admit.Image, error) {
	if env.InRegistries { // where only a tag would say that it is that version's
		return admit.Image{}, fmt.Errorf("the lock pins %s, and in a cluster mcp-box %s runs only its own images; "+
			"use that version, or run mcp-box lock --update", o, mcpbox.Version())
	}
	all, err := env.Engine.Images(ctx)
	all = slices.DeleteFunc(all, func(found admit.Image) bool {
		return !o.image.isOurs(found) || found.Labels[oci.VersionLabel] != o.version
	})
	if len(all) == 0 {
		return admit.Image{}, cmp.Or(err, source.ErrNoImage)
	}
	// There may be several builds. Each start must choose the same, or packages would be installed again.
	chosen := slices.MinFunc(all, func(a, b admit.Image) int { return strings.Compare(a.ID, b.ID) })
	return env.Engine.Image(ctx, chosen.ID)
}

// Fetch is never part of a start. It has only a tag to go by, and a cloned project's lock may ask for any old version.
func (o otherVersion) Fetch(ctx context.Context, env source.Env) error {
	instead := "move the lock on with mcp-box lock"
	if o.image.pinAt(o.version).IsNewerThan(mcpbox.Version()) {
		instead = "upgrade mcp-box, or move the lock back with mcp-box lock --update"
	}
	lacking := fmt.Sprintf("the lock pins %s, which this engine lacks, and this is mcp-box %s", o, mcpbox.Version())
	if !o.mayPull {
		return fmt.Errorf("%s; pull it with mcp-box build, or %s", lacking, instead)
	}
	ref := repository(o.image.Name) + ":" + o.version
	if err := oci.Pull(ctx, env.Engine, ref); err != nil {
		return fmt.Errorf("%s; check the network and MCP_BOX_REGISTRY, or %s: %w", lacking, instead, err)
	}
	if _, err := o.Local(ctx, env); err != nil {
		return fmt.Errorf("%s is not that version's image; %s: %w", ref, instead, err)
	}
	return nil
}

// explainPin says so if a lock keeps a server from this launcher's own image.
func (i Image) explainPin(resolved *source.Resolved) {
	switch {
	case !resolved.Bundled:
		ui.Warnf("the lock pins %s to the image %.19s, which this engine does not have under mcp-box's own name, "+
			"so its labels can only tighten the policy; review it with mcp-box lock", i, resolved.Image.ID)
	case resolved.Version != mcpbox.Version():
		ui.Infof("the lock keeps %s at version %s, and this is mcp-box %s", i, resolved.Version, mcpbox.Version())
	}
}
