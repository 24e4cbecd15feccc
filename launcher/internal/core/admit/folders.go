package admit

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// readFolder returns up to limit entries. It fails unless the folder can be both listed and entered.
func readFolder(dir string, limit int) ([]fs.DirEntry, error) {
	fd, err := unix.Open(dir+"/.", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	folder := os.NewFile(uintptr(fd), dir)
	defer folder.Close()
	entries, err := folder.ReadDir(max(limit, 1))
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return entries, err
}

// filesInLeaf returns those of names that are in dir, if dir holds no folder. Most hold none,
// and asking for a few names costs far less than a listing. The file system must count subfolders.
func filesInLeaf(dir string, names []string) (found []string, isLeaf bool) {
	var stat unix.Stat_t
	if unix.Lstat(dir, &stat) != nil || stat.Nlink != 2 { // its name, and its own "."
		return nil, false
	}
	for _, name := range names {
		if err := unix.Lstat(dir+"/"+name, &stat); err == nil {
			found = append(found, name)
		} else if !errors.Is(err, unix.ENOENT) {
			return nil, false
		}
	}
	return found, true
}
