//go:build linux

package main

import (
	"errors"
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// rename takes the flags of renameat2(2).
func rename(from, to place, flags uint) error {
	fromDir, err := from.parent().openDir()
	if err != nil {
		return err
	}
	defer fromDir.Close()
	toDir, err := to.parent().openDir()
	if err != nil {
		return err
	}
	defer toDir.Close()
	if flags == 0 {
		return unix.Renameat(int(fromDir.Fd()), from.base(), int(toDir.Fd()), to.base())
	}
	return unix.Renameat2(int(fromDir.Fd()), from.base(), int(toDir.Fd()), to.base(), flags)
}

// lacksFlag recognises the answer of network file systems and shared folders to a rename with flags.
func lacksFlag(err error) bool {
	return errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)
}

func renameNoReplace(from, to place) error {
	if err := rename(from, to, unix.RENAME_NOREPLACE); !lacksFlag(err) {
		return err
	}
	if _, err := to.root.Lstat(to.rel); err == nil {
		return fs.ErrExist
	}
	return rename(from, to, 0)
}
