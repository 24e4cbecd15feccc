package snapshot

import (
	"errors"
	"fmt"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// passThrough opens a folder that we may enter and not list.
const passThrough = unix.O_PATH

// mountPoints are not part of a folder that a sandbox gets.
func mountPoints() (points []string) {
	table, _ := mountinfo.GetMounts(nil)
	for _, m := range table {
		points = append(points, m.Mountpoint)
	}
	return points
}

// Chmod follows no link. Before Linux 6.6, fchmodat cannot promise that.
func Chmod(dir int, name string, mode uint32) error {
	fd, err := unix.Openat(dir, name, unix.O_PATH|noFollow, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if fstat(fd, name).Kind == Link {
		return errors.New("it has become a link")
	}
	return unix.Chmod(fmt.Sprint("/proc/self/fd/", fd), mode)
}

// hidesMappedWrites is true where not even the first write through a mapping need move a file's times.
func hidesMappedWrites(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && stat.Type == unix.TMPFS_MAGIC
}
