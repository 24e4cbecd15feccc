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
	"sync"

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
	// emptied means that a hidden file reads as empty.
	emptied bool
	// leaky means that another spelling of its name goes round it.
	leaky bool
}

// A covering is all that a plan keeps from its sandbox.
type covering struct {
	covers    []cover
	mounts    []policy.Mount
	watched   []string // paths that the host executes, present or not
	pinsDir   string
	pinned    []string // the sandbox's folders that must not be renamed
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
func (d *Draft) cover(p policy.Policy, image Image) (*covering, error) {
	c := &covering{pinsDir: pinsDir(image)}
	isPackage := func(m policy.Mount) bool { return m.Role == policy.RolePackage }
	folders := slices.DeleteFunc(slices.Clone(p.Mounts), isPackage)
	if err := cmp.Or(d.hide(c, p), d.hideEnvFiles(c, p), d.coverInputs(c, folders), d.protect(c, p)); err != nil {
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
	case c.asked:
		return 4
	case c.emptied: // as strict as the next, and what the server's libraries expect
		return 3
	case c.hidden:
		return 2
	case c.vital:
		return 1
	}
	return 0
}

// coverInputs keeps a sandbox from changing what the host reads for a grant, and
// from reading secrets there. A read-only mount may show it only those that it gets anyway.
func (d *Draft) coverInputs(c *covering, mounts []policy.Mount) error {
	inputs := d.inputs
	if d.request.Neighbours != nil && len(mounts) > 0 {
		inputs = slices.Concat(inputs, d.request.Neighbours())
	}
	hiddenBefore := sync.OnceValues(func() ([]Withheld, error) { return d.host.hiddenBefore(mounts) })
	var ownFiles []string
	for i, in := range inputs {
		own := i < len(d.inputs)
		t, err := d.follow(in.Path)
		if in.holdsSecrets() {
			earlier, err := hiddenBefore()
			if err != nil {
				return err
			}
			c.hideAsBefore(in.Path, t.real, earlier)
		}
		var shown, writable bool
		for _, m := range mounts {
			if m.Writable && own && err == nil && m.Source == t.real && in.isFile() {
				return fmt.Errorf("the %s %s is mounted writable, so the server could change its own grant; drop :rw",
					in.Kind, t.real)
			}
			shows := d.host.shows(m.Source, t.real)
			shown, writable = shown || shows, writable || shows && m.Writable
		}
		info, absent := os.Lstat(t.real)
		switch {
		case !in.isFile() || !shown:
			continue
		case errors.Is(err, fs.ErrPermission) && writable:
			// The server could have locked a folder on the way, in order to open it again later.
			return fmt.Errorf("cannot keep the %s %s from the server: %w; mend its folders' permissions",
				in.Kind, in.Path, err)
		case err != nil || absent != nil || info.IsDir():
			if writable && in.Kind == ProjectSpec {
				c.watched = append(c.watched, t.real)
			}
			continue
		}
		cov := cover{
			path: t.real, given: givenIfLinked(t), from: policy.Default,
			hidden: in.holdsSecrets(), vital: in.Kind != ProjectSpec,
		}
		if own && cov.hidden {
			cov.secretOf, ownFiles = d.request.Server, append(ownFiles, t.real)
		}
		if writable || cov.hidden && (!slices.Contains(ownFiles, t.real) || mayHoldWithheld(d.policy, in)) {
			c.covers = append(c.covers, cov)
		}
	}
	return nil
}

// hiddenBefore returns what was hidden from the earlier sandboxes that could write these mounts.
func (h *Host) hiddenBefore(mounts []policy.Mount) (hidden []Withheld, err error) {
	for _, m := range mounts {
		earlier, err := h.History.Exposures(m.Source)
		if err != nil {
			return nil, err
		}
		for _, e := range earlier {
			hidden = append(hidden, e.Withheld...)
		}
	}
	return slices.DeleteFunc(hidden, func(w Withheld) bool { return !w.Hidden }), nil
}

// hideAsBefore keeps hiding a secret's file that was reached through a link, which a server may have removed since.
func (c *covering) hideAsBefore(given, realNow string, earlier []Withheld) {
	for _, w := range earlier {
		if w.Given == given && w.Path != realNow && inode(w.Path) == w.Inode {
			c.covers = append(c.covers, cover{path: w.Path, given: given, from: policy.Default, hidden: true, vital: true})
		}
	}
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
	var mounts []policy.Mount
	var toPin []string
	for i := range c.covers {
		cov := &c.covers[i]
		if cov.asked && within(m.Source, cov.path) {
			return fmt.Errorf("%s is both hidden and mounted at %s; drop one of them", m.Source, m.Target)
		}
		if !d.host.shows(m.Source, cov.path) || !cov.hidden && !m.Writable {
			continue
		}
		above := func(a cover) bool { return within(cov.path, a.path) }
		suffices := func(a cover) bool { return above(a) && (a.hidden || !cov.hidden) }
		if outer := slices.IndexFunc(applied, suffices); outer >= 0 {
			cov.leaky = cov.leaky || applied[outer].leaky
			continue
		}
		target := path.Join(m.Target, cov.path[len(m.Source):])
		if m.Writable && !slices.ContainsFunc(applied, above) {
			toPin = slices.AppendSeq(toPin, upwards(path.Dir(target)))
		}
		if closest, _ := p.MountAt(target); closest != m {
			continue // the user has mounted something else there
		}
		if err := c.checkSpellings(cov, m); err != nil {
			return err
		}
		mounts, applied = append(mounts, d.host.mountFor(*cov, target)), append(applied, *cov)
	}
	toPin = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(toPin))), func(dir string) bool {
		closest, _ := p.MountAt(dir)
		return closest != m || dir == m.Target
	})
	c.mounts = slices.Concat(c.mounts, d.host.pins(c.pinsDir, p, m, toPin, mounts), mounts)
	c.pinned = append(c.pinned, toPin...)
	return nil
}

// The names of the empty files and folder that stand in for hidden ones.
const blankFile, readableBlankFile, blankFolder = "blank/file", "blank/comment", "blank/folder"

func (h *Host) mountFor(c cover, target string) policy.Mount {
	if !c.hidden {
		return policy.Mount{Role: policy.RoleProtected, Source: c.path, Target: target, From: c.from}
	}
	blank := blankFile
	if info, err := os.Lstat(c.path); err == nil && info.IsDir() {
		blank = blankFolder
	} else if c.emptied {
		blank = readableBlankFile
	}
	return policy.Mount{
		Role: policy.RoleHidden, Source: filepath.Join(h.realStateDir(), blank), Target: target,
		Hides: c.path, Emptied: blank == readableBlankFile, From: c.from,
	}
}
