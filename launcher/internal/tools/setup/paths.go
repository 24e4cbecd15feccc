package setup

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/atomicfile"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/config/specedit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Portable writes an entry's absolute paths as a spec that others share should have them: from its own
// folder, or from the home folder. The default spec is no one else's, and keeps them as they are.
func Portable(e specedit.Entry, specPath string) specedit.Entry {
	if specPath == spec.DefaultPath() {
		return e
	}
	dir := filepath.Dir(specPath)
	shorten := func(path string) string {
		if policy.Within(path, dir) && dir != "/" && dir != state.Home() {
			return "." + path[len(dir):]
		} else if policy.Within(path, state.Home()) && state.Home() != "/" {
			return "~" + path[len(state.Home()):]
		}
		return path
	}
	e.Grants.Mounts = slices.Clone(e.Grants.Mounts)
	for i, text := range e.Grants.Mounts {
		if m, err := policy.ParseMount(text); err == nil && m.Source == m.Target && shorten(m.Source) != m.Source {
			e.Grants.Mounts[i] = strings.TrimSuffix(m.Source+":"+m.Mode(), ":ro")
		}
	}
	e.Grants = e.Grants.MapPaths(func(_, path string) string { return shorten(path) })
	e.Grants.Base = kinds.MapBase(e.Grants.Base, shorten)
	if s, err := kinds.Parse(e.Server); err == nil {
		e.Server = s.MapPaths(shorten).String()
	}
	return e
}

// Secrets are values that belong in files, by their variables' names.
type Secrets map[string]string

// SecretFile is where the secret of a spec's server is kept.
func SecretFile(server, key string) string {
	return filepath.Join(state.ConfigDir(), "secrets", server, key)
}

// Grants returns the grants that read the secrets from their files.
func (s Secrets) Grants(server string) (grants []string) {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		grants = append(grants, key+"=file:"+SecretFile(server, key))
	}
	return grants
}

// Clash reports whether writing the secrets would replace different ones.
func (s Secrets) Clash(server string) bool {
	for key, value := range s {
		old, err := os.ReadFile(SecretFile(server, key))
		if err == nil && strings.TrimRight(string(old), "\r\n") != strings.TrimRight(value, "\n") {
			return true
		}
	}
	return false
}

// Write stores the secrets, and returns what removes those that were not there before.
func (s Secrets) Write(server string) (undo func(), err error) {
	var made []string
	undo = func() {
		for _, file := range made {
			_, _ = os.Remove(file), os.Remove(filepath.Dir(file))
		}
	}
	if s.Clash(server) {
		return undo, fmt.Errorf("%s has other secrets; remove them, or choose another name", SecretFile(server, ""))
	}
	for key, value := range s {
		file := SecretFile(server, key)
		if err = os.Chmod(file, 0o600); os.IsNotExist(err) {
			made, err = append(made, file), atomicfile.Write(file, []byte(value), 0o600)
		}
		if err != nil {
			return undo, err
		}
	}
	return undo, nil
}
