package admit

import (
	"crypto/rand"
	"os"
	"path"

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
	var paths, want []string
	for _, m := range h.policy.Mounts {
		if m.Hides != "" && !m.Emptied {
			continue // it is unreadable, and comes from the state folder
		}
		name, digest := "", ""
		if m.Role != policy.RolePackage { // whose files are counted
			var remove func()
			name, digest, remove = h.files[m.Source].mark()
			defer remove()
		}
		if name == "" {
			digest = digestOf(m.Source)
		}
		mounts, paths, want = append(mounts, m), append(paths, path.Join(m.Target, name)), append(want, digest)
	}
	if len(paths) == 0 {
		return nil, nil
	}
	got, err := look(paths)
	for i, m := range mounts {
		if i >= len(got) || got[i] != want[i] {
			unshared = append(unshared, m)
		}
	}
	return unshared, err
}

// mark puts an empty file in the held folder. name is empty if it cannot.
func (f heldFile) mark() (name, digest string, remove func()) {
	name, dir := ".mcp-box-check-"+rand.Text(), int(f.Fd())
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o444)
	if err != nil {
		return "", "", func() {}
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	_ = file.Chmod(0o444) // whatever the umask, since the sandbox may be another user
	return name, wire.Digest(file), func() { _ = unix.Unlinkat(dir, name, 0) }
}

func digestOf(source string) string {
	file, err := openExactly(source, os.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return ""
	}
	defer file.Close()
	return wire.Digest(file)
}
