//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// An update gives a file new contents.
type update struct {
	place
	data []byte
	old  *os.File // the file as it is, locked; nil if there is none
	// basis, unless nil, is what data was derived from. Programs on the host take no lock, so the update fails with
	// errStale if the file no longer holds that.
	basis []byte
}

// save renames a finished copy into place, so that readers and crashes see the old file or the new one. Only a file
// that a rename would break or cannot replace is overwritten where it is.
func (u update) save() error {
	if u.root.readOnly {
		return syscall.EROFS
	}
	if u.old == nil {
		return u.create()
	}
	// A rename ignores the file's own permissions, so opening it asks for them.
	probe, err := u.openToWrite()
	if errors.Is(err, syscall.ETXTBSY) {
		return u.swapIn()
	} else if err != nil {
		return err
	}
	probe.Close()
	info, err := u.old.Stat()
	if err != nil {
		return err
	}
	// After a rename, other links and a program that writes a log would be left with the old file.
	if linkCount(info) > 1 || staysOpen(u.old) {
		return u.overwrite()
	}
	err = u.swapIn()
	// The file is a mount point, its directory is closed to us, or it has an owner that we cannot give to the copy.
	for _, cause := range []error{syscall.EBUSY, syscall.EROFS, fs.ErrPermission, syscall.EINVAL} {
		if errors.Is(err, cause) {
			return u.overwrite()
		}
	}
	return err
}

func (u update) openToWrite() (*os.File, error) {
	file, err := u.root.OpenFile(u.rel, os.O_WRONLY|neverWait, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errStale
	}
	return file, err
}

func (u update) create() error {
	d, err := newDraft(u.place, 0o666)
	if errors.Is(err, fs.ErrNotExist) {
		return noParent(u.place)
	} else if err != nil {
		return err
	}
	defer d.discard()
	if err := u.fill(d); err != nil {
		return err
	}
	err = d.publish(u.place)
	if errors.Is(err, fs.ErrExist) {
		return errStale
	}
	return err
}

func noParent(p place) error {
	return fmt.Errorf("the parent directory %s does not exist; call create_directory first", p.parent())
}

func (u update) fill(d *draft) error {
	if _, err := d.Write(u.data); err != nil {
		return err
	}
	if u.old != nil {
		if err := copyAttributes(d.File, u.old); err != nil {
			return err
		}
	}
	return d.Sync()
}

func (u update) swapIn() error {
	d, err := newDraft(u.place, 0o600)
	if err != nil {
		return err
	}
	defer d.discard()
	if err := u.fill(d); err != nil {
		return err
	}
	if err := d.link(); err != nil {
		return err
	}
	if u.basis == nil {
		return rename(d.at, u.place, 0)
	}
	if !u.basisIsAt(u.place) || hasWriter(u.old) {
		return errStale
	}
	return u.exchange(d)
}
