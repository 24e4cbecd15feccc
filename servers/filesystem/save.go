//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxAttempts bounds how often a change starts again because another program got in between.
	maxAttempts = 10
	// writerPatience tells a program that is saving a file from one that keeps it open.
	writerPatience = 200 * time.Millisecond
)

var errStale = errors.New("another program keeps changing it, so nothing was written; try again when that has finished")

// untilFresh repeats attempt for as long as it finds that what it read is out of date.
func untilFresh(attempt func() error) error {
	for range maxAttempts - 1 {
		if err := attempt(); !errors.Is(err, errStale) {
			return err
		}
	}
	return attempt()
}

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

func staysOpen(file *os.File) bool {
	for deadline := time.Now().Add(writerPatience); hasWriter(file); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return true
		}
	}
	return false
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

// exchange swaps the draft with the file, and looks at what came out. If a save slipped in after the last check, it
// is put back.
func (u update) exchange(d *draft) error {
	swap := func() error { return rename(d.at, u.place, unix.RENAME_EXCHANGE) }
	switch err := swap(); {
	case lacksFlag(err):
		return rename(d.at, u.place, 0)
	case errors.Is(err, fs.ErrNotExist):
		return errStale
	case err != nil:
		return err
	}
	if !hasWriter(u.old) && u.basisIsAt(d.at) {
		return nil
	}
	err := swap()
	if err == nil && !isAt(d.File, d.at) {
		err = swap() // a still newer save had replaced the draft
	}
	if err != nil {
		return fmt.Errorf("another program changed it at the same moment; read it to see what it holds: %w", err)
	}
	return errStale
}

// basisIsAt compares the bytes, since times are too coarse to show every change.
func (u update) basisIsAt(p place) bool {
	before, err := u.old.Stat()
	if err != nil || before.Size() != int64(len(u.basis)) {
		return false
	}
	contents := io.NewSectionReader(u.old, 0, before.Size())
	chunk := make([]byte, min(len(u.basis), 64<<10))
	for rest := u.basis; len(rest) > 0; {
		n, _ := contents.Read(chunk) // a failure reads nothing
		if n == 0 || !bytes.HasPrefix(rest, chunk[:n]) {
			return false
		}
		rest = rest[n:]
	}
	after, err := p.root.Lstat(p.rel)
	return err == nil && unchanged(before, after)
}

func unchanged(before, after fs.FileInfo) bool {
	return os.SameFile(before, after) && before.Size() == after.Size() && before.ModTime().Equal(after.ModTime())
}
