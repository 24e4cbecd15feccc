package admit

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// checkSpellings looks for a file system that ignores case without the kernel
// knowing. There a mount covers one spelling of a name, and there are too many to cover all.
func (c *covering) checkSpellings(cov *cover, m policy.Mount) error {
	for real := range upwards(cov.path) {
		if !below(real, m.Source) {
			break
		}
		other, found := otherSpelling(real)
		if !found {
			continue
		}
		if cov.asked {
			return fmt.Errorf("cannot hide %s: its file system ignores case, so the server could still open %s; "+
				"move it out of the folder", cov.path, filepath.Base(other))
		}
		cov.leaky = true
		c.aliases = append(c.aliases, path.Join(m.Target, other[len(m.Source):], cov.path[len(real):]))
		if cov.hidden {
			c.gap("%s is on a file system that ignores case, so the server may read it as %s; "+
				"move it out of the folder",
				cov.path, filepath.Base(other))
		} else {
			c.gap("%s is on a file system that ignores case, so what is protected there may be written "+
				"under another spelling; use one that does not, or mount it read-only", m.Source)
		}
		break
	}
	return nil
}

// otherSpelling returns a path, in another case, that opens the same file but is not covered with it.
func otherSpelling(real string) (other string, found bool) {
	dir, name := filepath.Split(real)
	other = dir + strings.ToUpper(name)
	if other == real {
		other = dir + strings.ToLower(name)
	}
	if _, err := os.Lstat(other); err != nil || other == real {
		return "", false
	}
	entries, _ := os.ReadDir(dir)
	listed := func(path string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return dir+e.Name() == path })
	}
	twoFiles := listed(real) && listed(other)
	return other, !twoFiles && !oneEntry(real, other)
}
