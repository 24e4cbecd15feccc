//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

var errDetached = errors.New("it is mounted on its own, and has been replaced or deleted on the host, so a write " +
	"would be lost; the user must restart the server")

// overwrite changes the file where it is. A failure leaves the old contents, or says that it could not.
func (u update) overwrite() error {
	file, err := u.openToWrite()
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := u.old.Stat()
	switch {
	case err != nil:
		return err
	case !isAt(file, u.place) || !isAt(u.old, u.place):
		return errStale
	case linkCount(info) == 0:
		return errDetached
	}
	oldSize, newSize := info.Size(), int64(len(u.data))
	shared := min(oldSize, newSize)
	saved := make([]byte, shared)
	if _, err := u.old.ReadAt(saved, 0); err != nil {
		return err
	}
	if err := reserve(file, shared); err != nil {
		return err
	}
	if u.basis != nil && (oldSize != int64(len(u.basis)) || !u.basisIsAt(u.place)) {
		return errStale
	}

	// What needs new space is written first, while the old contents are whole.
	if _, err := file.WriteAt(u.data[shared:], shared); err != nil {
		return errors.Join(err, file.Truncate(oldSize))
	}
	_, err = file.WriteAt(u.data[:shared], 0)
	if err == nil && isRemote(file) {
		err = file.Sync() // only now does a server tell of a full disk
	}
	if err != nil {
		return restore(file, saved, oldSize, err)
	}
	if newSize < oldSize {
		err = file.Truncate(newSize)
	}
	if err == nil {
		err = file.Sync()
	}
	if err == nil && !isAt(file, u.place) {
		return errStale // a save by rename has taken the name from what we wrote
	}
	return err
}

// reserve fills the holes of a sparse file, where even a write within the old size could find the disk full.
func reserve(file *os.File, size int64) error {
	err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return err
	}
	return nil // not every file system can
}

// restore undoes an overwrite that failed for the given cause.
func restore(file *os.File, saved []byte, size int64, cause error) error {
	err := file.Truncate(size)
	if err == nil {
		_, err = file.WriteAt(saved, 0)
	}
	if err != nil {
		// The cause is not wrapped, because explain would keep only its errno.
		return fmt.Errorf("the write failed (%s), and the file may hold a mix of old and new; "+
			"write it again", cause.Error())
	}
	return cause
}
