package npm

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/source/trees"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Dir is where a sandbox sees the installed tree.
const Dir = "/opt/npm"

// BinDir holds the programs of the package and of its dependencies.
const BinDir = Dir + "/node_modules/.bin"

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

// The copy of the tree that is made before any install script runs, and put back after.
const treeFile = "mcp-box-tree.json"

// installedTree returns what was installed in dir.
func installedTree(dir string) (t lock.Tree, err error) {
	if err := trees.ReadJSON(dir, treeFile, &t); err != nil {
		return nil, err
	}
	return t, checkTree(t)
}

// A manifest is an installed package's package.json.
type manifest struct {
	Version string
	Bin     any
}

func readManifest(dir, name string) (m manifest, err error) {
	if err := trees.ReadJSON(dir, path.Join("node_modules", name, "package.json"), &m); err != nil {
		return m, fmt.Errorf("the installed package %s is damaged: %w; install it again with mcp-box build", name, err)
	}
	return m, nil
}

// program returns the name of the one that npx would run.
func (m manifest) program(name string) (string, error) {
	bins, _ := m.Bin.(map[string]any)
	if _, single := m.Bin.(string); single || bins[path.Base(name)] != nil {
		return path.Base(name), nil
	}
	names := slices.Sorted(maps.Keys(bins))
	if len(names) == 0 {
		return "", fmt.Errorf("the package %s has no program; "+
			"run a file of it with --exec --mcp -- node %s/node_modules/%[1]s/FILE", name, Dir)
	}
	if slices.ContainsFunc(names, func(n string) bool { return fmt.Sprint(bins[n]) != fmt.Sprint(bins[names[0]]) }) {
		return "", fmt.Errorf("the package %s has several programs (%s); choose one with --program NAME",
			name, strings.Join(names, ", "))
	}
	return path.Base(names[0]), nil
}
