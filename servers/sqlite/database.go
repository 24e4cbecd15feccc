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
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/ext/fts5"
	"github.com/ncruces/go-sqlite3/ext/regexp"
	"github.com/ncruces/go-sqlite3/ext/rtree"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/servers/sqlite/internal/fts4"
)

const (
	// Together these keep SQLite within a sandbox's default 512 MiB.
	maxConnections   = 3
	connectionMemory = 128 << 20

	busyTimeout = 5 * time.Second
)

// A database is a file that is opened anew for each call. Between calls the
// server holds no lock and no state, so other programs may use or replace it.
type database struct {
	path            string
	timeout         time.Duration
	grantedReadOnly bool

	connections, writer *semaphore.Weighted
	// foreignKeys is the one connection setting that is carried from call to call.
	foreignKeys atomic.Bool
}

func newDatabase() *database {
	return &database{connections: semaphore.NewWeighted(maxConnections), writer: semaphore.NewWeighted(1)}
}

// read runs f, perhaps more than once, on a connection that cannot write.
func (d *database) read(ctx context.Context, f func(*sqlite3.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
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
		if err = d.connect(ctx, path, "mode=memory", guarded); err != nil {
			return fmt.Errorf("%w (%s does not exist yet)", d.explain(ctx, err), d.path)
		}
	case missing:
		return fmt.Errorf("%s does not exist, and cannot be created there; the user can name the database with --db", d.path)
	case err != nil:
		return err
	case d.whyReadOnly(path) != nil:
		err = d.connectReadOnly(ctx, path, guarded)
	default:
		// Only a connection that may write can roll back what a killed writer
		// left, and remove the -wal and -shm files when it closes.
		err = d.connect(ctx, path, "mode=rw"+sameMode(path), guarded)
	}
	return d.explain(ctx, err)
}

// write runs f on a connection that may write, creating the file if need be.
func (d *database) write(ctx context.Context, f func(*sqlite3.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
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
	return d.explain(ctx, d.connect(ctx, path, "mode=rwc"+sameMode(path), func(c *sqlite3.Conn) error {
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
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file; the user can name the database with --db", d.path)
	}
	return path, err
}

// whyReadOnly returns nil if both path and the journals beside it can be written.
func (d *database) whyReadOnly(path string) error {
	dir := filepath.Dir(path)
	for dir != "/" && !exists(dir) {
		dir = filepath.Dir(dir)
	}
	denied := unix.Access(dir, unix.W_OK)
	if denied == nil && exists(path) {
		denied = unix.Access(path, unix.W_OK)
	}
	var stat unix.Statx_t
	switch {
	case d.grantedReadOnly || errors.Is(denied, unix.EROFS):
		return errors.New("to change it, the user must grant its directory with --workspace DIR, without :ro")
	case denied != nil:
		return fmt.Errorf("the file or its directory cannot be written (%w)", denied)
	case unix.Statx(unix.AT_FDCWD, path, 0, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0:
		return errors.New("it is mounted on its own, so the host would not see its journal and a write could corrupt it; the user must grant its whole directory")
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// connect runs f on a new connection with the given URI options. Closing it
// rolls back any transaction that f leaves open.
func (d *database) connect(ctx context.Context, path, options string, f func(*sqlite3.Conn) error) (err error) {
	if err := d.connections.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.connections.Release(1)
	uri := url.URL{Scheme: "file", Path: path, RawQuery: options}
	c, err := sqlite3.OpenContext(sqlite3.WithMaxMemory(ctx, connectionMemory), uri.String())
	if err != nil {
		return err
	}
	defer c.Close()
	defer func() {
		// The library panics when SQLite exhausts its memory or its small stack.
		// Both belong to this connection alone.
		if p := recover(); fmt.Sprint(p) == sqlite3.NOMEM.Error() {
			err = sqlite3.NOMEM
		} else if p != nil {
			err = fmt.Errorf("SQLite gave up on the statement, most likely because it is nested too deeply; use IN for a long chain of OR, or split it up (%v)", p)
		}
	}()
	c.SetInterrupt(ctx)
	for option, on := range map[sqlite3.DBConfig]bool{
		// No statement may corrupt the file.
		sqlite3.DBCONFIG_DEFENSIVE: true,
		// The library departs from SQLite's defaults, on which existing schemas rely.
		sqlite3.DBCONFIG_ENABLE_FKEY:    d.foreignKeys.Load(),
		sqlite3.DBCONFIG_DQS_DDL:        true,
		sqlite3.DBCONFIG_DQS_DML:        true,
		sqlite3.DBCONFIG_TRUSTED_SCHEMA: true,
	} {
		if _, err := c.Config(option, on); err != nil {
			return err
		}
	}
	if err := errors.Join(c.BusyTimeout(busyTimeout), fts4.Register(c), fts5.Register(c), rtree.Register(c), regexp.Register(c)); err != nil {
		return err
	}
	return f(c)
}
