//go:build linux

package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	draftPrefix, draftSuffix = ".mcp-box-", ".tmp"
	draftRandom              = 26 // characters between the two
)

func draftName() string { return draftPrefix + rand.Text()[:draftRandom] + draftSuffix }

// isDraftName is strict, so that a name which a person chose is never taken for a draft's.
func isDraftName(name string) bool {
	random, hasPrefix := strings.CutPrefix(name, draftPrefix)
	random, hasSuffix := strings.CutSuffix(random, draftSuffix)
	return hasPrefix && hasSuffix && len(random) == draftRandom &&
		strings.Trim(random, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// A draft is a file or directory that is filled beside its destination and then renamed into place. It is locked for
// as long as its writer lives, which tells it from what a killed writer left.
type draft struct {
	*os.File
	at    place // its hidden name
	named bool  // a file gets that name only when it is finished, if the file system allows
}

// newDraft starts a file that will become p.
func newDraft(p place, mode fs.FileMode) (*draft, error) {
	sweep(p.parent())
	if d, err := namelessDraft(p, mode); err == nil {
		return d, nil
	}
	return namedDraft(p, func(at place) (*os.File, error) {
		return at.root.OpenFile(at.rel, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
	})
}

// newDraftDirectory starts a directory that will become p.
func newDraftDirectory(p place) (*draft, error) {
	sweep(p.parent())
	return namedDraft(p, func(at place) (*os.File, error) {
		if err := at.root.Mkdir(at.rel, 0o700); err != nil {
			return nil, err
		}
		return at.openDir()
	})
}

// namelessDraft makes a file that vanishes if we are killed.
func namelessDraft(p place, mode fs.FileMode) (*draft, error) {
	dir, err := p.parent().openDir()
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	fd, err := unix.Openat(int(dir.Fd()), ".", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, uint32(mode))
	if err != nil {
		return nil, err
	}
	d := &draft{File: os.NewFile(uintptr(fd), p.base()), at: p.parent().join(draftName())}
	if _, err := os.Lstat(d.procPath()); err != nil {
		d.Close()
		return nil, err
	}
	_ = tryLock(d.File) // nobody else can have it, and not every file system has locks
	return d, nil
}

// procPath is the only way for an ordinary user to link a file that has no name.
func (d *draft) procPath() string { return fmt.Sprintf("/proc/self/fd/%d", d.Fd()) }

func namedDraft(p place, create func(at place) (*os.File, error)) (*draft, error) {
	// Another sandbox's sweep can take a draft in the moment before it is locked.
	for range 3 {
		at := p.parent().join(draftName())
		file, err := create(at)
		if err != nil {
			return nil, err
		}
		if !errors.Is(tryLock(file), syscall.EWOULDBLOCK) && isAt(file, at) {
			return &draft{File: file, at: at, named: true}, nil
		}
		file.Close()
		_ = at.root.Remove(at.rel) // unless the sweep has
	}
	return nil, errStale
}

// link gives the draft its hidden name, which a rename needs.
func (d *draft) link() error {
	if d.named {
		return nil
	}
	dir, err := d.at.parent().openDir()
	if err != nil {
		return err
	}
	defer dir.Close()
	err = unix.Linkat(unix.AT_FDCWD, d.procPath(), int(dir.Fd()), d.at.base(), unix.AT_SYMLINK_FOLLOW)
	d.named = err == nil
	return err
}

// publish renames the draft to p, which must not exist.
func (d *draft) publish(p place) error {
	if err := d.link(); err != nil {
		return err
	}
	return renameNoReplace(d.at, p)
}

// discard removes whatever has the draft's hidden name. What it cannot remove is left for a later sweep.
func (d *draft) discard() {
	if d.named {
		_ = d.at.root.RemoveAll(d.at.rel)
	}
	d.Close()
}
