package admit

import (
	"crypto/rand"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// Unshared returns the mounts where a guest on another kernel has something else than was admitted.
// look asks it for the Digest of each path.
//
// An engine in a virtual machine, or on another host, looks a path up among its own files. Even a copy of the folder
// would be wrong, so each folder gets a file with a new name for a moment, which only the very same folder can
// show. A single file, or a folder that is not to be written, is known by its contents.
func (h *Hold) Unshared(look func(paths []string) ([]string, error)) (unshared []policy.Mount, err error) {
	var mounts []policy.Mount
	var paths []string
	var accepted [][]string
	for _, m := range h.policy.Mounts {
		if m.Hides != "" && !m.Emptied {
			continue // it is unreadable, and comes from the state folder
		}
		held := h.files[m.Source]
		name, digests := "", []string(nil)
		if m.Role != policy.RolePackage { // whose files are counted
			name, digests = held.mark(m.Source)
		}
		if name == "" {
			digests = held.digests(m.Source)
		} else {
			defer held.remove(name)
		}
		if m.Role.IsCover() && !m.Writable {
			digests = append(digests, wire.Unreachable)
		}
		mounts, paths, accepted = append(mounts, m), append(paths, path.Join(m.Target, name)), append(accepted, digests)
	}
	if len(paths) == 0 {
		return nil, nil
	}
	got, err := look(paths)
	for i, m := range mounts {
		if i >= len(got) || got[i] == "" || !slices.Contains(accepted[i], got[i]) {
			unshared = append(unshared, m)
		}
	}
	return unshared, err
}

const markPrefix = ".mcp-box-check-"

// mark puts an empty file in the held folder. name is empty if it cannot.
func (f heldFile) mark(source string) (name string, digests []string) {
	name = markPrefix + rand.Text()
	fd, err := unix.Openat(int(f.Fd()), name, unix.O_RDONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o444)
	if err != nil {
		return "", nil
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	_ = file.Chmod(0o444) // whatever the umask, since the sandbox may be another user

	entries, _ := readFolder(source, 1000)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), markPrefix) {
			continue
		} else if info, err := entry.Info(); err == nil && info.Size() == 0 && time.Since(info.ModTime()) > time.Hour {
			f.remove(entry.Name()) // a killed launcher left it
		}
	}
	return name, []string{wire.Digest(file)}
}

func (f heldFile) remove(name string) { _ = unix.Unlinkat(int(f.Fd()), name, 0) }

// digests are what a guest may say of the held file. That is open only to refer to, so it is read by its path.
func (f heldFile) digests(source string) (digests []string) {
	if info, err := f.Stat(); err == nil {
		digests = append(digests, wire.Outline(info))
	}
	file, err := openExactly(source, os.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return digests
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && identity(info) == f.id {
		digests = append(digests, wire.Digest(file))
	}
	return digests
}
