//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// This file tells where a database is, and what follows from that for the user.

// fromHost translates a path under the workspace's location on the host.
func fromHost(path, workspace string) string {
	if strings.HasPrefix(path, workspace+"/") {
		return path
	}
	for _, host := range serve.HostPaths() {
		if rel, ok := strings.CutPrefix(path, filepath.Clean(host)+"/"); ok {
			return filepath.Join(workspace, rel)
		}
	}
	return path
}

// temporaryNotice returns a warning if a database at path ends with the sandbox.
func temporaryNotice(path, workspace string) string {
	const lost = "the data will not last beyond this session. To keep it, the user can restart the server with "
	switch mode := serve.Mode(os.Getenv); {
	case mode == "none" && (strings.HasPrefix(path, workspace+"/") || inMemory(path)):
		return "No workspace was granted, so " + lost + "--workspace DIR."
	case mode != "" && inMemory(path):
		return path + " is in a temporary folder of the sandbox, so " + lost + "a --db under " + workspace + "."
	}
	return ""
}

// inMemory reports whether path is on a tmpfs of the sandbox's own. A folder of
// the host may be on a tmpfs too, but then only a part of that is mounted.
func inMemory(path string) bool {
	path, err := filepath.EvalSymlinks(nearestExisting(path))
	var disk unix.Statfs_t
	if err != nil || unix.Statfs(path, &disk) != nil || disk.Type != unix.TMPFS_MAGIC {
		return false
	}
	mounts, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return !strings.HasPrefix(path+"/", strings.TrimSuffix(m.Mountpoint, "/")+"/"), false
	})
	slices.SortStableFunc(mounts, func(a, b *mountinfo.Info) int { return len(a.Mountpoint) - len(b.Mountpoint) })
	return len(mounts) == 0 || mounts[len(mounts)-1].Root == "/"
}

// nearestExisting returns path, or else the closest folder above it that exists.
func nearestExisting(path string) string {
	for path != "/" && !exists(path) {
		path = filepath.Dir(path)
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func mountedAlone(path string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, path, 0, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// header returns the first bytes of a database, or nil for any other file.
func header(path string) []byte {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	data := make([]byte, 20)
	if _, err := io.ReadFull(file, data); err != nil || string(data[:16]) != "SQLite format 3\x00" {
		return nil
	}
	return data
}

func (d *database) isWAL() bool {
	const modeByte, walMode = 18, 2
	data := header(d.path)
	return data != nil && data[modeByte] == walMode
}

// staleNote returns a warning if reads may miss what a host program has committed.
func (d *database) staleNote() []string {
	if !mountedAlone(d.path) || !d.isWAL() {
		return nil
	}
	return []string{"This WAL database is mounted on its own, so changes that are still in the host's -wal file " +
		"are missing here. The user can grant its whole directory."}
}

// isBlank reports whether nothing was ever written to the database, which is also how a mistyped path looks.
func (d *database) isBlank() bool {
	info, err := os.Stat(d.path)
	return err != nil || info.Size() == 0
}

// blankNote says that the database is blank, if it is.
func (d *database) blankNote() []string {
	switch {
	case !d.isBlank():
		return nil
	case exists(d.path):
		return []string{d.path + " is an empty file. " + d.alternatives()}
	}
	return []string{d.path + " does not exist yet, so it reads as empty; the first write creates it. " +
		d.alternatives()}
}

// withBlankNote adds the likely cause to an error about a missing table.
func (d *database) withBlankNote(err error) error {
	if !strings.Contains(err.Error(), "no such table") {
		return err
	}
	return errors.New(strings.Join(append([]string{err.Error()}, d.blankNote()...), ". "))
}

// alternatives names the databases that the user may have meant.
func (d *database) alternatives() string {
	const mostEntries, mostNames = 500, 5 // for each folder, and in all
	var found []string
	for _, folder := range slices.Compact([]string{nearestExisting(filepath.Dir(d.path)), d.workspace}) {
		dir, err := os.Open(folder)
		if err != nil {
			continue
		}
		entries, _ := dir.ReadDir(mostEntries)
		dir.Close()
		for _, entry := range entries {
			path := filepath.Join(folder, entry.Name())
			if entry.Type().IsRegular() && path != d.path && header(path) != nil {
				found = append(found, path)
			}
		}
	}
	const advice = "If another database was meant, the user can name it with --db"
	if len(found) == 0 {
		return advice + "."
	}
	slices.Sort(found)
	return fmt.Sprintf("%s, such as %s.", advice, strings.Join(found[:min(len(found), mostNames)], " or "))
}
