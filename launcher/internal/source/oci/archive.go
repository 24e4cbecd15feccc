package oci

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Archive is the source archive:FILE.
type Archive struct{ Path string }

// ParseArchive reads what follows archive:.
func ParseArchive(path string) (source.Source, error) {
	if path == "" {
		return nil, errors.New("the archive's path is missing; write archive:FILE")
	}
	return Archive{path}, nil
}

func (s Archive) String() string { return "archive:" + s.Path }

// Describe implements source.Source.
func (s Archive) Describe() source.Description {
	short := path.Base(s.Path)
	for _, ending := range []string{".gz", ".tar", ".tgz"} {
		short = strings.TrimSuffix(short, ending)
	}
	return source.Description{Kind: "archive", Name: s.Path, ShortName: short, Inputs: []admit.Input{s.input()}}
}

func (s Archive) input() admit.Input { return admit.Input{Kind: admit.Archive, Path: s.Path} }

// MapPaths implements source.Source.
func (s Archive) MapPaths(change func(string) string) source.Source { return Archive{change(s.Path)} }

// Find implements source.Source.
func (s Archive) Find(ctx context.Context, env source.Env, r source.Request) (source.Found, error) {
	return Find(ctx, env, s, r)
}

// Resolve implements source.Source.
func (s Archive) Resolve(ctx context.Context, env source.Env, r source.Request) (*source.Resolved, error) {
	return Resolve(ctx, env, s, r)
}

// PinOf implements Origin.
func (Archive) PinOf(found admit.Image) lock.Image { return lock.Image{ID: found.ID} }

// record is the file that says which image an archive, as it is now, was loaded
// as. With it a start need not read the archive.
func record(e source.Engine, file string) (string, error) {
	var stat unix.Stat_t
	if err := unix.Stat(file, &stat); err != nil {
		return "", fmt.Errorf("cannot read the archive %s: %w; check the path", file, err)
	}
	version := fmt.Sprint(stat.Ino, stat.Size, stat.Mtim, stat.Ctim)
	return state.Path(state.Archives, state.Hash(e.Address(), file, version)), nil
}

// Local implements Origin.
func (s Archive) Local(ctx context.Context, env source.Env) (admit.Image, error) {
	e, file := env.Engine, s.Path
	name, err := record(e, file)
	if err != nil {
		return admit.Image{}, err
	}
	id, err := os.ReadFile(name)
	if err != nil {
		return admit.Image{}, source.ErrNoImage
	}
	return e.Image(ctx, string(id))
}

// LoadedArchives returns the IDs of the images that came from archives.
func LoadedArchives() (ids []string) {
	for _, name := range state.List(state.Path(state.Archives)) {
		if id, err := os.ReadFile(state.Path(state.Archives, name)); err == nil {
			ids = append(ids, string(id))
		}
	}
	return ids
}

// Fetch implements Origin.
func (s Archive) Fetch(ctx context.Context, env source.Env) error {
	e, file := env.Engine, s.Path
	name, err := record(e, file)
	if err != nil {
		return err
	}
	opened, err := env.Host.Open(s.input())
	if err != nil {
		return fmt.Errorf("cannot read the archive: %w", err)
	}
	defer opened.Close()
	ui.Infof("loading %s", file)
	ref, err := LoadUntagged(ctx, e, opened)
	if err != nil {
		return fmt.Errorf("cannot load %s: %w; make it with docker save, of one image, plain or gzipped", file, err)
	}
	if err := opened.Recheck(); err != nil {
		return err
	}
	loaded, err := e.Image(ctx, ref)
	if err != nil {
		return err
	}
	return state.Write(name, loaded.ID)
}
