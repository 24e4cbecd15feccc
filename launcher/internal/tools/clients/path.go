package clients

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Path returns the client's file for scope "user" (also "") or "project", which
// is the working directory. Where a client reads several, it is one that exists.
func (c Client) Path(scope string) (string, error) {
	if len(c.user) == 0 {
		return "", fmt.Errorf("name a client with --client (%s) or a file with --path", strings.Join(Names(), ", "))
	}
	var files []string
	switch scope {
	case "user", "":
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("find the settings of %s: %w; name the file with --path", c.Title, err)
		}
		files = c.userFiles(runtime.GOOS, home, os.Getenv)
	case "project":
		if len(c.project) == 0 {
			return "", fmt.Errorf("%s has no project settings; use --scope user", c.Title)
		}
		for _, name := range c.project {
			file, err := filepath.Abs(name)
			if err != nil {
				return "", err
			}
			files = append(files, file)
		}
	default:
		return "", fmt.Errorf("unknown scope %q; choose user or project", scope)
	}
	for _, file := range files {
		if _, err := os.Lstat(file); err == nil {
			return file, nil
		}
	}
	for _, file := range files {
		if _, err := os.Stat(filepath.Dir(file)); err == nil {
			return file, nil
		}
	}
	return files[0], nil
}

// UserFiles lists the user-level files of every client, whether or not they
// exist: both where the environment puts them and where they are without it.
func UserFiles(home string) []string {
	var files []string
	for _, c := range table {
		files = append(files, c.userFiles(runtime.GOOS, home, os.Getenv)...)
		files = append(files, c.userFiles(runtime.GOOS, home, func(string) string { return "" })...)
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// userFiles lists the candidates. One that the client's own variable names is
// the only one.
func (c Client) userFiles(goos, home string, getenv func(string) string) []string {
	var files []string
	for _, pattern := range c.user {
		prefix, rest, _ := strings.Cut(pattern, "/")
		if name, ok := strings.CutPrefix(prefix, "$"); !ok {
			files = append(files, filepath.Join(locate(prefix, goos, home, getenv), rest))
		} else if dir := getenv(name); dir != "" {
			if below, ok := strings.CutPrefix(dir, "~/"); ok {
				dir = filepath.Join(home, below)
			}
			return []string{filepath.Join(dir, rest)}
		}
	}
	return files
}

// locate returns the folder that a prefix stands for: "~" is the home folder,
// "{app}" where the system's desktop programs keep settings, "{xdg}" the XDG
// configuration folder, and "{linux-xdg}" the same but fixed on macOS.
func locate(prefix, goos, home string, getenv func(string) string) string {
	mac, xdg := goos == "darwin", getenv("XDG_CONFIG_HOME")
	switch {
	case prefix == "~":
		return home
	case prefix == "{app}" && mac:
		return filepath.Join(home, "Library", "Application Support")
	case prefix == "{linux-xdg}" && mac, !filepath.IsAbs(xdg):
		return filepath.Join(home, ".config")
	}
	return xdg
}

// ProjectOf returns the project folder that the file at path belongs to, or ""
// if it is not a project's file. The path is absolute.
func (c Client) ProjectOf(path, home string) string {
	for _, name := range c.project {
		if dir, ok := strings.CutSuffix(path, "/"+name); ok && !slices.Contains(UserFiles(home), path) {
			return dir
		}
	}
	return ""
}

// CheckInProject refuses a project's file that is a link to somewhere else, such as the user's own.
func CheckInProject(path, project string) error {
	if project == "" || !policy.Within(path, project) || slices.Contains(UserFiles(state.Home()), path) {
		return nil
	}
	real, _ := admit.Resolve(path)
	if root, _ := admit.Resolve(project); !policy.Within(real, root) {
		return fmt.Errorf("%s leads out of its project, to %s; replace the link with a file", path, real)
	}
	return nil
}

// A File is one of a client's that exists.
type File struct {
	Client  Client
	Path    string
	Scope   string // "user", "project" or "local"
	Project string // empty for the user's
}

// Found lists the files that the clients on this machine have, for the user and for some projects.
func Found(projects ...string) (files []File) {
	add := func(f File) {
		seen := slices.ContainsFunc(files, func(old File) bool { return old.Path == f.Path })
		if _, err := os.Stat(f.Path); err == nil && !seen {
			files = append(files, f)
		}
	}
	for _, c := range table {
		for _, path := range c.userFiles(runtime.GOOS, state.Home(), os.Getenv) {
			add(File{c, path, "user", ""})
			locals, _ := c.LocalProjects(path) // whoever reads the file reports what is wrong with it
			for _, dir := range locals {
				if local, err := c.Local(dir); err == nil && slices.Contains(projects, dir) {
					files = append(files, File{local, path, "local", dir})
				}
			}
		}
	}
	for _, c := range table {
		for _, dir := range projects {
			for _, name := range c.project {
				add(File{c, filepath.Join(dir, name), "project", dir})
			}
		}
	}
	return files
}

// OfFile returns the client whose file has this name, or else the one that reads the usual shape.
func OfFile(path string) Client {
	for _, c := range table {
		for _, name := range slices.Concat(c.project, c.user) {
			if _, rest, _ := strings.Cut(name, "/"); strings.HasSuffix(path, "/"+name) || slices.Contains(c.user, name) && strings.HasSuffix(path, "/"+rest) {
				return c
			}
		}
	}
	c := Standard
	c.expands = []string{"${"}
	return c
}
