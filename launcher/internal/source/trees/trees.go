// Package trees keeps the folders that installs make. Each is filled once, under
// another name, and is then only ever mounted read-only.
package trees

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// stores are the parts of the state folder that hold trees.
var stores = []string{state.Packages, state.Python, state.Portable}

// In a store:
//
//	tree-ID         an installed tree, named after its contents, never changed
//	name-KEY        the ID that a request was last installed as
//	partial-KEY-*   an install under way; renaming it is what completes it
const (
	treePrefix    = "tree-"
	namePrefix    = "name-"
	partialPrefix = "partial-"
)

// An Install is the way to one tree.
type Install struct {
	Store string
	Title string // for the user
	// Key stands for the request. If Exact is set, it is also the tree's ID.
	Key   string
	Exact bool
	// Fill makes the folder dir, and returns its ID. It may use dir.ANY for scratch.
	Fill func(ctx context.Context, dir string) (id string, err error)
}

// A Tree is an installed folder. It cannot be pruned until it is released.
type Tree struct {
	Path string
	lock *os.File
}

// Release lets go of the tree.
func (t *Tree) Release() { _ = t.lock.Close() }

// At returns the mount that shows the tree to a server.
func (t *Tree) At(target string) []policy.Mount {
	return []policy.Mount{{Role: policy.RolePackage, Source: t.Path, Target: target, From: policy.Default}}
}

// Path is where the tree is that Ensure would return. It may not exist.
func (i Install) Path() string {
	if i.Exact {
		return state.Path(i.Store, treePrefix+i.Key)
	}
	id, _ := os.ReadFile(state.Path(i.Store, namePrefix+i.Key))
	return state.Path(i.Store, treePrefix+state.Slug(string(id)))
}

func hold(ctx context.Context, path string) (*Tree, error) {
	lock, err := state.Lock(ctx, filepath.Base(path), true)
	if err != nil {
		return nil, err
	}
	return &Tree{path, lock}, nil
}

// open returns nil if the tree is not there.
func (i Install) open(ctx context.Context) (*Tree, error) {
	tree, err := hold(ctx, i.Path())
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(tree.Path); err != nil {
		return nil, tree.lock.Close()
	}
	return tree, nil
}

// Ensure returns the tree. It installs it if it is missing, or if afresh is set
// and it could be another; launchers that start together share one install.
func (i Install) Ensure(ctx context.Context, afresh bool) (*Tree, error) {
	afresh = afresh && !i.Exact
	if !afresh {
		if tree, err := i.open(ctx); tree != nil || err != nil {
			return tree, err
		}
	}
	defer ui.Progress("installing "+i.Title, i.sizeSoFar)()
	turn, err := state.Lock(ctx, partialPrefix+i.Key, false)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	if !afresh {
		if tree, err := i.open(ctx); tree != nil || err != nil {
			return tree, err
		}
	}
	i.removePartials() // what a killed launcher left
	defer i.removePartials()
	partial := state.Path(i.Store, partialPrefix+i.Key+"-"+state.NewID())
	id, err := i.Fill(ctx, partial)
	if err != nil {
		return nil, err
	}
	tree, err := hold(ctx, state.Path(i.Store, treePrefix+id))
	if err != nil {
		return nil, err
	}
	if err = os.Rename(partial, tree.Path); errors.Is(err, os.ErrExist) {
		err = nil // the same tree is there already
	}
	if err == nil && !i.Exact {
		err = state.Write(state.Path(i.Store, namePrefix+i.Key), id)
	}
	if err != nil {
		tree.Release()
		return nil, err
	}
	return tree, nil
}

func (i Install) partials() (paths []string) {
	for _, name := range state.List(state.Path(i.Store)) {
		if strings.HasPrefix(name, partialPrefix+i.Key) {
			paths = append(paths, state.Path(i.Store, name))
		}
	}
	return paths
}

func (i Install) removePartials() {
	for _, path := range i.partials() {
		_ = state.RemoveAll(path)
	}
}

func (i Install) sizeSoFar() string {
	var size int64
	for _, path := range i.partials() {
		_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, _ error) error {
			if entry == nil {
				return nil
			}
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
			return nil
		})
	}
	return fmt.Sprintf("%d MiB on disk", size>>20)
}

// Prune calls remove for each tree and broken-off install that no launcher is
// using and whose path keep lacks, while no launcher can take it up.
func Prune(keep map[string]bool, remove func(path string)) {
	for _, store := range stores {
		for _, name := range state.List(state.Path(store)) {
			if strings.HasPrefix(name, namePrefix) || keep[state.Path(store, name)] {
				continue
			}
			lockName := name
			if strings.HasPrefix(name, partialPrefix) {
				lockName = name[:strings.LastIndex(name, "-")]
			}
			if lock, err := state.TryLock(lockName, false); err == nil {
				remove(state.Path(store, name))
				_ = lock.Close()
			}
		}
	}
}

// Remove deletes a folder that Prune offered. It is renamed first, so that a
// removal that is cut short leaves nothing that looks like a tree.
func Remove(path string) error {
	doomed := filepath.Join(filepath.Dir(path), partialPrefix+"removed-"+state.NewID())
	if err := os.Rename(path, doomed); err != nil {
		return err
	}
	return state.RemoveAll(doomed)
}
