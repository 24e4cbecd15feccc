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
	"time"
)

// temporaryNames are not those of the filesystem server, which may be writing in the same folder.
const temporaryNames = ".mcp-box-launcher-*.tmp"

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

	return publish(dir, data, perm, old, func(tmp string) error { return os.Rename(tmp, target) })
}

// Create makes a file, whole or not at all, in a private folder if it has none. It replaces nothing, not even a link.
func Create(path string, data []byte, perm fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return publish(filepath.Dir(path), data, perm, nil, func(tmp string) error {
		err := os.Link(tmp, path)
		if _, statErr := os.Lstat(path); err != nil && errors.Is(statErr, fs.ErrNotExist) {
			return os.Rename(tmp, path) // the file system has no hard links
		}
		return err
	})
}

// publish writes a temporary file in dir, and has place give it its name.
func publish(dir string, data []byte, perm fs.FileMode, old fs.FileInfo, place func(tmp string) error) error {
	removeAbandoned(dir)
	tmp, err := os.CreateTemp(dir, temporaryNames)
	if err != nil {
		return err
	}
	defer os.Remove(tmp.Name())
	if old != nil {
		copyOwner(tmp, old)
	}
	_, err = tmp.Write(data)
	if err = errors.Join(err, tmp.Chmod(perm), tmp.Sync(), tmp.Close()); err == nil {
		err = place(tmp.Name())
	}
	if err != nil {
		return err
	}
	// Not every file system can sync a folder, and the rename has happened.
	if d, err := os.Open(dir); err == nil {
		_ = d.Sync()
		d.Close()
	}
	return nil
}

// removeAbandoned removes what killed writers left in dir. No write takes a minute.
func removeAbandoned(dir string) {
	names, _ := fs.Glob(os.DirFS(dir), temporaryNames)
	for _, name := range names {
		path := filepath.Join(dir, name)
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && time.Since(info.ModTime()) > time.Minute {
			_ = os.Remove(path)
		}
	}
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
