package admit

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// maxLinks is the most that one path may lead through, as in Linux.
const maxLinks = 40

// A trail is the way from a path as it was given to the file that it names.
type trail struct {
	given  string
	real   string // has no link in it; its end may not exist
	parent string // the real folder that holds the given path's last name
	links  []link
}

// A link is a symbolic link on a trail. Both paths are real.
type link struct{ path, leadsTo string }

// follow resolves an absolute path, and notes each link on the way.
// After an error, the trail ends where it could go no further.
func follow(path string) (t trail, err error) {
	if !filepath.IsAbs(path) {
		return t, errors.New("the working directory is gone")
	}
	t.given = path
	folder, name := filepath.Split(path)
	t.parent, err = t.walk("/", folder, "")
	t.real = t.parent
	if err == nil {
		t.real, err = t.walk(t.parent, name, "")
	}
	return t, err
}

// walk goes from a real folder along path, which is the text of the link inLink if that is set.
func (t *trail) walk(from, path, inLink string) (string, error) {
	if filepath.IsAbs(path) {
		from = "/"
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" {
			continue
		}
		next := filepath.Join(from, name)
		text, err := os.Readlink(next)
		switch {
		case errors.Is(err, fs.ErrNotExist) && inLink != "":
			return next, fmt.Errorf("%s is a link to nothing", inLink)
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.EINVAL): // absent, or not a link
			from = next
			continue
		case err != nil:
			return next, fmt.Errorf("%s: %w", next, errors.Unwrap(err))
		case len(t.links) == maxLinks:
			return next, fmt.Errorf("%s leads through over %d links", t.given, maxLinks)
		}
		i := len(t.links)
		t.links = append(t.links, link{path: next})
		if from, err = t.walk(from, text, next); err != nil {
			return from, err
		}
		t.links[i].leadsTo = from
	}
	return from, nil
}

// stops returns the file, and each link on the way to it.
func (t trail) stops() []string {
	paths := []string{t.real}
	for _, l := range t.links {
		paths = append(paths, l.path)
	}
	return paths
}

// Resolve follows every link in an absolute path, of which the end may not exist yet.
func Resolve(path string) (string, error) {
	t, err := follow(path)
	if err != nil {
		return "", err
	}
	return t.real, nil
}

// comparable gives one spelling to the paths that macOS takes as the same.
func comparable(path string) string {
	if runtime.GOOS != "darwin" {
		return path
	}
	return filepath.Join("/", strings.TrimPrefix(strings.ToLower(path), "/system/volumes/data"))
}

// within reports whether the real path is dir or lies below it.
func within(path, dir string) bool { return policy.Within(comparable(path), comparable(dir)) }

// below is within, without dir itself.
func below(path, dir string) bool { return within(path, dir) && !within(dir, path) }

// upwards yields a clean, absolute path and then each folder that holds it, short of the root.
func upwards(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for p := path; len(p) > 1 && yield(p); {
			p = filepath.Dir(p)
		}
	}
}

// shows reports whether a mount of folder shows the real path: it is below
// that, and not on a file system that is mounted in between.
func (h *Host) shows(folder, path string) bool {
	if !below(path, folder) {
		return false
	}
	for dir := range upwards(filepath.Dir(path)) {
		if below(dir, folder) && h.isMountPoint(dir) {
			return false
		}
	}
	return true
}

func (h *Host) isMountPoint(path string) bool {
	h.mountPointsOnce.Do(func() { h.mountPoints = mountPoints() })
	return h.mountPoints[path]
}
