package launch

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// EmptyProject makes a folder for a server that needs a project only to list its tools. Some insist on a repository.
func EmptyProject() (dir string, remove func(), err error) {
	if dir, err = os.MkdirTemp("", "mcp-box-project-"); err != nil {
		return "", nil, err
	}
	remove = func() { _ = state.RemoveAll(dir) }
	err = errors.Join(os.Chmod(dir, 0o755), os.MkdirAll(dir+"/.git/objects", 0o755), os.MkdirAll(dir+"/.git/refs", 0o755))
	if err = cmp.Or(err, os.WriteFile(dir+"/.git/HEAD", []byte("ref: refs/heads/main\n"), 0o644)); err != nil {
		remove()
	}
	return dir, remove, err
}

// ProjectForListing returns the spec's own folder if it is a project's, and otherwise an empty one.
func (s Scope) ProjectForListing() (dir string, remove func(), err error) {
	if dir = filepath.Dir(s.Spec.Path); !s.Spec.Trusted() && !s.Machine.DecideProject(dir).Refused() {
		return dir, func() {}, nil
	}
	return EmptyProject()
}
