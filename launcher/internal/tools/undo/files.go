package undo

import (
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
)

const temporaryPrefix = ".mcp-box-undo-"

func isTemporary(p string) bool { return strings.HasPrefix(path.Base(p), temporaryPrefix) }

// inheritedMode is what a new folder takes from the one above.
var inheritedMode = map[bool]uint32{true: unix.S_ISGID}[runtime.GOOS == "linux"]

// create makes a file or a link that is not there. It gets the present time, so that make builds again.
func create(dir int, name string, e snapshot.Entry) error {
	if e.Kind == snapshot.Link {
		var target strings.Builder
		err := e.Copy(&target)
		if err == nil {
			err = unix.Symlinkat(target.String(), dir, name)
		}
		giveBack(dir, name, e)
		return err
	}
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file, mode := os.NewFile(uintptr(fd), name), e.Mode
	err = e.Copy(file)
	if !giveBack(dir, name, e) { // it must not come to run as us
		mode &^= unix.S_ISUID | unix.S_ISGID
	}
	if failure := unix.Fchmod(fd, mode); err == nil && snapshot.StatAt(dir, name).Mode != mode {
		err = failure
	}
	return errors.Join(err, file.Close())
}

// giveBack reports whether a new path has the owner and the group that it had.
func giveBack(dir int, name string, e snapshot.Entry) bool {
	return unix.Fchownat(dir, name, int(e.UID), int(e.GID), unix.AT_SYMLINK_NOFOLLOW) == nil
}

func makeFolder(dir int, name string, e snapshot.Entry) error {
	err := unix.Mkdirat(dir, name, 0o700)
	if err == nil {
		giveBack(dir, name, e)
	}
	return err
}

func remove(dir int, name string, e snapshot.Entry) error {
	if e.Kind != snapshot.Folder {
		return unix.Unlinkat(dir, name, 0)
	}
	err := unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
	if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) {
		return errors.New(holdsOthers)
	}
	return err
}

func chmod(p string, mode uint32) error {
	return snapshot.InFolderOf(p, func(dir int, name string) error { return snapshot.Chmod(dir, name, mode) })
}

// plainly words an error of the system as a reason.
func plainly(err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return fmt.Errorf("it cannot be changed (%w); mend that, and undo again", errno)
	}
	return err
}

// list returns a folder's names, in order.
func list(folder string) (names []string, err error) {
	err = snapshot.InFolderOf(folder, func(above int, name string) error {
		fd, err := unix.Openat(above, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err == nil {
			defer unix.Close(fd)
			names, err = snapshot.Names(fd)
		}
		return err
	})
	slices.Sort(names)
	return names, err
}

// spellings are folders' names, by their paths. Where case is ignored, a path also leads to a file that a server renamed.
type spellings map[string][]string

func (s spellings) differs(p string) bool {
	dir := path.Dir(p)
	if _, listed := s[dir]; !listed {
		s[dir], _ = list(dir)
	}
	_, found := slices.BinarySearch(s[dir], path.Base(p))
	return !found && slices.ContainsFunc(s[dir], func(name string) bool { return strings.EqualFold(name, path.Base(p)) }) ||
		dir != "/" && s.differs(dir)
}

// isListed reports whether a path's folder has its name in any spelling.
func isListed(p string) bool {
	names, err := list(path.Dir(p))
	return err != nil || slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, path.Base(p)) })
}
