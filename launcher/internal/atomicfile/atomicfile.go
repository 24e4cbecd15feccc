// Package atomicfile replaces a file so that a reader, or a crash, sees the
// old content or the new and never a part of either.
package atomicfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxLinks is the longest chain of symbolic links that is followed, as in Linux.
const maxLinks = 40

// Write makes data the content of the file at path.
//
// A symbolic link stays a link and its target is replaced. An existing file
// keeps its mode and, where the caller may set it, its owner. A new file gets
// perm, whatever the umask. Missing parent folders are created, private if
// perm is.
func Write(path string, data []byte, perm fs.FileMode) error {
	if err := write(path, data, perm); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

func write(path string, data []byte, perm fs.FileMode) error {
	target, err := Target(path)
	if err != nil {
		return err
	}
	dir := filepath.Dir(target)
	old, err := os.Stat(target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := os.MkdirAll(dir, folderMode(perm)); err != nil {
			return err
		}
	case err != nil:
		return err
	case !old.Mode().IsRegular():
		return errors.New("not a regular file")
	default:
		perm = old.Mode().Perm()
	}

	tmp, err := os.CreateTemp(dir, ".mcp-box-*.tmp")
	if err != nil {
		return err
	}
	if old != nil {
		copyOwner(tmp, old)
	}
	_, err = tmp.Write(data)
	if err = errors.Join(err, tmp.Chmod(perm), tmp.Sync(), tmp.Close()); err == nil {
		err = os.Rename(tmp.Name(), target)
	}
	if err != nil {
		os.Remove(tmp.Name())
		return err
	}
	// Not every file system can sync a folder, and the rename has happened.
	if d, err := os.Open(dir); err == nil {
		_ = d.Sync()
		d.Close()
	}
	return nil
}

// Target returns the file that Write would replace or create: path, with
// symbolic links followed even when the last one points at nothing yet.
func Target(path string) (string, error) {
	for range maxLinks {
		// Split, unlike Dir, leaves "link/.." for EvalSymlinks to resolve.
		dir, name := filepath.Split(path)
		if dir == "" {
			dir = "."
		}
		dir, err := filepath.EvalSymlinks(dir)
		if errors.Is(err, fs.ErrNotExist) {
			return path, nil
		} else if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode()&fs.ModeSymlink == 0 {
			return path, nil
		}
		if path, err = os.Readlink(path); err != nil {
			return "", err
		}
		if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path
		}
	}
	return "", errors.New("too many levels of symbolic links")
}

// InNixStore reports whether path leads into the Nix store, where a file is the
// output of a configuration and must not be written even by root.
func InNixStore(path string) bool {
	target, err := Target(path)
	return err == nil && strings.HasPrefix(target, filepath.Clean(cmp.Or(os.Getenv("NIX_STORE_DIR"), "/nix/store"))+"/")
}

func folderMode(perm fs.FileMode) fs.FileMode {
	if perm&0o077 == 0 {
		return 0o700
	}
	return 0o755
}
