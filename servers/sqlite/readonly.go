//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"
)

// SQLite reads a WAL database through an index in the -shm file, and on a
// read-only mount it can create neither that nor the -wal file. Declaring the
// database immutable would ignore both the rows in the log and other programs'
// locks. So there are two ways to open it:
//
//   - If both files exist, another program may be writing. SQLite shares that
//     program's index and locks, for which read access is enough.
//   - Otherwise nobody is, and SQLite builds a private index from the log.
var (
	sharedIndex  = readOnlyVFS{osFiles, false}
	privateIndex = readOnlyVFS{osFiles, true}
)

var errWriterCame = errors.New("other programs keep opening and closing the database; try again")

// connectReadOnly tries again for as long as it would wait for a lock if it
// meets a program that is just creating, rebuilding or removing the index.
func (d *database) connectReadOnly(ctx context.Context, path string, f user) error {
	passing := []error{
		errWriterCame, sqlite3.CANTOPEN, sqlite3.IOERR_LOCK, sqlite3.READONLY_RECOVERY, sqlite3.READONLY_CANTINIT,
	}
	for deadline := time.Now().Add(busyTimeout); ; time.Sleep(5 * time.Millisecond) {
		err := d.tryReadOnly(ctx, path, f)
		again := slices.ContainsFunc(passing, func(cause error) bool { return errors.Is(err, cause) })
		if !again || errors.Is(err, fs.ErrPermission) || time.Now().After(deadline) {
			return err
		}
	}
}

func (d *database) tryReadOnly(ctx context.Context, path string, f user) error {
	inUse := func() bool { return exists(path+"-wal") && exists(path+"-shm") }
	if inUse() {
		return d.connect(ctx, sharedIndex, path, "mode=ro", f)
	}
	return d.connect(ctx, privateIndex, path, "mode=ro&_pragma=locking_mode(exclusive)", func(c *sqlite3.Conn) error {
		err := f(c)
		// A writer that came meanwhile cannot have removed its files, because
		// this connection still holds its shared lock.
		if inUse() {
			return errWriterCame
		}
		return err
	})
}

// A readOnlyVFS opens a database and its journals for reading only.
type readOnlyVFS struct {
	vfs.VFSFilename
	private bool
}

func (readOnlyVFS) Delete(string, bool) error { return sqlite3.READONLY }

func (v readOnlyVFS) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	if flags&(vfs.OPEN_MAIN_DB|vfs.OPEN_MAIN_JOURNAL|vfs.OPEN_WAL) != 0 {
		flags = flags&^(vfs.OPEN_READWRITE|vfs.OPEN_CREATE) | vfs.OPEN_READONLY
	}
	file, opened, err := v.VFSFilename.OpenFilename(name, flags)
	switch {
	case v.private && flags&vfs.OPEN_MAIN_DB != 0 && err == nil:
		return sharedLockFile{file}, opened, nil
	case v.private && flags&vfs.OPEN_WAL != 0 && errors.Is(err, fs.ErrNotExist):
		return emptyLog{}, flags, nil
	}
	return file, opened, err
}

// A sharedLockFile grants the exclusive lock that SQLite wants before it keeps
// the index in memory, while taking only the shared one that a reader needs.
type sharedLockFile struct{ vfs.File }

func (f sharedLockFile) Lock(level vfs.LockLevel) error {
	return f.File.Lock(min(level, vfs.LOCK_SHARED))
}

// An emptyLog stands in for a -wal file that does not exist.
type emptyLog struct{}

func (emptyLog) Close() error                                    { return nil }
func (emptyLog) ReadAt([]byte, int64) (int, error)               { return 0, io.EOF }
func (emptyLog) WriteAt([]byte, int64) (int, error)              { return 0, sqlite3.READONLY }
func (emptyLog) Truncate(int64) error                            { return sqlite3.READONLY }
func (emptyLog) Sync(vfs.SyncFlag) error                         { return nil }
func (emptyLog) Size() (int64, error)                            { return 0, nil }
func (emptyLog) Lock(vfs.LockLevel) error                        { return nil }
func (emptyLog) Unlock(vfs.LockLevel) error                      { return nil }
func (emptyLog) CheckReservedLock() (bool, error)                { return false, nil }
func (emptyLog) SectorSize() int                                 { return 0 }
func (emptyLog) DeviceCharacteristics() vfs.DeviceCharacteristic { return 0 }
