//go:build linux

package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/ncruces/go-sqlite3"
)

const (
	fourMegabytes = "CREATE TABLE t(a); " + counting + "INSERT INTO t SELECT randomblob(1000) FROM n LIMIT 4000"
	largeSort     = "SELECT length(a) a FROM t ORDER BY t.a LIMIT -1 OFFSET 3999"
)

// smallDisk returns the top of a tmpfs with the given options, which is how a sandbox has its /tmp.
func smallDisk(t *testing.T, options string) string {
	dir := t.TempDir()
	must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, options))
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// smallWorkspace returns a folder that is mounted from a small disk, which is how a sandbox has its workspace.
func smallWorkspace(t *testing.T, options string) string {
	folder, view := smallDisk(t, options)+"/folder", t.TempDir()
	must(t, os.Mkdir(folder, 0o755))
	bind(t, folder, view, false)
	return view
}

func TestTemporaryFilesGoWhereThereIsRoom(t *testing.T) {
	if !ownMounts(t) {
		return
	}
	f, readOnly, state := start(t, fourMegabytes), t.TempDir(), t.TempDir()
	tmp := smallDisk(t, "size=1m")
	t.Setenv("TMPDIR", tmp)
	t.Setenv("HOME", tmp)

	f = startIn(t, f.dir)
	equal(t, f.read(largeSort), `[{"a":1000}]`)
	f.write("VACUUM")
	must(t, f.server.db.write(t.Context(), func(c *sqlite3.Conn) error {
		err := c.Exec("CREATE TEMP TABLE copy AS SELECT * FROM t")
		equal(t, listing(t, f.dir), "db.sqlite") // while the file is in use
		return err
	}))

	bind(t, f.dir, readOnly, true)
	contains(t, startIn(t, readOnly).Fail("read_query", q(largeSort)), tmp+" is full", "--state")
	t.Setenv("HOME", state)
	equal(t, startIn(t, readOnly).read(largeSort), `[{"a":1000}]`)
	t.Setenv("SQLITE_TMPDIR", state+"/absent")
	contains(t, startIn(t, f.dir).Fail("read_query", q(largeSort)), "cannot write temporary files in "+state+"/absent")
}

func TestAFullDiskSaysSoAndLosesNothing(t *testing.T) {
	if !ownMounts(t) {
		return
	}
	const grow = "UPDATE t SET a = 0 WHERE rowid = 1; INSERT INTO t SELECT a FROM t"
	for _, mode := range []string{"delete", "truncate", "persist", "wal"} {
		t.Run(mode, func(t *testing.T) {
			setMode := "PRAGMA journal_mode=" + mode + "; "
			f := startIn(t, smallWorkspace(t, "size=6m,nr_inodes=20"))
			f.server.db.tempFolders = []string{f.dir}
			f.write(fourMegabytes)
			f.write(setMode)
			fails := func(sql, holder string) {
				t.Helper()
				contains(t, f.Fail("write_query", q(sql)), "nothing was changed",
					"the disk that holds "+holder, " is full")
				equal(t, f.read("SELECT sum(length(a)) a FROM t"), `[{"a":4000000}]`)
			}
			fails(setMode+"CREATE INDEX i ON t(a)", f.dir+" is full, with the temporary files")
			fails("VACUUM", f.dir)
			f.server.db.tempFolders = []string{t.TempDir()}
			fails(setMode+grow, f.server.db.path)
			fails("VACUUM", f.server.db.path)

			contains(t, os.WriteFile(f.dir+"/filler", make([]byte, 6<<20), 0o644).Error(), "no space")
			fails(grow, f.server.db.path)
			must(t, os.Remove(f.dir+"/filler"))

			// With no inode left, a journal cannot even be created.
			name := f.dir + "/x"
			for os.WriteFile(name, nil, 0o644) == nil {
				name += "x"
			}
			contains(t, f.Fail("write_query", q(grow)), "is full")
			for name = name[:len(name)-1]; strings.HasSuffix(name, "x"); name = name[:len(name)-1] {
				must(t, os.Remove(name))
			}
			equal(t, f.write("DELETE FROM t WHERE rowid = 1")+f.read("PRAGMA integrity_check"),
				`[{"affected_rows":1}][{"integrity_check":"ok"}]`)
		})
	}
}

func TestTheTimeLimitGrowsWithTheDatabase(t *testing.T) {
	f := start(t, oneRow)
	equal(t, f.server.db.timeLimit().String(), "30s")
	must(t, os.Truncate(f.server.db.path, 2<<30))
	equal(t, f.server.db.timeLimit().String(), "17m34s")
	equal(t, startIn(t, f.dir, "--timeout=5s").server.db.timeLimit().String(), "5s")
}
