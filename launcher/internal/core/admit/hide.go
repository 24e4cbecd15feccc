package admit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"
	"golang.org/x/text/unicode/norm"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// maxHideEntries bounds the search for one pattern in one folder. It must be complete, so going over is an error.
const maxHideEntries = 2_000_000

// hide covers the paths that match the --hide patterns now.
func (d *Draft) hide(c *covering, p policy.Policy) error {
	for _, path := range d.request.Hidden {
		c.covers = append(c.covers, cover{path: path, hidden: true, vital: true, asked: true, from: policy.Default})
	}
	var linked []trail
	for _, glob := range p.Hide {
		if strings.HasPrefix(glob.Value, "!") {
			continue
		}
		var matches []string
		for _, m := range p.Mounts {
			if !m.Role.IsUsers() {
				continue
			}
			found, err := d.host.match(m.Source, relativeTo(m, d.host.expandHome(glob.Value)), nil)
			if err != nil {
				return fmt.Errorf("--hide %s: %w", glob.Value, err)
			}
			matches = append(matches, found...)
		}
		if len(matches) == 0 {
			c.unmatched = append(c.unmatched, glob.Value)
			c.notes = append(c.notes, fmt.Sprintf("--hide %s matches nothing in the mounted folders; "+
				"check its spelling (a pattern without ** matches at one depth only)", glob.Value))
		}
		for _, match := range slices.DeleteFunc(matches, func(match string) bool { return d.isShown(p, match) }) {
			if t, err := follow(match); err == nil && len(t.links) > 0 {
				linked = append(linked, t)
			} else if err == nil {
				c.covers = append(c.covers, cover{path: match, hidden: true, vital: true, asked: true, from: glob.From})
				c.noteOtherNames(match)
			}
		}
	}
	// A link cannot be covered, and a server that removed it would find its target in the open at the next start.
	for _, t := range linked {
		shown := slices.ContainsFunc(p.Mounts, func(m policy.Mount) bool { return within(t.real, m.Source) })
		hidden := slices.ContainsFunc(c.covers, func(cov cover) bool { return within(t.real, cov.path) })
		if shown && !hidden {
			return fmt.Errorf("%s is a link, which cannot be hidden; also hide what it leads to, %s",
				t.links[0].path, t.real)
		}
	}
	return nil
}

// isShown reports whether a --hide '!GLOB' takes a path out of what the other patterns match.
func (d *Draft) isShown(p policy.Policy, match string) bool {
	for _, glob := range p.Hide {
		pattern, shows := strings.CutPrefix(glob.Value, "!")
		for _, m := range p.Mounts {
			if !shows || !m.Role.IsUsers() || !below(match, m.Source) {
				continue
			}
			pattern := norm.NFC.String(relativeTo(m, d.host.expandHome(pattern)))
			if doublestar.MatchUnvalidated(pattern, norm.NFC.String(match[len(m.Source)+1:])) {
				return true
			}
		}
	}
	return false
}

func (c *covering) noteOtherNames(path string) {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Nlink > 1 {
		c.gap("%s has another name, a hard link, which is not hidden with it; replace it with a copy", path)
	}
}

// relativeTo lets a pattern start with a mount's path, on the host or in the sandbox.
func relativeTo(m policy.Mount, pattern string) string {
	for _, prefix := range []string{m.Source, m.Given, m.Target} {
		if rest, found := strings.CutPrefix(pattern, prefix+"/"); found && prefix != "" {
			pattern = rest
			break
		}
	}
	return path.Clean("/" + pattern)[1:]
}

// match returns the paths below root that match a pattern, without those inside
// another. It follows no link. A folder that it cannot search counts as a match,
// since the server could have locked it in order to open it again later. It does
// not enter folders with the skipped names.
func (h *Host) match(root, pattern string, skipped []string) (matches []string, err error) {
	if _, err := os.Lstat(filepath.Join(root, pattern)); err == nil && pattern != "" {
		matches = append(matches, filepath.Join(root, pattern)) // a name such as [id].env, or one behind a link
	}
	entries := 0
	pattern = norm.NFC.String(pattern) // an accent may be stored with its letter or after it
	var search func(relative string) error
	search = func(relative string) error {
		found, err := readFolder(filepath.Join(root, relative), maxHideEntries-entries+1)
		entries += len(found)
		switch {
		case entries > maxHideEntries:
			return fmt.Errorf("%s has over %d entries to search; start the pattern with a folder", root, maxHideEntries)
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		case err != nil && relative == "":
			return fmt.Errorf("%w; mend the folder's permissions", err)
		case err != nil:
			matches = append(matches, filepath.Join(root, relative))
		}
		for _, entry := range found {
			name := path.Join(relative, entry.Name())
			composed := norm.NFC.String(name)
			mayEnter := entry.IsDir() && !slices.Contains(skipped, entry.Name())
			if doublestar.MatchUnvalidated(pattern, composed) {
				matches = append(matches, filepath.Join(root, name))
			} else if mayEnter && mayHoldMatch(pattern, composed) && !h.isMountPoint(filepath.Join(root, name)) {
				if err := search(name); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err = search("")
	return matches, err
}

// mayHoldMatch reports whether a path below the folder could match the pattern.
func mayHoldMatch(pattern, folder string) bool {
	if strings.ContainsAny(pattern, `{[\`) { // which may hold a slash, so that the parts cannot be told apart
		return strings.Contains(pattern, "**") || strings.Count(pattern, "/") > strings.Count(folder, "/")
	}
	parts := strings.Split(pattern, "/")
	for i, name := range strings.Split(folder, "/") {
		if strings.Contains(parts[i], "**") {
			return true
		}
		if i == len(parts)-1 || !doublestar.MatchUnvalidated(parts[i], name) {
			return false
		}
	}
	return true
}
