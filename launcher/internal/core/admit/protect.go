package admit

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// Identity tells one file from another on this kernel.
type Identity struct{ Device, Inode uint64 }

func identity(info fs.FileInfo) Identity {
	stat := info.Sys().(*syscall.Stat_t)
	return Identity{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is narrower on macOS
}

// protect adds a read-only mount over each protected name in p's writable
// folders. It returns the names that are links, which cannot be covered: a bind
// through a link would expose its target.
func protect(p *policy.Policy) (links []string) {
	for _, m := range slices.Clone(p.Mounts) {
		for _, name := range protectedIn(*p, m) {
			source, target := filepath.Join(m.Source, name), path.Join(m.Target, name)
			info, err := os.Lstat(source)
			switch {
			case err != nil || slices.ContainsFunc(p.Mounts, func(own policy.Mount) bool { return own.Target == target }):
			case info.IsDir() || info.Mode().IsRegular():
				p.Mounts = append(p.Mounts, policy.Mount{Role: policy.RoleProtected, Source: source, Target: target, From: p.Protect.From})
			default:
				links = append(links, source)
			}
		}
	}
	return links
}

func protectedIn(p policy.Policy, m policy.Mount) []string {
	if !m.Writable || m.Role != policy.RoleWorkspace && m.Role != policy.RoleMount {
		return nil
	}
	return p.ProtectedNames()
}

// A Watch notices protected names that appear or change.
type Watch map[string]string

// NewWatch remembers the protected names of p's writable folders as they are now.
func NewWatch(p policy.Policy) Watch {
	w := Watch{}
	for _, m := range p.Mounts {
		for _, name := range protectedIn(p, m) {
			path := filepath.Join(m.Source, name)
			w[path] = fingerprint(path)
		}
	}
	return w
}

// Changes describes what happened since NewWatch. It reports each path once.
func (w Watch) Changes() map[string]string {
	changes := map[string]string{}
	for path, before := range w {
		switch now := fingerprint(path); {
		case now == before:
			continue
		case before == "":
			changes[path] = "appeared"
		default:
			changes[path] = "changed"
		}
		delete(w, path)
	}
	return changes
}

// fingerprint leaves out a folder's times: git on the host changes them all day.
func fingerprint(path string) (print string) {
	for _, stat := range []func(string) (fs.FileInfo, error){os.Lstat, os.Stat} {
		if info, err := stat(path); err == nil && info.IsDir() {
			print += fmt.Sprint(identity(info))
		} else if err == nil {
			print += fmt.Sprint(identity(info), info.Size(), info.ModTime().UnixNano())
		}
	}
	return print
}
