// Package state lays out the folders that mcp-box keeps on the host, and
// provides the locks that let several launchers share them.
package state

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/atomicfile"
)

// The folders inside Dir.
const (
	Audit     = "audit"     // one log for each sandbox
	Live      = "live"      // one locked file for each sandbox that has a launcher
	Lazy      = "lazy"      // one named pipe for each session that can sleep
	Answers   = "answers"   // what servers said in their handshakes and listings
	Kube      = "kube"      // a socket of kubectl's for each launcher that uses a cluster
	Locks     = "locks"     // one file for each thing that is being fetched
	Allowed   = "allowed"   // hashes of the specs that the user has approved
	Archives  = "archives"  // which image each archive was loaded as
	Packages  = "npm"       // installed package trees
	Python    = "pypi"      // installed Python environments
	Portable  = "portable"  // bundled servers, as they run on another base
	Projects  = "projects"  // which folder each script was found in
	Backups   = "backups"   // of the clients' files in projects
	Written   = "written"   // the folders that sandboxes could write
	Snapshots = "snapshots" // of writable folders, for undo
	Logins    = "logins"    // the user's tokens for remote servers
	Servers   = "servers"   // the HOME of each server that has --state
)

// Home returns the caller's home folder, also when a client has stripped HOME.
func Home() string {
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Clean(home)
	}
	if u, err := user.Current(); err == nil && filepath.IsAbs(u.HomeDir) {
		return u.HomeDir
	}
	return "/nonexistent"
}

func xdg(variable, fallback string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Join(dir, "mcp-box")
	}
	return filepath.Join(Home(), fallback, "mcp-box")
}

// Dir is the state folder. It may not exist yet.
func Dir() string { return xdg("XDG_STATE_HOME", ".local/state") }

// ConfigDir is the folder of the user's default spec.
func ConfigDir() string { return xdg("XDG_CONFIG_HOME", ".config") }

// SystemConfigDir is the folder of the machine's default spec.
const SystemConfigDir = "/etc/mcp-box"

// Path returns a path inside Dir.
func Path(elem ...string) string { return filepath.Join(Dir(), filepath.Join(elem...)) }

// List returns the names in a folder, which may not exist.
func List(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// Open opens a private file inside Dir, and makes its folders if need be.
func Open(path string, flag int) (*os.File, error) {
	file, err := os.OpenFile(path, flag|os.O_CREATE, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
			file, err = os.OpenFile(path, flag|os.O_CREATE, 0o600)
		}
	}
	return file, Unwritable(err)
}

// Write replaces a small private file inside Dir, whole or not at all.
func Write(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return Unwritable(err)
	}
	return Unwritable(atomicfile.Write(path, []byte(text), 0o600))
}

// Unwritable adds the fix to an error from writing inside Dir.
func Unwritable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write to the state folder: %w; "+
		"make room or mend its permissions, or set XDG_STATE_HOME", err)
}

// NewID returns a random sandbox ID.
func NewID() string {
	var id [6]byte
	_, _ = rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// Hash returns a file name that stands for parts.
func Hash(parts ...string) string {
	sum := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(sum, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// Slug makes a name safe, and short enough, to be part of a file's name.
func Slug(name string) string {
	return fmt.Sprintf("%.100s", strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("._-", r) {
			return r
		}
		return '_'
	}, name))
}

// RemoveAll removes a tree that a sandbox wrote, and may have made read-only.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// ErrBusy means that another launcher holds a lock.
var ErrBusy = errors.New("in use")

// TryLock takes the named lock, or returns ErrBusy. The kernel releases it when
// the file is closed or the process dies.
func TryLock(name string, shared bool) (*os.File, error) {
	file, err := Open(Path(Locks, Hash(name)), os.O_RDWR)
	if err != nil {
		return nil, err
	}
	how := unix.LOCK_EX
	if shared {
		how = unix.LOCK_SH
	}
	if err := Flock(file, how); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Lock is TryLock, but waits its turn.
func Lock(ctx context.Context, name string, shared bool) (*os.File, error) {
	for {
		if file, err := TryLock(name, shared); !errors.Is(err, ErrBusy) {
			return file, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// Flock takes a lock on a file, or returns ErrBusy.
func Flock(file *os.File, how int) error {
	err := unix.Flock(int(file.Fd()), how|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrBusy
	}
	return err
}
