// Package host looks at the machine that the launcher runs on: who is calling,
// what a granted path really is, and what a secret's value is.
package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Caller is the person behind this process.
type Caller struct{ UID, GID int }

// CurrentCaller sees through sudo.
func CurrentCaller() Caller {
	uid, uidErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, gidErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	if os.Getuid() == 0 && uidErr == nil && gidErr == nil && uid >= 0 && gid >= 0 {
		return Caller{uid, gid}
	}
	return Caller{os.Getuid(), os.Getgid()}
}

func (c Caller) String() string { return fmt.Sprintf("%d:%d", c.UID, c.GID) }

// MakeDir creates dir and its missing parents as c's own.
func (c Caller) MakeDir(dir string, perm os.FileMode) error {
	if _, err := os.Lstat(dir); err == nil {
		return nil
	}
	if err := c.MakeDir(filepath.Dir(dir), perm); err != nil {
		return err
	}
	if err := os.Mkdir(dir, perm); os.IsExist(err) {
		return nil // another launcher was quicker
	} else if err != nil || os.Getuid() != 0 {
		return err
	}
	return os.Lchown(dir, c.UID, c.GID)
}

// ExpandHome replaces a leading ~, which no shell has done for a client or a spec.
func ExpandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return state.Home() + path[1:]
	}
	return path
}

// Absolute makes a path from the command line absolute. It stays relative only
// if the working directory is gone, and then names nothing.
func Absolute(path string) string {
	absolute, err := filepath.Abs(ExpandHome(path))
	if err != nil {
		return path
	}
	return absolute
}

// Resolve follows every link in an absolute path, of which the end may not exist yet.
func Resolve(path string) (string, error) {
	if !filepath.IsAbs(path) {
		return "", errors.New("the working directory is gone")
	}
	resolved, err := filepath.EvalSymlinks(path)
	if !os.IsNotExist(err) {
		return resolved, err
	}
	if _, err := os.Lstat(path); err == nil {
		return "", fmt.Errorf("%s is a link to nothing", path)
	}
	parent, err := Resolve(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}
