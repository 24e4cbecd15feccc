package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/atomicfile"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

const (
	fileName = "mcp-box.yaml"
	lockName = "mcp-box.lock"
	// MaxSize is the largest spec that is read.
	MaxSize = 1 << 20
	maxLock = 64 << 20
)

// File is a spec and its lock, each read once, so that what was approved is what runs.
type File struct {
	Path    string
	Servers []Server
	Lock    []byte // nil if there is none

	data   []byte
	stamp  string
	folder string // the real one that it was found in
}

// InProject is where a project keeps its spec.
func InProject(dir string) string { return filepath.Join(dir, fileName) }

// DefaultPath is the user's own spec, which may not exist.
func DefaultPath() string { return filepath.Join(state.ConfigDir(), fileName) }

func defaultPaths() []string {
	return []string{DefaultPath(), filepath.Join(state.SystemConfigDir, fileName)}
}

// Load reads the spec at path. If path is empty it reads the default spec, and
// returns nil if there is none. It never looks in the working directory.
func Load(h *admit.Host, path string) (*File, error) {
	if path != "" {
		return read(h, Nearest(path, state.Absolute(".")))
	}
	for _, path := range defaultPaths() {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return read(h, path)
		}
	}
	return nil, nil
}

// Nearest returns the spec that a path means in a folder. A client may start in any folder of a project, so a
// bare mcp-box.yaml is looked for above it too, as far as the top of its repository, in the user's own folders.
func Nearest(path, from string) string {
	for dir := from; path == fileName && dir != "/"; dir = filepath.Dir(dir) {
		var stat unix.Stat_t
		if unix.Stat(dir, &stat) != nil || int(stat.Uid) != os.Getuid() || stat.Mode&0o002 != 0 {
			break
		} else if _, err := os.Lstat(InProject(dir)); err == nil {
			return InProject(dir)
		} else if _, err := os.Lstat(dir + "/.git"); err == nil {
			break
		}
	}
	if path = state.ExpandHome(path); filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(from, path)
}

// ProjectHint is for an error about a name that f lacks, where the working directory has another spec.
func (f *File) ProjectHint() string {
	path := Nearest(fileName, state.Absolute("."))
	if _, err := os.Lstat(path); err != nil || f != nil && f.Path == path {
		return ""
	}
	return "; for this project's servers, add -f " + fileName
}

func read(h *admit.Host, path string) (*File, error) {
	f := &File{Path: path}
	f.stamp = f.Stamp()
	inputs := f.Inputs()
	opened, err := h.Open(inputs[0])
	if err == nil {
		f.folder = opened.Folder
		f.data, err = opened.ReadAll(MaxSize)
	}
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read the spec: %w; check the path", err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the spec: %w", err)
	}
	if f.Servers, err = Parse(path, f.data); err != nil {
		return nil, err
	}
	if _, err := os.Lstat(f.LockPath()); errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	if opened, err = h.Open(inputs[1]); err == nil {
		f.Lock, err = opened.ReadAll(maxLock)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the lock: %w; mend it, or remove it", err)
	}
	return f, nil
}

// Text is the spec as it was read.
func (f *File) Text() []byte { return f.data }

// Inputs names the spec and its lock. A nil File has none.
func (f *File) Inputs() []admit.Input {
	if f == nil {
		return nil
	}
	kind := admit.ProjectSpec
	if f.Trusted() {
		kind = admit.Settings
	}
	return []admit.Input{{Kind: kind, Path: f.Path}, {Kind: kind, Path: f.LockPath()}}
}

// LockPath is where the spec's lock is, or would be.
func (f *File) LockPath() string { return filepath.Join(filepath.Dir(f.Path), lockName) }

// Server returns the entry with this name. A nil File has none.
func (f *File) Server(name string) (Server, bool) {
	if f != nil {
		if i := slices.IndexFunc(f.Servers, func(s Server) bool { return s.Name == name }); i >= 0 {
			return f.Servers[i], true
		}
	}
	return Server{}, false
}

// Names lists the servers in the file's order.
func (f *File) Names() (names []string) {
	if f != nil {
		for _, s := range f.Servers {
			names = append(names, s.Name)
		}
	}
	return names
}

// Confinement returns the paths of s that must stay inside the spec's folder.
func (f *File) Confinement(s Server) admit.Confinement {
	if f == nil {
		return admit.Confinement{}
	}
	return admit.Confinement{Origin: fmt.Sprintf("%s:%d", f.Path, s.line), Folder: f.realFolder(), Paths: s.relative}
}

// WriteLock replaces the lock, and keeps the spec approved.
func (f *File) WriteLock(data []byte) error {
	if info, err := os.Lstat(f.LockPath()); err == nil && !info.Mode().IsRegular() && !f.Trusted() {
		return fmt.Errorf("%s is a link, which a sandbox may have planted; remove it", f.LockPath())
	}
	if err := atomicfile.Write(f.LockPath(), data, 0o644); err != nil {
		return fmt.Errorf("cannot write the lock: %w; lock a copy of the spec in a folder of your own", err)
	}
	f.Lock = data
	return f.Approve()
}

// Flag is what a command in a hint needs in order to mean this spec.
func (f *File) Flag() string {
	if slices.Contains(defaultPaths(), f.Path) {
		return ""
	}
	return " -f " + shellquote.Join(f.Path)
}
