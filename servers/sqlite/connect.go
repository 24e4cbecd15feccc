//go:build linux

package main

import (
	"context"
	_ "crypto/sha3" // for the sha3 function, which the sqlite3 program has
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/ext/fts5"
	"github.com/ncruces/go-sqlite3/ext/hash"
	"github.com/ncruces/go-sqlite3/ext/regexp"
	"github.com/ncruces/go-sqlite3/ext/rtree"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/lowcache/mcp-box/servers/sqlite/internal/dbstat"
	"github.com/lowcache/mcp-box/servers/sqlite/internal/fts4"
)

const (
	// Together these keep SQLite within a sandbox's default 512 MiB.
	maxConnections   = 3
	connectionMemory = 128 << 20

	busyTimeout = 5 * time.Second
)

var osFiles = vfs.Find("os").(vfs.VFSFilename)

// A user is what a call does with its connection.
type user func(*sqlite3.Conn) error

// connect runs f on a new connection with the given URI options. Closing it
// rolls back any transaction that f leaves open.
func (d *database) connect(ctx context.Context, files vfs.VFSFilename, path, options string, f user) (err error) {
	if err := d.connections.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.connections.Release(1)

	// The driver finds a file system by name, so this connection's gets one that no other has.
	temp := &tempFiles{VFSFilename: files, ctx: ctx, folders: d.tempFolders}
	name := fmt.Sprintf("%p", temp)
	vfs.Register(name, temp)
	defer vfs.Unregister(name)
	defer func() {
		switch {
		case err == nil:
		case temp.failure != nil:
			err = temp.failure
		case diskIsFull(err, path):
			err = errDiskFull
		}
	}()

	uri := url.URL{Scheme: "file", Path: path, RawQuery: options + "&vfs=" + name}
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
			err = fmt.Errorf("SQLite gave up on the statement, most likely because it is nested too deeply; "+
				"use IN for a long chain of OR and VALUES for one of UNION, or split it up (%v)", p)
		}
	}()
	c.SetInterrupt(ctx)
	if err := d.configure(c); err != nil {
		return err
	}
	return f(c)
}

func (d *database) configure(c *sqlite3.Conn) error {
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
	return errors.Join(c.BusyTimeout(busyTimeout),
		fts4.Register(c), fts5.Register(c), rtree.Register(c), dbstat.Register(c), regexp.Register(c), hash.Register(c))
}
