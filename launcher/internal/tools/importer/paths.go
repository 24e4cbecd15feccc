package importer

import (
	"cmp"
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
	return first == "~" || first == "." || first == ".." || first == projectMark || first == "" && slash
}

func isWindowsPath(text string) bool {
	return len(text) > 2 && (text[1:3] == `:\` || text[1:3] == ":/")
}

// hostPath makes a path of the entry's absolute.
func (c *conversion) hostPath(text, what string) (string, error) {
	path := state.ExpandHome(c.expand(text))
	switch {
	case isWindowsPath(path):
		return "", fmt.Errorf("%s is a Windows path; write it as this system names it", path)
	case c.isFilledIn(path):
		return "", fmt.Errorf("%s fills in %s, which a spec cannot do; write the path out", c.Client.Title, what)
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	case c.dir == "" || strings.Contains(path, projectMark):
		return "", fmt.Errorf("%s, %s, depends on the folder that the client starts in; write the whole path", what, text)
	}
	return filepath.Join(c.dir, strings.ReplaceAll(path, `\`, "/")), nil
}

// neededPath is hostPath for what the server cannot start without.
func (c *conversion) neededPath(text, what string) (string, error) {
	path, err := c.hostPath(text, what)
	if err == nil && !exists(path) {
		c.Missing = true
		c.note("%s, %s, does not exist, so it cannot start yet", what, path)
	}
	return path, err
}

func (c *conversion) envFile(text string) error {
	if text == "" {
		return nil
	}
	file, err := c.neededPath(text, "its env file")
	if !slices.Contains(c.Grants.EnvFiles, file) {
		c.Grants.EnvFiles = append(c.Grants.EnvFiles, file)
	}
	return err
}

// needProject grants the client's project, at least in this mode.
func (c *conversion) needProject(mode string) {
	if c.Grants.Project != "rw" {
		c.Grants.Project = mode
	}
}

// bind mounts source, unless the launcher would refuse to.
func (c *conversion) bind(source, target string, writable bool) error {
	resolved, err := admit.Resolve(source)
	if err != nil || !exists(resolved) && !c.Missing {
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
	for _, separator := range []string{",", ":"} {
		parts := strings.Split(text, separator)
		if len(parts) == 1 || strings.Contains(text, projectMark) || exists(text) || slices.ContainsFunc(parts, func(part string) bool { return !isPath(part) }) {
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
	if !isPath(text) && !inProject && !isWindowsPath(text) && (!always || text == "" || text[0] == '-') {
		return text, false, nil
	}
	relative := c.dir == "" && !filepath.IsAbs(state.ExpandHome(text)) && !isWindowsPath(text)
	if below := filepath.Clean(strings.Replace(text, projectMark, ".", 1)); (relative || strings.HasPrefix(text, projectMark)) &&
		filepath.IsLocal(below) && c.Client.HasProject() {
		c.needProject(cmp.Or(c.known.Project, "rw"))
		return filepath.Join(projectMark, below), true, nil
	}
	if isWindowsPath(text) {
		c.Missing, c.namesFolder = true, true
		c.note("%s is a Windows path, so it is not mounted; write it as this system names it", text)
		return text, false, nil
	}
	path, err := c.hostPath(text, "its path")
	if err != nil {
		return "", false, err
	}
	if name := filepath.Base(path); (name == ".env" || strings.HasPrefix(name, ".env.")) && c.isInside(path) && exists(path) {
		return c.inside(path), true, c.envFile(path) // the file itself is hidden there
	}

	source, writable := path, true
	switch info, _ := os.Stat(path); {
	case path == c.Project && !c.scope.Machine.DecideProject(path).Refused():
		c.needProject(cmp.Or(c.known.Project, "rw"))
		return projectMark, true, nil
	case info != nil && info.IsDir():
	case isData(path) && exists(filepath.Dir(path)):
		// Its writer makes a journal, or a file to rename, beside it.
		source = filepath.Dir(path)
		c.note("%s is mounted whole, because writing %s takes other files beside it; move the file to a folder of its own to show less", source, filepath.Base(path))
	case info == nil:
		c.namesFolder = true
		c.note("%s does not exist, so it is not mounted", path)
		if c.isInside(path) {
			return c.inside(path), false, nil
		}
		return strings.Replace(text, c.hiddenHome(), "~", 1), false, nil
	default:
		writable = false
	}
	c.namesFolder = c.namesFolder || writable
	return c.inside(source) + strings.TrimPrefix(path, source), true, c.show(source, writable)
}

// hiddenHome is the home folder if the spec must not name it, and otherwise text that no path has.
func (c *conversion) hiddenHome() string {
	return map[bool]string{true: state.Home(), false: "\x00"}[c.shared()]
}

// isInside reports whether a path is in the client's project or the script's.
func (c *conversion) isInside(path string) bool {
	return c.Project != "" && policy.Within(path, c.Project) || c.code != "" && policy.Within(path, c.code)
}

// inside returns the text that names a host path in the sandbox.
func (c *conversion) inside(path string) string {
	if c.shared() && policy.Within(path, c.Project) {
		c.needProject("ro")
		return projectMark + path[len(c.Project):]
	}
	return c.target(path)
}

// show mounts a path, unless the server sees it anyway.
func (c *conversion) show(source string, writable bool) error {
	inProject := c.shared() && policy.Within(source, c.Project)
	switch {
	case writable && inProject && source == c.Project:
		c.needProject("rw")
		return nil
	case !writable && (inProject || c.code != "" && policy.Within(source, c.code) && c.target(source) == source):
		return nil
	}
	err := c.bind(source, c.target(source), writable)
	if err != nil && writable && c.bind(source, c.target(source), false) == nil {
		c.note("%s is read-only: it holds programs or settings that this machine obeys", source)
		return nil
	}
	return err
}

func isData(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return slices.Contains([]string{".db", ".sqlite", ".sqlite3", ".duckdb", ".jsonl"}, filepath.Ext(name)) ||
		strings.Contains(name, "memory") && filepath.Ext(name) == ".json"
}

// target returns where a host path goes inside: the same place, so that the
// paths that the client and its model use stay valid, unless that would cover
// the image's own files, or name this machine in a spec that others share.
func (c *conversion) target(source string) string {
	if c.shared() && policy.Within(source, c.Project) {
		return source // which the spec writes from its own folder
	} else if c.shared() && policy.Within(source, state.Home()) {
		source = "/mnt/home" + source[len(state.Home()):]
	}
	own := []string{"/bin", "/etc", "/lib", "/nix", "/usr", policy.WorkspaceDir, policy.HomeDir}
	if slices.ContainsFunc(own, func(dir string) bool { return policy.Within(source, dir) }) {
		source = "/mnt" + source
	}
	return strings.ReplaceAll(source, ":", "_")
}
