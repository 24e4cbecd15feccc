package admit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// A fileID tells one file from another on this kernel.
type fileID struct{ Device, Inode uint64 }

func identity(info fs.FileInfo) fileID {
	stat := info.Sys().(*syscall.Stat_t)
	return fileID{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is narrower on macOS
}

// A Hold ties a plan to the files as they are when its sandbox starts. With it a
// box checks that the engine mounted those files, and notices when they change.
type Hold struct {
	policy    policy.Policy
	files     map[string]heldFile // by real path
	vital     []string            // paths whose covers must not drop
	protected []string            // and the others that have covers
	watched   map[string]string   // a path that the host executes, and its fingerprint
}

// A heldFile stays open, or a file that replaced it could get its number.
type heldFile struct {
	*os.File
	id fileID
}

// Hold creates what the plan's mounts lack, and notes which files they are. Release must be called.
func (p *Plan) Hold() (*Hold, error) {
	if err := p.createMissing(); err != nil {
		return nil, err
	}
	h := &Hold{policy: p.policy, files: map[string]heldFile{}, watched: map[string]string{}}
	var paths []string
	for _, m := range p.policy.Mounts {
		paths = append(paths, m.Source)
	}
	for _, c := range p.covering.covers {
		if c.vital {
			h.vital, paths = append(h.vital, c.path), append(paths, c.path)
		} else {
			h.watched[c.path], h.protected = fingerprint(c.path), append(h.protected, c.path)
		}
	}
	for _, path := range p.covering.watched {
		h.watched[path] = fingerprint(path)
	}
	for _, path := range paths {
		if err := h.hold(path); err != nil {
			h.Release()
			return nil, fmt.Errorf("cannot mount %s: %w; try again", path, err)
		}
	}
	return h, nil
}

func (h *Hold) hold(path string) error {
	if _, held := h.files[path]; held {
		return nil
	}
	file, err := openExactly(path, noAccess)
	if errors.Is(err, fs.ErrPermission) && bootID() == "" { // macOS cannot refer to a file without reading it
		info, err := os.Lstat(path)
		if err == nil {
			h.files[path] = heldFile{nil, identity(info)}
		}
		return err
	} else if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	h.files[path] = heldFile{file, identity(info)}
	return nil
}

// Release lets go of the files.
func (h *Hold) Release() {
	for _, file := range h.files {
		_ = file.Close()
	}
}

// Intact fails once the host has replaced a file that must stay covered. The
// kernel drops a mount from a file that is replaced, and editors save that way.
func (h *Hold) Intact() error {
	for _, path := range h.vital {
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("a folder above %s was locked, so its cover cannot be watched, "+
				"and the sandbox was ended; "+
				"mend the folder's permissions, and start the server again", path)
		} else if err != nil || identity(info) != h.files[path].id {
			return fmt.Errorf("%s was replaced or removed on the host, so it is no longer kept from the sandbox, "+
				"which was ended; start the server again", path)
		}
	}
	return nil
}

// Replaced returns a protected path whose cover has dropped, and that a new sandbox would have covered, or "".
func (h *Hold) Replaced() string {
	for _, path := range h.protected {
		held, mounted := h.files[path]
		if info, err := os.Lstat(path); mounted && err == nil && identity(info) != held.id {
			return path
		}
	}
	return ""
}

// Watching reports whether Changes can have anything to say, and whether Intact can.
func (h *Hold) Watching() (changes, covers bool) { return len(h.watched) > 0, len(h.vital) > 0 }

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
