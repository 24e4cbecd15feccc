package admit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// noAccess opens a file only in order to refer to it.
const noAccess = unix.O_PATH

// bootID identifies the running kernel.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// openExactly opens a path that must have no link in it. The path is read back
// from the open file, so a link swapped in at any moment shows.
func openExactly(path string, flag int) (*os.File, error) {
	handle, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	if opened, err := os.Readlink(descriptorPath(handle)); err != nil || opened != path {
		_ = handle.Close()
		return nil, fmt.Errorf("%s has become a link", path)
	}
	if flag == noAccess {
		return handle, nil
	}
	defer handle.Close()
	file, err := os.OpenFile(descriptorPath(handle), flag, 0)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		failure.Path = path
	}
	return file, err
}

func descriptorPath(f *os.File) string { return fmt.Sprint("/proc/self/fd/", f.Fd()) }

// oneEntry reports whether the kernel takes two spellings for one name, so that a mount on one covers both.
func oneEntry(path, other string) bool {
	first, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return false
	}
	defer first.Close()
	second, err := os.OpenFile(other, unix.O_PATH, 0)
	if err != nil {
		return false
	}
	defer second.Close()
	firstName, _ := os.Readlink(descriptorPath(first))
	secondName, _ := os.Readlink(descriptorPath(second))
	return firstName != "" && firstName == secondName
}

// mountPoints returns where file systems are mounted. A sandbox does not get those below its folders.
func mountPoints() map[string]bool {
	points := map[string]bool{}
	table, _ := mountinfo.GetMounts(nil)
	for _, m := range table {
		points[m.Mountpoint] = true
	}
	return points
}

// countsSubfolders reports whether a folder's link count can be relied on.
// FUSE and network file systems may make it up.
func countsSubfolders(dir string) bool {
	const zfs = 0x2fc12fc1
	var stat unix.Statfs_t
	counting := []int64{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.F2FS_SUPER_MAGIC, zfs}
	return unix.Statfs(dir, &stat) == nil &&
		slices.Contains(counting, int64(stat.Type)) //nolint:unconvert // on some processors
}
