package npm

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// In the packages folder:
//
//	tree-ID         an installed tree, named after its contents, never changed
//	name-KEY        the ID that PACKAGE[@VERSION] was last installed as
//	partial-KEY-*   an install under way; renaming it is what completes it
const (
	treePrefix    = "tree-"
	namePrefix    = "name-"
	partialPrefix = "partial-"
)

func (r request) variant() string {
	if r.Policy.InstallScripts.Value {
		return "scripts " + r.Node.ID
	}
	return ""
}

func (r request) key() string {
	if r.Pinned != nil {
		return treeID(r.Pinned, r.variant())
	}
	return state.Hash(r.Package, r.variant())
}

// cached returns the folder name of the tree that r would use. It may not exist.
func (r request) cached() string {
	if r.Pinned != nil {
		return treePrefix + r.key()
	}
	id, _ := os.ReadFile(state.Path(state.Packages, namePrefix+r.key()))
	return treePrefix + state.Slug(string(id))
}

// open returns nil if the tree is not there.
func open(ctx context.Context, folder string) (*installation, error) {
	lock, err := state.Lock(ctx, folder, true)
	if err != nil {
		return nil, err
	}
	installed := &installation{state.Path(state.Packages, folder), lock}
	if _, err := os.Stat(installed.Path); err != nil {
		return nil, installed.Close()
	}
	return installed, nil
}

// ensure returns the installed tree. It installs it if it is missing, or if
// afresh is set; launchers that start together share one install.
func ensure(ctx context.Context, r request, afresh bool) (*installation, error) {
	if !afresh {
		if installed, err := open(ctx, r.cached()); installed != nil || err != nil {
			return installed, err
		}
	}
	lock, err := state.Lock(ctx, partialPrefix+r.key(), false)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if installed, err := open(ctx, r.cached()); err != nil || installed != nil && (!afresh || r.Pinned != nil) {
		return installed, err
	} else if installed != nil {
		_ = installed.Close()
	}

	for _, name := range state.List(state.Path(state.Packages)) { // what a killed launcher left
		if strings.HasPrefix(name, partialPrefix+r.key()) {
			_ = state.RemoveAll(state.Path(state.Packages, name))
		}
	}
	partial := state.Path(state.Packages, partialPrefix+r.key()+"-"+state.NewID())
	defer func() { _ = state.RemoveAll(partial) }()
	tree, err := r.install(ctx, partial)
	if err != nil {
		return nil, err
	}
	id := treeID(tree, r.variant())
	held, err := state.Lock(ctx, treePrefix+id, true)
	if err != nil {
		return nil, err
	}
	installed := &installation{state.Path(state.Packages, treePrefix+id), held}
	if err = os.Rename(partial, installed.Path); errors.Is(err, os.ErrExist) {
		err = nil // the same tree is there already
	}
	if err == nil && r.Pinned == nil {
		err = state.Write(state.Path(state.Packages, namePrefix+r.key()), id)
	}
	if err != nil {
		return nil, errors.Join(err, installed.Close())
	}
	return installed, nil
}

// Prune calls remove for each tree and broken-off install that no launcher is
// using and that keep does not name, while no launcher can take it up.
func Prune(keep map[string]bool, remove func(path string)) {
	for _, name := range state.List(state.Path(state.Packages)) {
		if strings.HasPrefix(name, namePrefix) || keep[name] {
			continue
		}
		lockName := name
		if strings.HasPrefix(name, partialPrefix) {
			lockName = name[:strings.LastIndex(name, "-")]
		}
		if lock, err := state.TryLock(lockName, false); err == nil {
			remove(state.Path(state.Packages, name))
			_ = lock.Close()
		}
	}
}

// Remove deletes a folder that Prune offered. It is renamed first, so that a
// removal that is cut short leaves nothing that looks like a tree.
func Remove(path string) error {
	doomed := state.Path(state.Packages, partialPrefix+"removed-"+state.NewID())
	if err := os.Rename(path, doomed); err != nil {
		return err
	}
	return state.RemoveAll(doomed)
}
