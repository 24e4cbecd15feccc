package admit

import (
	"fmt"
	"slices"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// pinsDir holds a read-only second view of each folder that needs pins.
const pinsDir = "/.mcp-box-pins"

// pins returns the mounts that keep some folders of m from being renamed. Otherwise the
// server could move a cover aside and put its own file in the place, or have a hidden
// file under a new name at its next start.
//
// Linux renames no folder that is a mount point, by whichever way it is reached. So the
// mounts go in a second view: in the first, they would make each rename into or out
// of such a folder fail. They do go there if another runtime has the sandbox, which
// keeps its views apart, or if a second view would show what a nested mount lies on.
func pins(p policy.Policy, m policy.Mount, folders []string, covers []policy.Mount) (mounts []policy.Mount) {
	if len(folders) == 0 {
		return nil
	}
	pin := func(folder, view string, writable bool) {
		relative := folder[len(m.Target):]
		mounts = append(mounts, policy.Mount{
			Role: policy.RolePinned, Source: m.Source + relative, Target: view + relative,
			Writable: writable, From: policy.Default,
		})
	}
	isNested := func(other policy.Mount) bool { return other != m && policy.Within(other.Target, m.Target) }
	if slices.ContainsFunc(p.Mounts, isNested) || p.Runtime.Value != "" {
		for _, folder := range folders {
			pin(folder, m.Target, true)
		}
		return mounts
	}
	view := fmt.Sprint(pinsDir, "/", slices.Index(p.Mounts, m))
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
