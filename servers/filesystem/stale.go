//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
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

// staysOpen waits for other programs to finish writing the file, and reports whether one does not.
func staysOpen(file *os.File) bool {
	for deadline := time.Now().Add(writerPatience); hasWriter(file); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return true
		}
	}
	return false
}

// exchange swaps the draft with the file, and looks at what came out. If a save slipped in after the last check, it
// is put back.
func (u update) exchange(d *draft) error {
	swap := func() error { return rename(d.at, u.place, unix.RENAME_EXCHANGE) }
	switch err := swap(); {
	case lacksFlag(err):
		return u.replace(d)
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

// replace is for file systems that cannot exchange. A save that slipped in is then found only if it went to the old
// file, which we still have open.
func (u update) replace(d *draft) error {
	if err := rename(d.at, u.place, 0); err != nil {
		return err
	}
	staysOpen(u.old) // lets a save finish
	saved, err := readWhole(u.old, 2*maxEdit, "")
	if err != nil || bytes.Equal(saved, u.basis) {
		return nil //nolint:nilerr // the edit is written, and a replaced file need not be readable
	}
	undo := update{place: u.place, data: saved, old: d.File, basis: u.data}
	if undo.overwrite() != nil {
		return errors.New("the edit was written, but over a change that another program made at the same moment; " +
			"read the file, and tell the user")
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
