//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"
	"golang.org/x/sys/unix"
)

// tempFiles is the file system of one connection. It moves the files in which SQLite sorts and vacuums, which can
// be as large as the database, from the sandbox's small /tmp to the folder with the most room.
type tempFiles struct {
	vfs.VFSFilename
	ctx     context.Context
	folders []string

	failure *tempError // SQLite passes on only a code, which does not tell these files from the database
}

// A tempError is a failure to create or write a temporary file.
type tempError struct {
	folder string
	cause  error
}

func (e *tempError) Error() string {
	return fmt.Sprintf("cannot write temporary files in %s: %v", e.folder, e.cause)
}

func (t *tempFiles) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	if name.String() != "" {
		return t.VFSFilename.OpenFilename(name, flags)
	}
	folder := roomiest(t.folders)
	file, err := createNameless(folder)
	if err != nil {
		t.failure = &tempError{folder, err}
		return nil, flags, sqlite3.CANTOPEN
	}
	return tempFile{file, t, folder}, flags, nil
}

// roomiest returns the writable folder with the most free space, or else the last.
func roomiest(folders []string) string {
	best, most := folders[len(folders)-1], uint64(0)
	for _, folder := range folders {
		if free := freeBytes(folder); free > most && unix.Access(folder, unix.W_OK) == nil {
			best, most = folder, free
		}
	}
	return best
}

func freeBytes(folder string) uint64 {
	var disk unix.Statfs_t
	if unix.Statfs(folder, &disk) != nil {
		return 0
	}
	return disk.Bavail * uint64(disk.Bsize)
}

// createNameless returns a file that goes when it is closed, even by a kill.
func createNameless(folder string) (*os.File, error) {
	file, err := os.OpenFile(folder, os.O_RDWR|os.O_EXCL|unix.O_TMPFILE, 0o600)
	if err == nil {
		return file, nil
	}
	// Not every file system has O_TMPFILE.
	file, err = os.CreateTemp(folder, ".sqlite-temp-*")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// A tempFile has one user and does not outlive it, so it needs neither locks nor syncing.
type tempFile struct {
	*os.File
	owner  *tempFiles
	folder string
}

// ReadAt also ends a cancelled call, since SQLite does not check for that while it merges sorted runs.
func (f tempFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.owner.ctx.Err() != nil {
		return 0, sqlite3.INTERRUPT
	}
	return f.File.ReadAt(p, offset)
}

func (f tempFile) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.File.WriteAt(p, offset)
	if err != nil {
		f.owner.failure = &tempError{f.folder, errors.Unwrap(err)}
	}
	return n, err
}

func (f tempFile) Size() (int64, error)                          { return f.Seek(0, io.SeekEnd) }
func (tempFile) Sync(vfs.SyncFlag) error                         { return nil }
func (tempFile) Lock(vfs.LockLevel) error                        { return nil }
func (tempFile) Unlock(vfs.LockLevel) error                      { return nil }
func (tempFile) CheckReservedLock() (bool, error)                { return false, nil }
func (tempFile) SectorSize() int                                 { return 0 }
func (tempFile) DeviceCharacteristics() vfs.DeviceCharacteristic { return 0 }
