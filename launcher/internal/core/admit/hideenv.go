package admit

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// The names of env files, and of the examples among them, which hold no secret.
const (
	envFiles    = "**/{.env,.env.*,.env-*,*.env,.envrc}"
	envExamples = "{*[.-],}{example,sample,template}{,.*}"
)

// hideEnvFiles covers those in the client's project and in a local server's. The libraries that look for
// one stop if they cannot read it, so it reads as empty. Not where git may write, which would commit that.
func (d *Draft) hideEnvFiles(c *covering, p policy.Policy) error {
	project, _ := p.ProjectMount()
	code := d.request.Code
	if wider, _ := p.MountAt(code); wider.Source == wider.Target { // such as the top of a monorepo
		code = cmp.Or(wider.Source, code)
	}
	for _, root := range slices.Compact([]string{project.Source, code}) {
		if root == "" {
			continue
		}
		matches, err := d.findEnvFiles(root, p)
		if err != nil {
			return fmt.Errorf("looking for .env files: %w", err)
		}
		for _, match := range matches {
			t, err := follow(match)
			info, _ := os.Stat(match) // a folder that cannot be searched is a match too, whatever its name
			isExample := info != nil && !info.IsDir() && doublestar.MatchUnvalidated(envExamples, filepath.Base(match))
			if err != nil || isExample || d.isShown(p, match) || !below(t.real, root) || inode(t.real) == 0 {
				continue
			}
			c.covers = append(c.covers, cover{
				path: t.real, given: givenIfLinked(t), from: policy.Default,
				hidden: true, vital: true, emptied: p.Protect.Value == policy.ProtectAll,
			})
			c.noteOtherNames(t.real)
		}
	}
	return nil
}

func (d *Draft) findEnvFiles(root string, p policy.Policy) ([]string, error) {
	matches, err := d.host.match(root, envFiles, append([]string{".git"}, unsearched...))
	if err != nil {
		return nil, err
	}
	earlier, err := d.host.hiddenBefore(p.Mounts)
	for _, w := range earlier { // since a server may have removed the link that led to it
		if doublestar.MatchUnvalidated(envFiles, w.Given) && inode(w.Path) == w.Inode && !d.isShown(p, w.Given) {
			matches = append(matches, w.Path)
		}
	}
	return matches, err
}
