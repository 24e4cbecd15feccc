package oci

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/distribution/reference"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Registry is the source image:REF.
type Registry struct{ Ref string }

// ParseRegistry reads what follows image:.
func ParseRegistry(ref string) (source.Source, error) {
	if _, err := reference.ParseAnyReference(ref); err != nil {
		return nil, fmt.Errorf("%q is not an image's name: %w; write one such as image:ghcr.io/owner/name:v1", ref, err)
	}
	return Registry{ref}, nil
}

func (s Registry) String() string { return "image:" + s.Ref }

// Name is Ref in full, without a tag or a digest.
func (s Registry) Name() string {
	if named, err := reference.ParseNormalizedNamed(s.Ref); err == nil {
		return named.Name()
	}
	return s.Ref
}

// Describe implements source.Source.
func (s Registry) Describe() source.Description {
	return source.Description{Kind: "image", Name: s.Name(), ShortName: path.Base(s.Name())}
}

// MapPaths implements source.Source.
func (s Registry) MapPaths(func(string) string) source.Source { return s }

// Find implements source.Source.
func (s Registry) Find(ctx context.Context, env source.Env, r source.Request) (source.Found, error) {
	return Find(ctx, env, s, r)
}

// Resolve implements source.Source.
func (s Registry) Resolve(ctx context.Context, env source.Env, r source.Request) (*source.Resolved, error) {
	if locked := (Registry{r.Pin.Image.Ref}); r.Relocking && locked.Name() == s.Name() && !strings.Contains(s.Ref, "@") {
		// What a tag means differs with when each machine pulled it, so the digest stays.
		resolved, err := Resolve(ctx, env, locked, r)
		if err == nil || ctx.Err() != nil {
			return resolved, err
		}
		ui.Warnf("using %s, since the image that was locked cannot be had: %v", s.Ref, err)
	}
	return Resolve(ctx, env, s, r)
}

// Local implements Origin.
func (s Registry) Local(ctx context.Context, env source.Env) (admit.Image, error) {
	return env.Engine.Image(ctx, s.Ref)
}

// Fetch implements Origin.
func (s Registry) Fetch(ctx context.Context, env source.Env) error {
	if err := Pull(ctx, env.Engine, s.Ref); err != nil {
		return fmt.Errorf("%w; check the name and the network, and use docker login if the image is private", err)
	}
	return nil
}

// PinOf implements Origin.
func (s Registry) PinOf(found admit.Image) lock.Image {
	if _, digest, given := strings.Cut(s.Ref, "@"); given {
		return lock.Image{Ref: s.Name() + "@" + digest}
	}
	var refs []string
	for _, ref := range found.Digests {
		named, err := reference.ParseNormalizedNamed(ref)
		// Podman files what it loads under localhost, which is no registry.
		if err == nil && named.Name() == s.Name() && reference.Domain(named) != "localhost" {
			refs = append(refs, named.String())
		}
	}
	if len(refs) == 0 {
		return lock.Image{ID: found.ID}
	}
	if len(refs) > 1 { // as on Podman, which lists an index and this architecture's part of it alike
		ui.Warnf("%s has several digests, and the one that is locked may be for this architecture alone; "+
			"to be sure, put its index's digest in the spec: %s", s.Ref, strings.Join(refs, " or "))
	}
	return lock.Image{Ref: refs[0]}
}

// Pull fetches an image, and shows its progress.
func Pull(ctx context.Context, e source.Engine, ref string) error {
	ui.Infof("pulling %s", ref)
	if err := e.Pull(ctx, ref, func(layer string) { ui.Infof("pulled %s", layer) }); err != nil {
		return fmt.Errorf("cannot pull %s: %w", ref, err)
	}
	return nil
}
