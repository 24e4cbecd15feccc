//go:build linux

package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// save makes data the contents of p. It renames a finished copy into place, so
// that readers and crashes see the old file or the new one. Only a file that a
// rename would break or cannot replace is overwritten where it is.
func save(p place, data []byte) error {
	if p.root.readOnly {
		return syscall.EROFS
	}
	dir, err := p.root.OpenRoot(p.parent().rel)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the parent directory %s does not exist; call create_directory first", p.parent())
	} else if err != nil {
		return err
	}
	defer dir.Close()
	name := p.base()
	info, err := dir.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return swapIn(dir, name, data, nil)
	} else if err != nil {
		return err
	}
	if err := regular(info); err != nil {
		return err
	}

	// A rename ignores the file's own permissions, so opening it asks for them.
	old, err := dir.OpenFile(name, os.O_RDWR|syscall.O_NONBLOCK, 0)
	running := errors.Is(err, syscall.ETXTBSY)
	if running {
		old, err = dir.Open(name)
	}
	if err != nil {
		return err
	}
	defer old.Close()
	if info.Sys().(*syscall.Stat_t).Nlink > 1 && !running {
		return overwrite(old, data, info.Size())
	}
	err = swapIn(dir, name, data, old)
	// The file is a mount point, its directory is closed to us, or it has
	// an owner that we cannot give to the copy.
	for _, cause := range []error{syscall.EBUSY, syscall.EROFS, fs.ErrPermission, syscall.EINVAL} {
		if errors.Is(err, cause) && !running {
			return overwrite(old, data, info.Size())
		}
	}
	return err
}

func temporaryName() string { return ".mcp-box-" + rand.Text() + ".tmp" }

// swapIn replaces name with a new file that has the attributes of old, if any.
func swapIn(dir *os.Root, name string, data []byte, old *os.File) (err error) {
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = 0o600
	}
	tempName := temporaryName()
	temp, err := dir.OpenFile(tempName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			temp.Close()
			_ = dir.Remove(tempName)
		}
	}()
	if _, err := temp.Write(data); err != nil {
		return err
	}
	if old != nil {
		if err := copyAttributes(temp, old); err != nil {
			return err
		}
	}
	if err := errors.Join(temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return dir.Rename(tempName, name)
}

func copyAttributes(to, from *os.File) error {
	want, err := from.Stat()
	if err != nil {
		return err
	}
	have, err := to.Stat()
	if err != nil {
		return err
	}
	if w, h := want.Sys().(*syscall.Stat_t), have.Sys().(*syscall.Stat_t); w.Uid != h.Uid || w.Gid != h.Gid {
		if err := to.Chown(int(w.Uid), int(w.Gid)); err != nil {
			return err
		}
	}
	copyExtendedAttributes(to, from)
	return to.Chmod(want.Mode())
}

// copyExtendedAttributes includes access control lists. Some file systems have
// none, and some attributes are not ours to set.
func copyExtendedAttributes(to, from *os.File) {
	buf := make([]byte, 64<<10)
	if n, err := unix.Flistxattr(int(from.Fd()), buf); err == nil && n > 0 {
		for name := range strings.SplitSeq(string(buf[:n-1]), "\x00") {
			if n, err := unix.Fgetxattr(int(from.Fd()), name, buf); err == nil {
				_ = unix.Fsetxattr(int(to.Fd()), name, buf[:n], 0)
			}
		}
	}
}

// overwrite writes the part beyond the old size first, so that a full disk
// leaves the old contents whole.
func overwrite(file *os.File, data []byte, oldSize int64) error {
	shared := min(oldSize, int64(len(data)))
	if _, err := file.WriteAt(data[shared:], shared); err != nil {
		return errors.Join(err, file.Truncate(oldSize))
	}
	if _, err := file.WriteAt(data[:shared], 0); err != nil {
		return err
	}
	return errors.Join(file.Truncate(int64(len(data))), file.Sync())
}
