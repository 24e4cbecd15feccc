package review

import (
	"fmt"
	"os"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
)

// Missing names the files and folders that a spec's servers need and this machine lacks, as a fresh clone does.
func Missing(scope launch.Scope) (lacks []string) {
	for _, s := range scope.Spec.Servers {
		p, _, _ := policy.Resolve(policy.Request{Spec: s.Grants}) // the spec's parser has checked them
		need := func(what any, path string) {
			if _, err := os.Stat(path); os.IsNotExist(err) {
				lacks = append(lacks, fmt.Sprintf("%s will not start until you create its %s %s", s.Name, what, path))
			}
		}
		for _, m := range p.Mounts {
			if m.Role == policy.RoleMount {
				need("mount", m.Source)
			}
		}
		for _, in := range scope.Machine.Inputs(p) {
			if in.Kind == admit.SecretFile || in.Kind == admit.EnvFile || in.Kind == admit.CAFile {
				need(in.Kind, in.Path)
			}
		}
	}
	return lacks
}
