// Package oci runs servers that are images, from a registry or an archive. Other
// sources use it for the image that they run on.
package oci

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// An Origin is a way to get one image into the engine.
type Origin interface {
	String() string
	// Local returns the image if the engine has it, and source.ErrNoImage if not.
	Local(ctx context.Context, env source.Env) (admit.Image, error)
	// Fetch builds, pulls or loads the image afresh.
	Fetch(ctx context.Context, env source.Env) error
	// PinOf returns the pin for an image that came from here.
	PinOf(found admit.Image) lock.Image
}

// Find returns the image that Resolve would, if the engine has it.
func Find(ctx context.Context, env source.Env, from Origin, r source.Request) (found source.Found, err error) {
	switch pin := r.Pin.Image; {
	case pin.ByVersion():
		err = misfit(from, pin)
	case pin != lock.Image{}:
		found.Image, err = env.Engine.Image(ctx, pin.String())
	default:
		found.Image, err = from.Local(ctx, env)
	}
	found.Version = found.Image.Labels[VersionLabel]
	return found, err
}

// VersionLabel holds the version of what is in an image: for a bundled one, of mcp-box.
const VersionLabel = "org.opencontainers.image.version"

// Resolve returns the server that an image is by itself.
func Resolve(ctx context.Context, env source.Env, from Origin, r source.Request) (*source.Resolved, error) {
	image, err := obtain(ctx, env, from, r)
	if err != nil {
		return nil, err
	}
	resolved := &source.Resolved{
		Program: admit.Program{Image: image}, Version: image.Labels[VersionLabel],
		Pin:     func() (lock.Pin, error) { return lock.Pin{Image: from.PinOf(image)}, nil },
		Release: func() {},
	}
	resolved.Command, resolved.NoCommand = command(image, r.Args)
	return resolved, nil
}

func command(image admit.Image, args []string) ([]string, error) {
	switch {
	case len(image.Entrypoint) == 0 && len(image.Cmd) == 0:
		return nil, errors.New("the image has no entrypoint and no command; give one with --exec --mcp -- COMMAND")
	case len(args) == 0:
		return slices.Concat(image.Entrypoint, image.Cmd), nil
	case len(image.Entrypoint) == 0: // docker run would drop the command, but these are the server's arguments
		return slices.Concat(image.Cmd, args), nil
	}
	return slices.Concat(image.Entrypoint, args), nil
}

// misfit is the error for a pin by version that reaches this package: the source that it fits meets it itself.
func misfit(from Origin, pin lock.Image) error {
	return fmt.Errorf("the lock pins %s, which is no image of %s; review the change with mcp-box lock", pin, from)
}

// obtain never stands another image in for a pinned one. An earlier lock's pin binds nothing here.
func obtain(ctx context.Context, env source.Env, from Origin, r source.Request) (admit.Image, error) {
	pin := r.Pin.Image
	if r.Relocking {
		pin = lock.Image{}
	}
	switch {
	case pin.ByVersion():
		return admit.Image{}, misfit(from, pin)
	case pin.Ref != "":
		return Ensure(ctx, env, Registry{pin.Ref})
	case pin.ID == "" && r.Afresh:
		return refetch(ctx, env, from)
	case pin.ID == "":
		return Ensure(ctx, env, from)
	}
	found, err := env.Engine.Image(ctx, pin.ID)
	if errors.Is(err, source.ErrNoImage) {
		found, err = Ensure(ctx, env, from)
	}
	if err == nil && found.ID != pin.ID {
		return admit.Image{}, fmt.Errorf("the lock pins %s to the image %.19s, which this engine lacks, "+
			"and it is now %.19s: an ID differs with each build and architecture; "+
			"review the change with mcp-box lock", from, pin.ID, found.ID)
	}
	return found, err
}

// Ensure returns an image, and fetches it if it is missing. Launchers that start together share one fetch.
func Ensure(ctx context.Context, env source.Env, from Origin) (admit.Image, error) {
	found, err := from.Local(ctx, env)
	if !errors.Is(err, source.ErrNoImage) {
		return found, err
	}
	turn, err := state.Lock(ctx, "image "+env.Engine.Address()+" "+from.String(), false)
	if err != nil {
		return found, err
	}
	defer turn.Close()
	if found, err = from.Local(ctx, env); !errors.Is(err, source.ErrNoImage) {
		return found, err
	}
	return refetch(ctx, env, from)
}

func refetch(ctx context.Context, env source.Env, from Origin) (admit.Image, error) {
	if err := from.Fetch(ctx, env); err != nil {
		return admit.Image{}, err
	}
	return from.Local(ctx, env)
}
