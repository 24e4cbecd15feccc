package admit

import (
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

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
