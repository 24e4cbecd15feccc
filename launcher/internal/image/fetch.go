package image

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/distribution/reference"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Find returns the image of s if the engine has it, and docker.ErrNoImage if not.
func Find(ctx context.Context, e *docker.Engine, s Source) (docker.Image, error) {
	switch s = s.Image(); s.Kind {
	case Bundled:
		return e.Image(ctx, LocalName(s.Ref))
	case Archive:
		return findArchive(ctx, e, s.Ref)
	}
	return e.Image(ctx, s.Ref)
}

// Ensure returns the image of s, and fetches it if it is missing. Launchers that
// start together share one fetch.
func Ensure(ctx context.Context, e *docker.Engine, s Source) (docker.Image, error) {
	found, err := Find(ctx, e, s)
	if !errors.Is(err, docker.ErrNoImage) {
		return found, err
	}
	lock, err := state.Lock(ctx, "image "+e.Host+" "+s.Image().String(), false)
	if err != nil {
		return found, err
	}
	defer lock.Close()
	if found, err = Find(ctx, e, s); !errors.Is(err, docker.ErrNoImage) {
		return found, err
	}
	return Fetch(ctx, e, s)
}

// Fetch builds, pulls or loads the image of s afresh.
func Fetch(ctx context.Context, e *docker.Engine, s Source) (found docker.Image, err error) {
	switch s = s.Image(); s.Kind {
	case Bundled:
		err = fetchBundled(ctx, e, s.Ref)
	case Archive:
		err = loadArchive(ctx, e, s.Ref)
	default:
		if err = pull(ctx, e, s.Ref); err != nil {
			err = fmt.Errorf("%w; check the name and the network, and use docker login if the image is private", err)
		}
	}
	if err != nil {
		return found, err
	}
	return Find(ctx, e, s)
}

func pull(ctx context.Context, e *docker.Engine, ref string) error {
	ui.Infof("pulling %s", ref)
	if err := e.Pull(ctx, ref, func(done string) { ui.Infof("pulled %s", done) }); err != nil {
		return fmt.Errorf("cannot pull %s: %w", ref, err)
	}
	return nil
}

func fetchBundled(ctx context.Context, e *docker.Engine, name string) error {
	buildErr := errNoNix
	if released(name) == "" {
		if buildErr = build(ctx, e, name); buildErr == nil || ctx.Err() != nil {
			return buildErr
		}
	}
	if !errors.Is(buildErr, errNoNix) {
		ui.Infof("Nix could not build the %s image, so it will be pulled", name)
	}
	err := pull(ctx, e, published(name))
	switch {
	case err == nil && released(name) != "":
		return nil
	case err == nil:
		if !errors.Is(buildErr, errNoNix) {
			ui.Warnf("using the published %s image, since its build failed:\n%v", name, buildErr)
		}
		return e.Tag(ctx, published(name), LocalName(name))
	case errors.Is(buildErr, errNoNix):
		return fmt.Errorf("%w; check the network and that this version is published, set MCP_BOX_REGISTRY to a mirror, or install Nix to build it", err)
	}
	return fmt.Errorf("the %s image could be neither built nor pulled; mend the build (MCP_BOX_FLAKE names the flake), or set MCP_BOX_REGISTRY\n%w\n%w", name, buildErr, err)
}

// Pin identifies exactly one image.
type Pin struct {
	// Ref is NAME@DIGEST, which any machine can pull, whatever its architecture.
	Ref string `json:"ref,omitempty"`
	// ID is for an image that came from no registry.
	ID string `json:"id,omitempty"`
}

func (p Pin) String() string { return p.Ref + p.ID }

// PinOf returns the pin for the image that s led to.
func PinOf(s Source, found docker.Image) Pin {
	if s = s.Image(); s.Kind == Bundled {
		s = Source{Registry, repository(s.Ref)}
	}
	if _, digest, given := strings.Cut(s.Ref, "@"); given && s.Kind == Registry {
		return Pin{Ref: s.Name() + "@" + digest}
	}
	for _, ref := range found.Digests {
		// Podman files what it loads under localhost, which is no registry.
		if named, err := reference.ParseNormalizedNamed(ref); err == nil && named.Name() == s.Name() && reference.Domain(named) != "localhost" {
			return Pin{Ref: named.String()}
		}
	}
	return Pin{ID: found.ID}
}

// IsBundled reports whether pin is the bundled image of s: this launcher's, or a published one.
func IsBundled(ctx context.Context, e *docker.Engine, s Source, pin Pin) bool {
	if pin.Ref != "" {
		return Source{Registry, pin.Ref}.Name() == Source{Registry, repository(s.Image().Ref)}.Name()
	}
	own, err := Find(ctx, e, s)
	return err == nil && own.ID == pin.ID
}

// EnsurePinned returns the pinned image, or fails: it never stands another in for it.
func EnsurePinned(ctx context.Context, e *docker.Engine, s Source, pin Pin) (docker.Image, error) {
	if pin.Ref != "" {
		return Ensure(ctx, e, Source{Registry, pin.Ref})
	}
	found, err := e.Image(ctx, pin.ID)
	if errors.Is(err, docker.ErrNoImage) {
		found, err = Ensure(ctx, e, s)
	}
	if err == nil && found.ID != pin.ID {
		return docker.Image{}, fmt.Errorf("the lock pins %s to the image %.19s, which this engine lacks, and it is now %.19s; review the change with mcp-box lock", s, pin.ID, found.ID)
	}
	return found, err
}
