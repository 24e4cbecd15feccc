//go:build unix

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// copyOwner gives f the owner and group of old, or as much of that as the
// caller is allowed to.
func copyOwner(f *os.File, old fs.FileInfo) {
	if st, ok := old.Sys().(*syscall.Stat_t); ok && f.Chown(int(st.Uid), int(st.Gid)) != nil {
		_ = f.Chown(-1, int(st.Gid))
	}
}

// Lock waits until no other caller holds the folder of path, so that a read,
// change and Write loses nobody's change. It leaves no file behind, and where
// the folder is missing or cannot be locked it does nothing. Do not nest calls.
func Lock(path string) (unlock func()) {
	target, err := Target(path)
	if err != nil {
		return func() {}
	}
	dir, err := os.Open(filepath.Dir(target))
	if err != nil {
		return func() {}
	}
	for errors.Is(syscall.Flock(int(dir.Fd()), syscall.LOCK_EX), syscall.EINTR) {
	}
	return func() { dir.Close() }
}
