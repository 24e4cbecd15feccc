package snapshot

import (
	"path"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// skippedFolders can be installed or built again. Nothing that a server can write, such as .gitignore, adds to them.
var skippedFolders = []string{
	"node_modules", ".pnpm-store", ".next", ".nuxt", ".turbo", ".parcel-cache", ".gradle",
	".venv", "site-packages", "__pycache__", ".tox", ".mypy_cache", ".pytest_cache", ".ruff_cache",
	"target/debug", "target/release",
}

func isSkippedFolder(p string) bool {
	return slices.ContainsFunc(skippedFolders, func(name string) bool {
		above, found := strings.CutSuffix(p, name)
		return found && strings.HasSuffix(above, "/")
	})
}

// A fence is a path in a folder that the sandbox cannot write.
type fence struct {
	skip  Skip
	inode uint64 // if set, the fence holds only while that file is there
}

// fences are kept by folder, and then by name.
type fences map[string]map[string]fence

func fencesOf(folders []admit.Exposure) fences {
	all := fences{}
	add := func(p string, f fence) {
		if all[path.Dir(p)] == nil {
			all[path.Dir(p)] = map[string]fence{}
		}
		all[path.Dir(p)][path.Base(p)] = f
	}
	for _, point := range mountPoints() {
		add(point, fence{skip: Mounted})
	}
	for _, folder := range folders {
		for _, w := range folder.Withheld {
			if w.Hidden { // no copy of it is made, even once the host has replaced it
				w.Inode = 0
			}
			add(w.Path, fence{Covered, w.Inode})
		}
	}
	return all
}

// roots leaves out each folder that a snapshot of another one has.
func (f fences) roots(folders []admit.Exposure) (roots []string) {
	reaches := func(outer, p string) bool {
		for ; p != outer; p = path.Dir(p) {
			if _, fenced := f[path.Dir(p)][path.Base(p)]; fenced || isSkippedFolder(p) {
				return false
			}
		}
		return true
	}
	for _, folder := range folders {
		if p := folder.Folder; !slices.ContainsFunc(folders, func(other admit.Exposure) bool {
			return other.Folder != p && policy.Within(p, other.Folder) && reaches(other.Folder, p)
		}) {
			roots = append(roots, p)
		}
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}
