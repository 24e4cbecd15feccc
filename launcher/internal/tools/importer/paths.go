package importer

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// isPath reports whether text is spelt as only a path is.
func isPath(text string) bool {
	first, _, slash := strings.Cut(text, "/")
	return first == "~" || first == "." || first == ".." || first == "" && slash
}

// hostPath makes a path of the entry's absolute.
func (c *conversion) hostPath(text, what string) (string, error) {
	path := state.ExpandHome(c.expand(text))
	switch {
	case c.Client.Expansion(path) != "":
		return "", fmt.Errorf("%s fills in %s, which a spec cannot do; write the path out", c.Client.Title, what)
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	case c.dir == "":
		return "", fmt.Errorf("%s, %s, depends on the folder that the client starts in; write the whole path", what, path)
	}
	return filepath.Join(c.dir, path), nil
}

func (c *conversion) existingPath(text, what string) (string, error) {
	path, err := c.hostPath(text, what)
	if err == nil && !exists(path) {
		err = fmt.Errorf("%s, %s, does not exist; create it, or mend the entry", what, path)
	}
	return path, err
}

func (c *conversion) envFile(text string) error {
	if text == "" {
		return nil
	}
	file, err := c.existingPath(text, "its env file")
	c.Grants.EnvFiles = append(c.Grants.EnvFiles, file)
	return err
}

// bind mounts source, unless the launcher would refuse to.
func (c *conversion) bind(source, target string, writable bool) error {
	resolved, err := admit.Resolve(source)
	if err != nil || !exists(resolved) {
		return fmt.Errorf("%s does not exist; create it, or mend the entry", source)
	}
	if decision := c.scope.Machine.DecideMount(resolved, writable); decision.Refused() {
		return fmt.Errorf("%s cannot be mounted: %s; name a narrower folder", source, decision.Reason)
	}
	i := slices.IndexFunc(c.mounts, func(m policy.Mount) bool { return m.Source == source && m.Target == target })
	if i < 0 {
		c.mounts = append(c.mounts, policy.Mount{Source: source, Target: target, Writable: writable})
	} else if writable {
		c.mounts[i].Writable = true
	}
	return nil
}

// share mounts the host paths that text names, if any, and returns the text
// that names them inside. With always, text is a path however it is spelt.
func (c *conversion) share(text string, always bool) (inside string, mounted bool, err error) {
	for _, scheme := range []string{"file://", "sqlite:///", "sqlite://", "file:", "sqlite:"} {
		if path, ok := strings.CutPrefix(text, scheme); ok && isPath(path) {
			inside, mounted, err = c.share(path, false)
			return scheme + inside, mounted, err
		}
	}
	if len(text) > 2 && (text[1:3] == `:\` || text[1:3] == ":/") {
		return "", false, fmt.Errorf("%s is a Windows path; write it as this system names it", text)
	}
	for _, separator := range []string{",", ":"} {
		parts := strings.Split(text, separator)
		if len(parts) == 1 || exists(text) || slices.ContainsFunc(parts, func(part string) bool { return !isPath(part) }) {
			continue
		}
		for i := range parts {
			var one bool
			if parts[i], one, err = c.share(parts[i], false); err != nil {
				return "", false, err
			}
			mounted = mounted || one
		}
		return strings.Join(parts, separator), mounted, nil
	}
	// A bare word is a path only if it could not be a subcommand.
	inProject := c.dir != "" && strings.ContainsAny(text, "/.") && exists(filepath.Join(c.dir, text))
	if !isPath(text) && !inProject && (!always || text == "" || text[0] == '-') {
		return text, false, nil
	}
	path, err := c.hostPath(text, "its path")
	if err != nil {
		return "", false, err
	}

	source, writable := path, true
	switch info, _ := os.Stat(path); {
	case info != nil && info.IsDir():
	case isData(path):
		// Its writer makes a journal, or a file to rename, beside it.
		source = filepath.Dir(path)
		c.note("%s is mounted whole, because writing %s takes other files beside it; move the file to a folder of its own to show less", source, filepath.Base(path))
	case info == nil:
		c.note("%s does not exist, so it is not mounted", path)
		return text, false, nil
	default:
		writable = false
	}
	if !writable || source != path {
		err = c.bind(source, target(source), writable)
	} else if err = c.bind(source, target(source), true); err != nil && c.bind(source, target(source), false) == nil {
		c.note("%s is read-only: it holds programs or settings that this machine obeys", source)
		err = nil
	}
	return target(source) + strings.TrimPrefix(path, source), true, err
}

func isData(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return slices.Contains([]string{".db", ".sqlite", ".sqlite3", ".duckdb", ".jsonl"}, filepath.Ext(name)) ||
		strings.Contains(name, "memory") && filepath.Ext(name) == ".json"
}

// target returns where a host path goes inside: the same place, so that the
// paths that the client and its model use stay valid, unless that would cover
// the image's own files.
func target(source string) string {
	own := []string{"/bin", "/etc", "/lib", "/nix", "/usr", policy.WorkspaceDir, policy.HomeDir}
	if slices.ContainsFunc(own, func(dir string) bool { return policy.Within(source, dir) }) {
		source = "/mnt" + source
	}
	return strings.ReplaceAll(source, ":", "_")
}
