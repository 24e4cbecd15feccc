package spec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Trusted reports whether no sandbox can have edited the spec. A link into the
// Nix store does not count: a sandbox could point one at any file there.
func (f *File) Trusted() bool {
	return slices.Contains(defaultPaths(), f.Path) || policy.Within(f.Path, "/nix/store")
}

func (f *File) approvalPath() string {
	return state.Path(state.Allowed, state.Hash(f.realFolder(), filepath.Base(f.Path)))
}

func (f *File) approval() (path, digest string) {
	return f.approvalPath(), state.Hash(string(f.data), fmt.Sprint(f.Lock != nil), string(f.Lock))
}

func (f *File) realFolder() string {
	if f.folder != "" {
		return f.folder
	}
	folder, _ := admit.Resolve(filepath.Dir(f.Path)) // of a spec that is yet to be written
	return folder
}

// Approved returns nil if the spec and its lock may run as they are.
func (f *File) Approved() error {
	if f == nil || f.Trusted() {
		return nil
	}
	path, digest := f.approval()
	recorded, err := os.ReadFile(path)
	if string(recorded) == digest {
		return nil
	}
	problem := "or its lock has changed since it was allowed"
	if err != nil {
		problem = "is not allowed yet"
	}
	return fmt.Errorf("the spec %s %s; review and approve it with: mcp-box allow -f %s", f.Path, problem,
		shellquote.Join(f.Path))
}

// copyFormat is the "version" of an approvedCopy.
const copyFormat = 1

// An approvedCopy lies beside an approval, so that the next one can show what has changed. It approves nothing.
type approvedCopy struct {
	Version int    `json:"version"`
	Spec    []byte `json:"spec"`
	Lock    []byte `json:"lock"`
}

// Approve records the spec and its lock as they were read.
func (f *File) Approve() error {
	if f.Trusted() {
		return nil
	}
	path, digest := f.approval()
	data, _ := json.Marshal(approvedCopy{copyFormat, f.data, f.Lock})
	if err := state.Write(path+".json", string(data)); err != nil {
		return err
	}
	return state.Write(path, digest)
}

// LastApproved returns the spec and its lock as they were last approved, or nil if that is not known.
func (f *File) LastApproved() *File {
	path, _ := f.approval()
	var kept approvedCopy
	data, err := os.ReadFile(path + ".json")
	if err != nil || json.Unmarshal(data, &kept) != nil || kept.Version != copyFormat {
		return nil
	}
	last := &File{Path: f.Path, Lock: kept.Lock, data: kept.Spec, folder: f.folder}
	if last.Servers, err = Parse(f.Path, kept.Spec); err != nil || last.Approved() != nil {
		return nil
	}
	return last
}

// Stamp is a cheap sign of the spec, its lock and its approval as they are on disk. It changes when they do.
func (f *File) Stamp() string {
	stamp := ""
	for _, path := range []string{f.Path, f.LockPath(), f.approvalPath()} {
		var stat unix.Stat_t
		_ = unix.Stat(path, &stat)
		stamp += fmt.Sprint(stat.Ino, stat.Size, stat.Ctim)
	}
	return stamp
}

// StampWhenRead is the Stamp from just before the spec was read. A nil File has none.
func (f *File) StampWhenRead() string {
	if f == nil {
		return ""
	}
	return f.stamp
}
