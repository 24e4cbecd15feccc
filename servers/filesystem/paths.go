//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxLinks is how many symbolic links one path may pass through, as in Linux.
const maxLinks = 40

// A root is an allowed directory.
type root struct {
	*os.Root
	path     string // absolute, without links
	readOnly bool

	sweptOnce sync.Map // directories that are too large to sweep at every write
}

// A place is a path inside a root. It need not exist.
type place struct {
	root *root
	rel  string
}

func (p place) String() string { return filepath.Join(p.root.path, p.rel) }
func (p place) base() string   { return filepath.Base(p.rel) }
func (p place) parent() place  { return place{p.root, filepath.Dir(p.rel)} }

func (p place) join(rel string) place { return place{p.root, filepath.Join(p.rel, rel)} }

func (p place) openDir() (*os.File, error) {
	return p.root.OpenFile(p.rel, os.O_RDONLY|unix.O_DIRECTORY, 0)
}

// allowed turns the paths that clients send into places. It only interprets
// them: confinement rests on os.Root, through which every place is opened, so
// a link swapped in after resolve has looked still leads nowhere outside.
type allowed struct {
	roots     []*root
	spellings []string          // of the roots, as given and as resolved
	aliases   map[string]string // other names of directories, to their real paths
	hostHome  string            // what "~" means on the host, if that can be told
}

var homeOf = regexp.MustCompile(`^(/(?:home|Users)/[^/]+|/root)/`)

// add allows the directory dir.
func (a *allowed) add(dir string) error {
	given, err := filepath.Abs(expandHome(dir, os.Getenv("HOME")))
	if err != nil {
		return err
	}
	path, err := filepath.EvalSymlinks(given)
	if err != nil {
		return err
	}
	r, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	var mount unix.Statfs_t
	readOnly := unix.Statfs(path, &mount) == nil && mount.Flags&unix.ST_RDONLY != 0
	a.roots = append(a.roots, &root{Root: r, path: path, readOnly: readOnly})
	for _, s := range []string{given, path} {
		if !slices.Contains(a.spellings, s) {
			a.spellings = append(a.spellings, s)
		}
	}
	if given != path {
		a.aliases[given] = path
	}
	return nil
}

// addHostLocation makes host, where the workspace is on the host, a name for it.
func (a *allowed) addHostLocation(host, workspace string) {
	if host = filepath.Clean(host); !filepath.IsAbs(host) || host == workspace {
		return
	}
	a.aliases[host] = workspace
	if m := homeOf.FindStringSubmatch(host); m != nil && a.hostHome == "" {
		a.hostHome = m[1]
	}
}

// find returns the place of a clean absolute path, in the innermost root.
func (a *allowed) find(path string) (p place, ok bool) {
	for _, r := range a.roots {
		if rel, inside := within(r.path, path); inside && (!ok || len(r.path) > len(p.root.path)) {
			p, ok = place{r, rel}, true
		}
	}
	return p, ok
}

// within compares whole components, so /data-old is not within /data.
func within(dir, path string) (rel string, ok bool) {
	if path == dir {
		return ".", true
	}
	return strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// resolve returns the place that path leads to, following links.
func (a *allowed) resolve(path string) (place, error) { return a.lookup(path, true) }

// resolveEntry is like resolve, but a link in last position is itself the place.
func (a *allowed) resolveEntry(path string) (place, error) { return a.lookup(path, false) }

// lookup follows links itself, because os.Root refuses absolute ones even when
// they stay inside. It never looks at anything outside the roots.
func (a *allowed) lookup(path string, followLast bool) (place, error) {
	abs, err := a.absolute(path)
	if err != nil {
		return place{}, err
	}
	current, links := "/", 0
	for todo := strings.Split(abs, "/"); len(todo) > 0; {
		current, todo = filepath.Join(current, todo[0]), todo[1:]
		p, inside := a.find(current)
		var info fs.FileInfo
		if inside {
			if p, info, err = lstatEquivalent(p); err != nil {
				return place{}, explain(err, abs)
			}
			current = p.String()
		}
		if info == nil {
			// What exists in a root takes precedence over an alias of the same name.
			if target, ok := a.aliases[current]; ok {
				current = target
			}
			continue
		}
		if info.Mode()&fs.ModeSymlink == 0 || len(todo) == 0 && !followLast {
			continue
		}
		links++
		if links > maxLinks {
			return place{}, explain(syscall.ELOOP, abs)
		}
		target, err := p.root.Readlink(p.rel)
		if err != nil {
			return place{}, explain(err, abs)
		}
		current = filepath.Dir(current)
		if filepath.IsAbs(target) {
			current = "/"
		}
		todo = append(strings.Split(target, "/"), todo...)
	}
	if p, ok := a.find(current); ok {
		return p, nil
	}
	what := "path"
	if links > 0 {
		what = "symlink target"
	}
	return place{}, fmt.Errorf("access denied - %s outside allowed directories: %s not in %s",
		what, abs, strings.Join(a.spellings, ", "))
}

var windowsPath = regexp.MustCompile(`^[A-Za-z]:([\\/]|$)`)

// unwrap returns the absolute path in a file: URI, or within quotes or spaces. A relative one is left alone, since
// those could be part of a name.
func unwrap(path string) string {
	bare := strings.TrimSpace(path)
	if len(bare) > 1 && strings.ContainsAny(bare[:1], "\"'`") && bare[0] == bare[len(bare)-1] {
		bare = bare[1 : len(bare)-1]
	}
	for _, scheme := range []string{"file:///", "file://localhost/"} {
		if escaped, ok := strings.CutPrefix(bare, scheme); ok {
			if plain, err := url.PathUnescape(escaped); err == nil {
				return "/" + plain
			}
			return "/" + escaped
		}
	}
	if !filepath.IsAbs(path) && filepath.IsAbs(bare) {
		return bare
	}
	return path
}

func (a *allowed) absolute(path string) (string, error) {
	path = unwrap(path)
	switch {
	case strings.ContainsRune(path, 0):
		return "", errors.New("access denied - the path contains a NUL byte")
	case len(path) > unix.PathMax:
		return "", fmt.Errorf("the path is longer than %d bytes", unix.PathMax)
	case windowsPath.MatchString(path):
		return "", fmt.Errorf("access denied - %s is a Windows path; use one under %s", path, a.spellings[0])
	}
	home := a.hostHome
	if home == "" {
		home = os.Getenv("HOME")
	}
	path = expandHome(path, home)
	if filepath.IsAbs(path) {
		return filepath.Clean(path), nil
	}
	return filepath.Join(a.roots[0].path, path), nil
}

func expandHome(path, home string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return home + "/" + path[1:]
	}
	return path
}

// lstatEquivalent describes p or, failing that, the one entry beside it whose
// name reads the same. The FileInfo is nil if there is neither.
func lstatEquivalent(p place) (place, fs.FileInfo, error) {
	info, err := p.root.Lstat(p.rel)
	if !errors.Is(err, fs.ErrNotExist) {
		return p, info, err
	}
	mayDiffer := func(r rune) bool { return r == ' ' || r == '\\' || r > '~' }
	if !strings.ContainsFunc(p.base(), mayDiffer) {
		return p, nil, nil
	}
	names := lookalikes(p)
	switch len(names) {
	case 0:
		return p, nil, nil
	case 1:
		p.rel = filepath.Join(p.parent().rel, names[0])
		info, err = p.root.Lstat(p.rel)
		return p, info, err
	}
	return p, nil, fmt.Errorf("the name is ambiguous: it reads the same as each of %+q; "+
		"send one of them exactly", names)
}

// lookalikes returns the names in p's directory that read the same as p's, as far as it can be listed.
func lookalikes(p place) (found []string) {
	dir, err := p.parent().openDir()
	if err != nil {
		return nil
	}
	defer dir.Close()
	want := appearance(p.base())
	for err == nil {
		var names []string
		names, err = dir.Readdirnames(4096)
		found = append(found, slices.DeleteFunc(names, func(name string) bool { return appearance(name) != want })...)
	}
	return found
}

// appearance is the same for names that a reader of a listing cannot tell apart.
func appearance(name string) string {
	return folded(printable(name))
}
