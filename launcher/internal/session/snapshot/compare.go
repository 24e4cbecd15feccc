package snapshot

import (
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

// A Change is one path, before and after. If After is Unknown, its Ctime is the latest that the server can have changed it.
type Change struct {
	Path          string
	Before, After Entry
	// Late means that it last changed after the server could have done so, at a time when no snapshot could be taken.
	Late bool
}

// Real is false for a file that is listed only because it belongs with one that changed.
func (c Change) Real() bool { return !c.Before.Same(c.After) }

// Verb is "added", "deleted" or "changed".
func (c Change) Verb() string {
	switch {
	case c.Before.Kind == Absent:
		return "added"
	case c.After.Kind == Absent:
		return "deleted"
	}
	return "changed"
}

// Family returns the paths of the SQLite database that p would be part of: the main file, its WAL, its journal and the WAL's index.
func Family(p string) []string {
	for _, suffix := range []string{"-wal", "-journal", "-shm"} {
		if main, found := strings.CutSuffix(p, suffix); found && !strings.HasSuffix(main, "/") {
			p = main
			break
		}
	}
	return []string{p, p + "-wal", p + "-journal", p + "-shm"}
}

// IsDatabase reports whether it is the main file of one. A file that is named as another's WAL is not.
func (c Change) IsDatabase() bool {
	return (c.Before.Database || c.After.Database) && Family(c.Path)[0] == c.Path
}

// A comparison visits the differences of two snapshots, a folder before what is in it.
// With one file of a database it visits all that exist.
type comparison struct {
	cutoff int64 // after which a change is Late, unless this is 0
	visit  func(Change)
}

func (c comparison) of(before, after Hash) error {
	return c.folders(Change{Before: Entry{Kind: Folder, Hash: before}, After: Entry{Kind: Folder, Hash: after}})
}

// folders goes into one. If that is Late, all in it is: what a user moves into place keeps its times.
func (c comparison) folders(dir Change) error {
	if dir.Before.Kind == dir.After.Kind && dir.Before.Hash == dir.After.Hash {
		return nil
	}
	pairs, err := dir.pairs()
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		pair, family := *pairs[name], Family(name)
		if pair.After.isFenced() || pair.Before.isFenced() && (pair.After.Kind == Absent || pair.After.Kind == Unknown) {
			continue // only the host can have done that
		}
		main := pairs[family[0]]
		belongs := main != nil && main.IsDatabase() &&
			slices.ContainsFunc(family, func(member string) bool { return pairs[member] != nil && pairs[member].Real() })
		late := dir.Late || c.cutoff != 0 && pair.After.Ctime > c.cutoff
		if pair.Path, pair.Late = path.Join(dir.Path, name), late && pair.Real(); pair.Real() || belongs {
			c.visit(pair)
		}
		if err == nil && (pair.Before.Kind == Folder || pair.After.Kind == Folder) {
			pair.Late = dir.Late || late && pair.Before.Inode != pair.After.Inode
			err = c.folders(pair)
		}
	}
	return err
}

// pairs returns what a folder held before and after, by name.
func (c Change) pairs() (map[string]*Change, error) {
	pairs := map[string]*Change{}
	for side, folder := range []Entry{c.Before, c.After} {
		children, err := folder.children()
		if err != nil {
			return nil, err
		}
		for _, child := range children {
			if pairs[child.Name] == nil {
				pairs[child.Name] = &Change{Path: child.Name, Before: c.Before.unlisted(), After: c.After.unlisted()}
			}
			if side == 0 {
				pairs[child.Name].Before = child
			} else {
				pairs[child.Name].After = child
			}
		}
	}
	return pairs, nil
}

func (e Entry) isFenced() bool { return e.Skip == Covered || e.Skip == Mounted }

// unlisted is what is known of a name that e's listing lacks.
func (e Entry) unlisted() Entry {
	if e.Kind == Unknown || e.Kind == Folder && e.Skip != Saved {
		return Entry{Kind: Unknown, Skip: e.Skip}
	}
	return Entry{}
}

// walk visits every entry of a snapshot, and goes into the folders for which visit returns true.
func walk(h Hash, visit func(p string, e Entry) bool) error {
	var descend func(dir string, folder Entry) error
	descend = func(dir string, folder Entry) error {
		children, failure := folder.children()
		for _, child := range children {
			if p := path.Join(dir, child.Name); visit(p, child) {
				if err := descend(p, child); err != nil {
					failure = err
				}
			}
		}
		return failure
	}
	return descend("", Entry{Kind: Folder, Hash: h})
}

// Spelled returns a path as JSON can hold it: one that is not UTF-8 has its odd bytes spelled out.
func Spelled(p string) string {
	if utf8.ValidString(p) {
		return p
	}
	return safetext.Clean(p)
}

// Bounds of each list of paths in an audit record.
const (
	maxRecorded     = 1000
	maxRecordedPath = 1 << 10
)

// fieldsOf names the changes between two snapshots, for an audit record. mask hides the secrets in a path.
func fieldsOf(before, after Hash, mask func(string) string) (audit.Fields, error) {
	lists, n := map[string][]string{"added": {}, "changed": {}, "deleted": {}}, 0
	err := comparison{visit: func(c Change) {
		if !c.Real() {
			return
		} else if n++; len(lists[c.Verb()]) < maxRecorded {
			lists[c.Verb()] = append(lists[c.Verb()], safetext.Cut(Spelled(mask(c.Path)), maxRecordedPath))
		}
	}}.of(before, after)
	fields := audit.Fields{"paths": n}
	for verb, paths := range lists {
		fields[verb] = paths
	}
	return fields, err
}
