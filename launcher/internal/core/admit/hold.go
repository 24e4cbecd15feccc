package admit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// A Hold ties a plan to the files as they are when its sandbox starts. With it a
// box checks that the engine mounted those files, and notices when they change.
type Hold struct {
	mounts     []policy.Mount
	identities map[string]Identity // by a mount's target
	watched    map[string]string   // a protected name's path, and its fingerprint
}

// Identity tells one file from another on this kernel.
type Identity struct{ Device, Inode uint64 }

func identity(info fs.FileInfo) Identity {
	stat := info.Sys().(*syscall.Stat_t)
	return Identity{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is narrower on macOS
}

// Hold creates the plan's missing folders, and notes which files it mounts.
func (p *Plan) Hold() (*Hold, error) {
	if err := p.createFolders(); err != nil {
		return nil, err
	}
	h := &Hold{mounts: p.policy.Mounts, identities: map[string]Identity{}, watched: map[string]string{}}
	for _, m := range h.mounts {
		id, err := Identify(m.Source)
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return nil, fmt.Errorf("cannot mount %s: %w; try again", m.Source, err)
		}
		h.identities[m.Target] = id
		for _, name := range protectedIn(p.policy, m) {
			path := filepath.Join(m.Source, name)
			h.watched[path] = fingerprint(path)
		}
	}
	return h, nil
}

// Release lets go of the files.
func (h *Hold) Release() {}

// Confirm checks the guest's mount table. The engine looks each path up again
// after us, and another sandbox may have swapped a link in by then.
func (h *Hold) Confirm(hello wire.Hello) error {
	if hello.BootID == "" || hello.BootID != BootID() {
		return nil // files have other identities there
	}
	// Targets are not compared: the image's links move them.
	for _, m := range h.mounts {
		want := h.identities[m.Target]
		if !slices.ContainsFunc(hello.Mounts, func(got wire.Mount) bool { return want == Identity{got.Device, got.Inode} }) {
			return fmt.Errorf("the sandbox does not have %s at %s, but another file or none that its user can reach; "+
				"check the permissions, and that the engine sees the same files as mcp-box", m.Source, m.Target)
		}
	}
	return nil
}

// Watching reports whether Changes can have anything to say.
func (h *Hold) Watching() bool { return len(h.watched) > 0 }

// Changes names the protected paths that have appeared or changed, each only once.
func (h *Hold) Changes() (changes []string) {
	for path, before := range h.watched {
		switch now := fingerprint(path); {
		case now == before:
			continue
		case before == "":
			changes = append(changes, path+" appeared")
		default:
			changes = append(changes, path+" changed")
		}
		delete(h.watched, path)
	}
	return changes
}

// fingerprint leaves out a folder's times: git on the host changes them all day.
func fingerprint(path string) (print string) {
	for _, stat := range []func(string) (fs.FileInfo, error){os.Lstat, os.Stat} {
		if info, err := stat(path); err == nil && info.IsDir() {
			print += fmt.Sprint(identity(info))
		} else if err == nil {
			print += fmt.Sprint(identity(info), info.Size(), info.ModTime().UnixNano())
		}
	}
	return print
}
