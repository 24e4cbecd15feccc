//go:build linux

package main

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// lockPatience is how long a call waits for a file that someone else has locked.
var lockPatience = 10 * time.Second

var errLocked = errors.New("another sandbox or program keeps it locked, so nothing was changed; try again later")

// lock opens the regular file at p, and keeps other sandboxes from changing it until it is closed.
//
// The lock is flock(2) on the file itself, so it holds across mounts and hard links, needs no lock file, and ends with
// its process. A write puts a new file in the old one's place, so a lock counts only if its file is still at p.
// Where the file system has no locks, the file is returned without one.
func lock(ctx context.Context, p place) (*os.File, error) {
	access := os.O_RDONLY
	for deadline := time.Now().Add(lockPatience); time.Now().Before(deadline); {
		file, _, err := asRegular(p.root.OpenFile(p.rel, access|neverWait, 0))
		if err != nil {
			return nil, err
		}
		err = tryLock(file)
		switch {
		case errors.Is(err, syscall.EBADF) && access == os.O_RDONLY:
			access = os.O_RDWR // NFS locks only what is open for writing
		case !errors.Is(err, syscall.EWOULDBLOCK) && isAt(file, p):
			return file, nil
		}
		file.Close()
		// A blocking flock could not be cancelled. The pause varies so that it cannot keep step with the holder.
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(rand.N(2 * time.Millisecond)):
		}
	}
	return nil, errLocked
}

// lockEntry is lock for something to be moved or deleted. Only a file that can be opened can be in mid-edit, so
// anything else needs no lock.
func lockEntry(ctx context.Context, p place) (unlock func(), err error) {
	if info, err := p.root.Lstat(p.rel); err == nil && info.Mode().IsRegular() {
		file, err := lock(ctx, p)
		if err == nil {
			return func() { file.Close() }, nil
		}
		if errors.Is(err, errLocked) {
			return nil, err
		}
	}
	return func() {}, ctx.Err()
}

func tryLock(file *os.File) error {
	for {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// isAt reports whether p still names the open file.
func isAt(file *os.File, p place) bool {
	opened, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := p.root.Lstat(p.rel)
	return err == nil && os.SameFile(opened, named)
}

// hasWriter reports whether some program has the file open for writing, which is when Linux refuses a read lease.
// It is false if that cannot be told.
func hasWriter(file *os.File) bool {
	if isRemote(file) {
		return false
	}
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // closing the file ends it too
	}
	return errors.Is(err, syscall.EAGAIN)
}

// isRemote reports whether the file can be in use without this kernel's knowledge. gVisor's mounts show as 9p.
func isRemote(file *os.File) bool {
	var mount unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &mount) != nil {
		return true
	}
	switch uint32(mount.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.V9FS_MAGIC:
		return true
	}
	return false
}

func linkCount(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Nlink) }
