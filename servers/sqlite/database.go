//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ncruces/go-sqlite3"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

// Unless the user sets a time limit, it grows with the database, so that a large
// one can be sorted and vacuumed while an endless query on a small one soon stops.
const (
	baseTimeout    = 30 * time.Second
	bytesPerSecond = 2 << 20
)

// A database is a file that is opened anew for each call. Between calls the
// server holds no lock and no state, so other programs may use or replace it.
type database struct {
	path, workspace string
	tempFolders     []string      // where temporary files may go
	timeout         time.Duration // if the user set one
	grantedReadOnly bool

	connections, writer *semaphore.Weighted
	// foreignKeys is the one connection setting that is carried from call to call.
	foreignKeys atomic.Bool
}

func newDatabase() *database {
	return &database{connections: semaphore.NewWeighted(maxConnections), writer: semaphore.NewWeighted(1)}
}

func (d *database) timeLimit() time.Duration {
	if d.timeout != 0 {
		return d.timeout
	}
	var size int64
	for _, path := range []string{d.path, d.path + "-wal"} {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return baseTimeout + time.Duration(size/bytesPerSecond)*time.Second
}

func (d *database) withTimeLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := d.timeLimit()
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("stopped at the time limit of %v", limit))
}

// read runs f, perhaps more than once, on a connection that cannot write.
func (d *database) read(ctx context.Context, f user) error {
	ctx, cancel := d.withTimeLimit(ctx)
	defer cancel()
	guarded := func(c *sqlite3.Conn) error {
		if err := errors.Join(c.Exec("PRAGMA query_only=ON"), c.SetAuthorizer(authorizeRead)); err != nil {
			return err
		}
		return f(c)
	}
	path, err := d.file()
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && d.whyReadOnly(path) == nil:
		// A database that is yet to be written is empty, and reading creates nothing.
		err = d.connect(ctx, osFiles, path, "mode=memory", guarded)
	case missing:
		return fmt.Errorf("%s does not exist, and cannot be created there. %s", d.path, d.alternatives())
	case err != nil:
		return err
	case d.whyReadOnly(path) != nil:
		err = d.connectReadOnly(ctx, path, guarded)
	default:
		// Only a connection that may write can roll back what a killed writer
		// left, and remove the -wal and -shm files when it closes.
		err = d.connect(ctx, osFiles, path, "mode=rw"+sameMode(path), guarded)
		if errors.Is(err, errDiskFull) {
			// There is no room for the WAL index. With the database to itself, SQLite keeps that in memory.
			err = d.connect(ctx, osFiles, path, "mode=rw&_pragma=locking_mode(exclusive)"+sameMode(path), guarded)
		}
	}
	return d.explain(ctx, err)
}

// write runs f on a connection that may write, creating the file if need be.
func (d *database) write(ctx context.Context, f user) error {
	ctx, cancel := d.withTimeLimit(ctx)
	defer cancel()
	path, err := d.file()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := d.whyReadOnly(path); err != nil {
		return fmt.Errorf("%s is read-only: %w", d.path, err)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if err := d.writer.Acquire(ctx, 1); err != nil {
		return d.explain(ctx, err)
	}
	defer d.writer.Release(1)
	return d.explain(ctx, d.connect(ctx, osFiles, path, "mode=rwc"+sameMode(path), func(c *sqlite3.Conn) error {
		if err := f(c); err != nil {
			return err
		}
		on, err := c.Config(sqlite3.DBCONFIG_ENABLE_FKEY)
		d.foreignKeys.Store(on)
		return err
	}))
}

// sameMode is the URI option that keeps journals as private as their database.
func sameMode(path string) string {
	return "&modeof=" + strings.ReplaceAll(url.QueryEscape(path), "+", "%20")
}

// file returns the path without links, which is where SQLite keeps journals.
func (d *database) file() (string, error) {
	path, err := filepath.EvalSymlinks(d.path)
	if err != nil {
		return d.path, err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = fmt.Errorf("%s is not a regular file; the user can name the database with --db", d.path)
	case info.Sys().(*syscall.Stat_t).Nlink == 0 && mountedAlone(path):
		err = fmt.Errorf("%s was replaced or removed on the host, and a file that is mounted on its own stays the old "+
			"one; the user must restart the server, best with the whole directory granted", d.path)
	}
	return path, err
}

// whyReadOnly returns nil if both path and the journals beside it can be written.
func (d *database) whyReadOnly(path string) error {
	denied := unix.Access(nearestExisting(filepath.Dir(path)), unix.W_OK)
	if denied == nil && exists(path) {
		denied = unix.Access(path, unix.W_OK)
	}
	switch {
	case d.grantedReadOnly || errors.Is(denied, unix.EROFS):
		return errors.New("to change it, the user must grant its directory with --workspace DIR, without :ro")
	case denied != nil:
		return fmt.Errorf("the file or its directory cannot be written (%w)", denied)
	case mountedAlone(path):
		return errors.New("it is mounted on its own, so the host would not see its journal and a write could " +
			"corrupt it; the user must grant its whole directory")
	}
	return nil
}
