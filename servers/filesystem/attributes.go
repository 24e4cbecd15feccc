//go:build linux

package main

import (
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func copyAttributes(to, from *os.File) error {
	want, err := from.Stat()
	if err != nil {
		return err
	}
	have, err := to.Stat()
	if err != nil {
		return err
	}
	if w, h := want.Sys().(*syscall.Stat_t), have.Sys().(*syscall.Stat_t); w.Uid != h.Uid || w.Gid != h.Gid {
		if err := to.Chown(int(w.Uid), int(w.Gid)); err != nil {
			return err
		}
	}
	copyExtendedAttributes(to, from)
	return to.Chmod(want.Mode())
}

// copyExtendedAttributes includes access control lists. Some file systems have
// none, and some attributes are not ours to set.
func copyExtendedAttributes(to, from *os.File) {
	buf := make([]byte, 64<<10)
	if n, err := unix.Flistxattr(int(from.Fd()), buf); err == nil && n > 0 {
		for name := range strings.SplitSeq(string(buf[:n-1]), "\x00") {
			if n, err := unix.Fgetxattr(int(from.Fd()), name, buf); err == nil {
				_ = unix.Fsetxattr(int(to.Fd()), name, buf[:n], 0)
			}
		}
	}
}
