package admit

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// pinsDir holds a read-only second view of each folder that needs pins. It is named after the
// image's digest, which the image cannot contain: a link there would send the mounts elsewhere.
func pinsDir(image Image) string {
	return fmt.Sprintf("/.mcp-box-pins-%.32s", strings.TrimPrefix(image.ID, "sha256:"))
}

// pins returns the mounts that keep some folders of m from being renamed. Otherwise the
// server could move a cover aside and put its own file in the place, or have a hidden
// file under a new name at its next start.
//
// Linux renames no folder that is a mount point, by whichever way it is reached. So the
// mounts go in a second view: in the first, they would make each rename into or out
// of such a folder fail. They do go there if another runtime has the sandbox, which
// keeps its views apart; if a second view would show what a nested mount lies on; or
// if the guest could not test a pin, for want of the right to remove its folder.
func (h *Host) pins(dir string, p policy.Policy, m policy.Mount, folders []string, covers []policy.Mount) []policy.Mount {
	if len(folders) == 0 {
		return nil
	}
	var mounts []policy.Mount
	pin := func(folder, view string, writable bool) {
		relative := folder[len(m.Target):]
		mounts = append(mounts, policy.Mount{
			Role: policy.RolePinned, Source: m.Source + relative, Target: view + relative,
			Writable: writable, From: policy.Default,
		})
	}
	isNested := func(other policy.Mount) bool { return other != m && policy.Within(other.Target, m.Target) }
	isUntestable := func(folder string) bool {
		return p.User.From != policy.Default || !ownsAndWrites(h.Caller, filepath.Dir(m.Source+folder[len(m.Target):]))
	}
	if slices.ContainsFunc(p.Mounts, isNested) || p.Runtime.Value != "" || slices.ContainsFunc(folders, isUntestable) {
		for _, folder := range folders {
			pin(folder, m.Target, true)
		}
		return mounts
	}
	view := fmt.Sprint(dir, "/", slices.Index(p.Mounts, m))
	for _, folder := range append([]string{m.Target}, folders...) {
		pin(folder, view, false)
	}
	for _, cov := range covers {
		if cov.Role == policy.RoleHidden {
			cov.Role, cov.Target = policy.RolePinned, view+cov.Target[len(m.Target):]
			mounts = append(mounts, cov)
		}
	}
	return mounts
}

func ownsAndWrites(user policy.User, dir string) bool {
	const writeAndSearch = unix.S_IWUSR | unix.S_IXUSR
	var stat unix.Stat_t
	return unix.Stat(dir, &stat) == nil && int(stat.Uid) == user.UID && stat.Mode&writeAndSearch == writeAndSearch
}
