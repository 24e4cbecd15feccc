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

// compare lists the differences of two snapshots, a folder before what is in it.
// With one file of a database it lists all that exist.
func compare(before, after Hash) (changes []Change, err error) {
	err = compareFolders("", Entry{Kind: Folder, Hash: before}, Entry{Kind: Folder, Hash: after}, &changes)
	return changes, err
}

func compareFolders(dir string, before, after Entry, changes *[]Change) error {
	if before.Kind == after.Kind && before.Hash == after.Hash {
		return nil
	}
	pairs := map[string]*Change{}
	for side, folder := range []Entry{before, after} {
		children, err := folder.children()
		if err != nil {
			return err
		}
		for _, child := range children {
			if pairs[child.Name] == nil {
				pairs[child.Name] = &Change{Before: before.unlisted(), After: after.unlisted()}
			}
			if side == 0 {
				pairs[child.Name].Before = child
			} else {
				pairs[child.Name].After = child
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		c, family := pairs[name], Family(name)
		c.Path = path.Join(dir, name)
		main := pairs[family[0]]
		belongs := main != nil && (main.Before.Database || main.After.Database) &&
			slices.ContainsFunc(family, func(member string) bool { return pairs[member] != nil && pairs[member].Real() })
		if c.Before.isFenced() && c.After.Kind == Absent || c.After.isFenced() {
			continue // only the host can have done that
		} else if c.Real() || belongs {
			*changes = append(*changes, *c)
		}
		if c.Before.Kind == Folder || c.After.Kind == Folder {
			if err := compareFolders(c.Path, c.Before, c.After, changes); err != nil {
				return err
			}
		}
	}
	return nil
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

// Bounds of the paths in one audit record.
const (
	maxRecorded     = 1000
	maxRecordedPath = 1 << 10
)

// Fields names changes in an audit record. mask hides the secrets in a path.
func Fields(changes []Change, mask func(string) string) audit.Fields {
	lists, n := map[string][]string{"added": {}, "changed": {}, "deleted": {}}, 0
	for _, c := range changes {
		if !c.Real() {
			continue
		} else if n++; n <= maxRecorded {
			lists[c.Verb()] = append(lists[c.Verb()], safetext.Cut(Spelled(mask(c.Path)), maxRecordedPath))
		}
	}
	fields := audit.Fields{"paths": n}
	for verb, paths := range lists {
		fields[verb] = paths
	}
	return fields
}
