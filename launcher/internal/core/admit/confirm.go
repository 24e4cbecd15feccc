package admit

import (
	"path"
	"slices"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// Missing returns the mounts that are not in the guest's table as they were admitted.
//
// The engine looks each path up again after us. Another sandbox may have swapped a
// link into a source by then, and a link in the image can move a target. A mount
// that stands by itself may be moved. One that lies on another must have moved with
// it, or it no longer covers what it should.
//
// If the guest has another kernel, files have other numbers there. Then only places
// are compared, nothing may have moved that has another mount on it, and Unshared does the rest.
func (h *Hold) Missing(hello wire.Hello) (missing []policy.Mount, sameKernel bool) {
	sameKernel = hello.BootID != "" && hello.BootID == bootID()
	table, landed := slices.Clone(hello.Mounts), map[string]string{} // by target
	byDepth := slices.SortedStableFunc(slices.Values(h.policy.Mounts), func(a, b policy.Mount) int {
		return len(a.Target) - len(b.Target)
	})
	for _, m := range byDepth {
		isIt := func(got wire.Mount) bool {
			outOfReach := m.Role.IsCover() && got.Inode == 0 && h.policy.User.From != policy.Default
			sameFile := !sameKernel || outOfReach || h.files[m.Source].id == fileID{got.Device, got.Inode}
			return sameFile && (got.ReadOnly || m.Writable)
		}
		place := m.Target
		outer, nested := h.policy.MountAt(path.Dir(m.Target))
		if nested {
			base, found := landed[outer.Target]
			if !found {
				missing = append(missing, m)
				continue
			}
			place = base + m.Target[len(outer.Target):]
		}
		i := slices.IndexFunc(table, func(got wire.Mount) bool { return got.Path == place && isIt(got) })
		if i < 0 && !nested && sameKernel {
			i = slices.IndexFunc(table, isIt)
		}
		switch {
		case i >= 0:
			landed[m.Target] = table[i].Path
			table = slices.Delete(table, i, i+1) // each answers for one mount
		case sameKernel || nested:
			missing = append(missing, m)
		}
	}
	return missing, sameKernel
}
