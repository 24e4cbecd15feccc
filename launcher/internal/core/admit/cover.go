package admit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// maxCovers bounds the mounts that hide, protect and pin. An engine needs a moment for each.
const maxCovers = 1000

// A cover keeps a path in a mounted folder from the sandbox, by a mount on top of it.
type cover struct {
	path   string // real
	given  string // as a grant named it, if that was through a link
	hidden bool   // or else read-only
	from   policy.Source
	// vital means that the sandbox must end if the cover drops, as it does when the host replaces the file.
	vital bool
	// executed means that it is protected because the host runs it.
	executed bool
	// secretOf is this plan's server, if the file holds its own secrets.
	secretOf string
	// asked means that the user named it with --hide.
	asked bool
	// leaky means that another spelling of its name goes round it.
	leaky bool
}

// A covering is all that a plan keeps from its sandbox.
type covering struct {
	covers    []cover
	mounts    []policy.Mount
	watched   []string // paths that the host executes, present or not
	aliases   []string // the sandbox's paths that may go round a cover
	gaps      []string // what should be protected and is not
	unmatched []string // --hide patterns
	notes     []string // for the user; these include the gaps
}

func (c *covering) gap(format string, args ...any) {
	const most = 20 // since a server can make any number
	text := fmt.Sprintf(format, args...)
	if len(c.gaps) >= most {
		text = "there are more such paths; mend those above, and the rest will be named"
	}
	if !slices.Contains(c.gaps, text) {
		c.gaps, c.notes = append(c.gaps, text), append(c.notes, text)
	}
}

// cover works out the mounts that go on top of p's.
func (d *Draft) cover(p policy.Policy) (*covering, error) {
	c := &covering{}
	folders := slices.DeleteFunc(slices.Clone(p.Mounts), func(m policy.Mount) bool { return m.Role == policy.RolePackage })
	if err := cmp.Or(d.hide(c, p), d.coverInputs(c, folders), d.protect(c, p)); err != nil {
		return nil, err
	}
	// A folder comes before what is in it, and of two covers of one path the stricter.
	slices.SortStableFunc(c.covers, func(a, b cover) int {
		return cmp.Or(strings.Compare(a.path, b.path), b.strictness()-a.strictness())
	})
	for _, m := range folders {
		if err := d.coverMount(c, p, m); err != nil {
			return nil, err
		}
	}
	if len(c.mounts) > maxCovers {
		return nil, fmt.Errorf("hiding and protecting takes %d mounts, and the limit is %d; "+
			"hide whole folders, or mount a narrower one", len(c.mounts), maxCovers)
	}
	return c, nil
}

func (c cover) strictness() int {
	switch {
	case c.hidden:
		return 2
	case c.vital:
		return 1
	}
	return 0
}

// coverInputs keeps a sandbox from changing what the host reads for a grant, and from reading other secrets there.
func (d *Draft) coverInputs(c *covering, mounts []policy.Mount) error {
	if !slices.ContainsFunc(mounts, func(m policy.Mount) bool { return m.Writable }) {
		return nil
	}
	inputs := d.inputs
	if d.request.Neighbours != nil {
		inputs = slices.Concat(inputs, d.request.Neighbours())
	}
	for i, in := range inputs {
		own := i < len(d.inputs)
		t, err := d.follow(in.Path)
		writable := func(m policy.Mount) bool { return m.Writable && within(t.real, m.Source) }
		if errors.Is(err, fs.ErrPermission) && in.Kind != absentPath && slices.ContainsFunc(mounts, writable) {
			// The server could have locked a folder on the way, in order to open it again later.
			return fmt.Errorf("cannot keep the %s %s from the server: %w; mend its folders' permissions", in.Kind, in.Path, err)
		}
		if info, statErr := os.Lstat(t.real); err != nil || statErr != nil || info.IsDir() {
			continue
		}
		secretOf := ""
		if own && in.holdsSecrets() {
			secretOf = d.request.Server
		}
		for _, m := range mounts {
			if m.Writable && own && m.Source == t.real {
				return fmt.Errorf("the %s %s is mounted writable, so the server could change its own grant; drop :rw",
					in.Kind, t.real)
			}
			if m.Writable && d.host.shows(m.Source, t.real) {
				c.covers = append(c.covers, cover{
					path: t.real, given: givenIfLinked(t), from: policy.Default, hidden: in.holdsSecrets(),
					vital: in.Kind != ProjectSpec, secretOf: secretOf,
				})
				break
			}
		}
	}
	return nil
}

func givenIfLinked(t trail) string {
	if len(t.links) == 0 {
		return ""
	}
	return t.given
}

// coverMount adds the mounts that cover what m shows.
func (d *Draft) coverMount(c *covering, p policy.Policy, m policy.Mount) error {
	var applied []cover // so far, in this mount
	for i := range c.covers {
		cov := &c.covers[i]
		if cov.asked && within(m.Source, cov.path) {
			return fmt.Errorf("%s is both hidden and mounted at %s; drop one of them", m.Source, m.Target)
		}
		if !d.host.shows(m.Source, cov.path) || !cov.hidden && !m.Writable {
			continue
		}
		target := path.Join(m.Target, cov.path[len(m.Source):])
		outer := slices.IndexFunc(applied, func(a cover) bool { return within(cov.path, a.path) && (a.hidden || !cov.hidden) })
		if outer >= 0 {
			cov.leaky = cov.leaky || applied[outer].leaky
			continue
		}
		coveredAbove := slices.ContainsFunc(applied, func(a cover) bool { return within(cov.path, a.path) })
		if m.Writable && !coveredAbove {
			c.pin(p, m, *cov, target)
		}
		if closest, _ := p.MountAt(target); closest != m {
			continue // the user has mounted something else there
		}
		if err := c.checkSpellings(cov, m); err != nil {
			return err
		}
		c.mounts, applied = append(c.mounts, d.host.mountFor(*cov, target)), append(applied, *cov)
	}
	return nil
}

// pin mounts each folder above a cover onto itself, since a mount point cannot be
// renamed. Otherwise the server could move the cover aside and put its own file
// in the place, or have a hidden file under a new name at its next start.
func (c *covering) pin(p policy.Policy, m policy.Mount, cov cover, target string) {
	for _, dir := range slices.Backward(slices.Collect(upwards(path.Dir(target)))) {
		taken := slices.ContainsFunc(c.mounts, func(other policy.Mount) bool { return other.Target == dir })
		if closest, _ := p.MountAt(dir); closest == m && dir != m.Target && !taken {
			c.mounts = append(c.mounts, policy.Mount{
				Role: policy.RolePinned, Source: m.Source + dir[len(m.Target):], Target: dir, Writable: true, From: cov.from,
			})
		}
	}
}

// The names of the empty file and folder that stand in for hidden ones.
const blankFile, blankFolder = "blank/file", "blank/folder"

func (h *Host) mountFor(c cover, target string) policy.Mount {
	if !c.hidden {
		return policy.Mount{Role: policy.RoleProtected, Source: c.path, Target: target, From: c.from}
	}
	blank := blankFile
	if info, err := os.Lstat(c.path); err == nil && info.IsDir() {
		blank = blankFolder
	}
	source := filepath.Join(h.realStateDir(), blank)
	return policy.Mount{Role: policy.RoleHidden, Source: source, Target: target, Hides: c.path, From: c.from}
}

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
		c.gap("%s is on a file system that ignores case, so what is protected or hidden there "+
			"may be open under another spelling; use one that does not, or a read-only mount", m.Source)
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
