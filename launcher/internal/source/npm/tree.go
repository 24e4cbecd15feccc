package npm

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Dir is where a sandbox sees the installed tree.
const Dir = "/opt/npm"

// BinDir holds the programs of the package and of its dependencies.
const BinDir = Dir + "/node_modules/.bin"

const maxJSON = 32 << 20

// checkTree refuses a tree that does not pin the contents of each package.
func checkTree(t lock.Tree) error {
	for _, folder := range slices.Sorted(maps.Keys(t)) {
		p := t[folder]
		if integrity, _ := p["integrity"].(string); folder != "" && integrity == "" && p["inBundle"] != true {
			return fmt.Errorf("%s has no integrity hash, so it cannot be pinned; "+
				"use a package whose dependencies all come from a registry", folder)
		}
	}
	if t[""] == nil {
		return errors.New("the package tree is empty; run mcp-box lock")
	}
	return nil
}

// treeID names the folder that holds the tree. Scripts may compile for one Node, so variant tells those apart.
func treeID(t lock.Tree, variant string) string {
	data, _ := json.Marshal(t)
	return state.Hash(string(data), variant)
}

// readJSON reads a file that a sandbox wrote, and so follows no link out of dir and opens no pipe.
func readJSON(dir, name string, value any) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return json.NewDecoder(io.LimitReader(file, maxJSON)).Decode(value)
}

// installation is a tree on disk. It cannot be pruned until it is closed.
type installation struct {
	Path string
	lock *os.File
}

// Close lets go of the tree.
func (i *installation) Close() error { return i.lock.Close() }

// The copy of the tree that is made before any install script runs, and put back after.
const treeFile = "mcp-box-tree.json"

// Tree returns what was installed.
func (i *installation) Tree() (t lock.Tree, err error) {
	if err := readJSON(i.Path, treeFile, &t); err != nil {
		return nil, err
	}
	return t, checkTree(t)
}

// Program returns the path, inside the sandbox, of the program that npx would run.
func (i *installation) Program(name string) (string, error) {
	var manifest struct{ Bin any }
	if err := readJSON(i.Path, path.Join("node_modules", name, "package.json"), &manifest); err != nil {
		return "", fmt.Errorf("the installed package %s is damaged: %w; install it again with mcp-box build", name, err)
	}
	bins, _ := manifest.Bin.(map[string]any)
	if _, single := manifest.Bin.(string); single || bins[path.Base(name)] != nil {
		return path.Join(BinDir, path.Base(name)), nil
	}
	names := slices.Sorted(maps.Keys(bins))
	if len(names) == 0 {
		return "", fmt.Errorf("the package %s has no program; "+
			"run a file of it with --exec --mcp -- node %s/node_modules/%[1]s/FILE", name, Dir)
	}
	if slices.ContainsFunc(names, func(n string) bool { return fmt.Sprint(bins[n]) != fmt.Sprint(bins[names[0]]) }) {
		return "", fmt.Errorf("the package %s has several programs (%s); choose one with --exec --mcp -- NAME",
			name, strings.Join(names, ", "))
	}
	return path.Join(BinDir, path.Base(names[0])), nil
}
