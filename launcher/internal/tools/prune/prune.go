// Package prune removes what mcp-box made and no longer needs.
package prune

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/backend"
	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/history"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/source/nix"
	"github.com/lowcache/mcp-box/launcher/internal/source/oci"
	"github.com/lowcache/mcp-box/launcher/internal/source/trees"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Options say what goes besides the unused.
type Options struct {
	All       bool            // also what this launcher and the spec would use, unless it is running
	LogsAge   time.Duration   // audit logs and snapshots older than this; none if zero
	Snapshots bool            // all of them, but for running sessions'
	States    []string        // the state of these servers
	Undo      snapshot.Limits // the store's
	DryRun    bool
}

// Item is one thing that was removed.
type Item struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

type pruner struct {
	Options
	engine  *docker.Engine
	removed []Item
	errs    []error
}

func (p *pruner) remove(kind, name string, do func() error) {
	if !p.DryRun {
		if err := do(); err != nil {
			p.errs = append(p.errs, fmt.Errorf("cannot remove the %s %s: %w", kind, name, err))
			return
		}
	}
	p.removed = append(p.removed, Item{kind, name})
}

// Run prunes, and goes on past what it cannot remove.
func Run(ctx context.Context, c launch.Scope, o Options) ([]Item, error) {
	if c.InCluster() {
		return inCluster(ctx, c, o)
	}
	e, running, err := docker.DialAndSweep(ctx, c.Host)
	if err != nil {
		return nil, err
	}
	p := &pruner{Options: o, engine: e, removed: []Item{}}
	states, err := p.stateFolders(ctx, c, running)
	if err != nil {
		return nil, err
	}
	keep, err := p.wanted(ctx, c)
	if err != nil {
		return nil, err
	}
	p.images(ctx, keep)
	volumes, err := p.engine.UnusedGuestVolumes(ctx)
	for _, name := range volumes {
		if !keep[name] {
			p.remove("volume", name, func() error { return p.engine.RemoveVolume(ctx, name) })
		}
	}
	trees.Prune(keep, func(dir string) { p.remove("package", dir, func() error { return trees.Remove(dir) }) })
	for _, dir := range states {
		p.remove("state", dir, func() error { return state.RemoveAll(dir) })
	}
	p.logs()
	p.snapshots(ctx)
	return p.removed, errors.Join(append(p.errs, err)...)
}

func (p *pruner) snapshots(ctx context.Context) {
	ids, err := snapshot.Collect(ctx, snapshot.Collection{OlderThan: p.LogsAge, All: p.Snapshots, DryRun: p.DryRun, Limits: p.Undo})
	for _, id := range ids {
		p.removed = append(p.removed, Item{"snapshots", id})
	}
	p.errs = append(p.errs, err)
}

// wanted returns the image IDs, volumes and package trees to keep.
func (p *pruner) wanted(ctx context.Context, c launch.Scope) (map[string]bool, error) {
	keep := map[string]bool{}
	used, err := p.engine.UsedImages(ctx)
	for _, id := range used {
		keep[id] = true
	}
	if p.All || err != nil {
		return keep, err
	}
	for _, name := range bundled.Names() {
		if found, err := (bundled.Image{Name: name}).Local(ctx, source.Env{Engine: p.engine}); err == nil {
			keep[found.ID], keep[docker.GuestVolume(found)] = true, true
		}
	}
	for _, name := range c.Spec.Names() {
		t, err := c.Lookup(launch.Request{Server: name})
		if err != nil {
			return nil, fmt.Errorf("cannot tell what %s needs, so nothing was removed: %w", name, err)
		}
		found, _ := t.Find(ctx, p.engine)
		keep[found.Image.ID], keep[found.ServerImage], keep[found.Tree] = true, true, true
	}
	return keep, nil
}

// images removes only mcp-box's own names: an image: server may be the user's for other things too.
func (p *pruner) images(ctx context.Context, keep map[string]bool) {
	all, err := p.engine.Images(ctx)
	p.errs = append(p.errs, err)
	archives := oci.LoadedArchives()
	for _, img := range all {
		names := slices.DeleteFunc(slices.Clone(img.Tags), isPlaceholder)
		if len(names) == 0 {
			names = slices.DeleteFunc(slices.Clone(img.Digests), isPlaceholder)
		}
		built := img.Labels["org.opencontainers.image.source"] == "https://github.com/lowcache/mcp-box"
		if len(names) == 0 && (built || slices.Contains(archives, img.ID)) {
			names = []string{img.ID}
		} else {
			names = slices.DeleteFunc(names, func(name string) bool { return !isBundled(name) })
		}
		for _, name := range names {
			if !keep[img.ID] {
				p.remove("image", name, func() error { return p.engine.RemoveImage(ctx, name) })
			}
		}
	}
}

func isPlaceholder(name string) bool { return strings.Contains(name, "<none>") }

func isBundled(ref string) bool {
	name, ours := strings.CutPrefix(path.Base(oci.Registry{Ref: ref}.Name()), "mcp-box-")
	return ours && slices.Contains(bundled.Names(), name) || "mcp-box-"+name == nix.Repository
}

// stateFolders finds each named state before anything is removed.
func (p *pruner) stateFolders(ctx context.Context, c launch.Scope, running []backend.Sandbox) (dirs []string, err error) {
	known := state.List(state.Path(state.Servers))
	for _, server := range p.States {
		name := server
		if t, err := c.Lookup(launch.Request{Server: server}); err == nil {
			name = t.StateName()
		}
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s has no state; name it as run does, or give one of [%s]", server,
				strings.Join(known, " "))
		}
		for _, sandbox := range running {
			applied, err := p.engine.Applied(ctx, sandbox.ID)
			if err == nil && slices.ContainsFunc(applied.Mounts, func(m backend.AppliedMount) bool {
				return strings.HasSuffix(m.Source, "/"+path.Join(state.Servers, name))
			}) {
				return nil, fmt.Errorf("the state of %s is in use; end its sandbox with mcp-box stop %s", server,
					sandbox.ID)
			}
		}
		dirs = append(dirs, state.Path(state.Servers, name))
	}
	return dirs, nil
}

func (p *pruner) logs() {
	if p.LogsAge == 0 {
		return
	}
	if err := history.AdoptOldLogs(); err != nil {
		p.errs = append(p.errs, err)
		return
	}
	for _, f := range logs.Files("") {
		if !f.WrittenAfter(time.Now().Add(-p.LogsAge)) && !state.Claimed(f.ID) {
			p.remove("log", f.Path, func() error { return os.Remove(f.Path) })
		}
	}
}
