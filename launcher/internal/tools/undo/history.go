package undo

import (
	"slices"

	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
)

// A unit is what is taken back whole or not at all: one path, or the files of a database.
type unit struct {
	paths []string
	moves []move // oldest first
	pages map[[2]snapshot.Hash]snapshot.Entry
}

// A move has an entry for each of its unit's paths.
type move struct {
	before, after []snapshot.Entry
	late          bool
	ended         int64 // the latest that the server can have made it
}

func (u *unit) isDatabase() bool { return len(u.paths) > 1 }

// unitsOf sorts steps' changes by unit. The key of one is its first path.
func unitsOf(steps []step) map[string]*unit {
	databases := map[string]bool{}
	for _, st := range steps {
		for _, c := range st.changes {
			if c.IsDatabase() {
				databases[c.Path] = true
			}
		}
	}
	units := map[string]*unit{}
	for _, st := range steps {
		begun := map[*unit]bool{}
		for _, c := range st.changes {
			paths := snapshot.Family(c.Path)
			if !databases[paths[0]] {
				paths = []string{c.Path}
			}
			u := units[paths[0]]
			if u == nil {
				u = &unit{paths: paths}
				units[paths[0]] = u
			}
			if !begun[u] { // A step lists all the files that a database has, so the others are absent.
				begun[u] = true
				u.moves = append(u.moves, move{
					before: make([]snapshot.Entry, len(paths)), after: make([]snapshot.Entry, len(paths)), ended: st.Ended().UnixNano(),
				})
			}
			m, i := &u.moves[len(u.moves)-1], slices.Index(paths, c.Path)
			m.before[i], m.after[i], m.late = c.Before, c.After, m.late || c.Late
		}
	}
	return units
}

// withoutMereReads leaves out each database that holds what it did before.
func withoutMereReads(changes []snapshot.Change) []snapshot.Change {
	if !slices.ContainsFunc(changes, snapshot.Change.IsDatabase) {
		return changes
	}
	units := unitsOf([]step{{changes: changes}})
	return slices.DeleteFunc(changes, func(c snapshot.Change) bool {
		u := units[snapshot.Family(c.Path)[0]]
		return u != nil && u.isDatabase() && u.same(u.moves[0].before, u.moves[0].after)
	})
}

// The reasons why a path stays as it is.
const (
	changedSince  = "it has changed since"
	editedBetween = "it goes back only to a version that was saved after an earlier call, which has that call's change too"
	changedLate   = "it changed after the last sign of the server, so that may have been you; --between takes it back too"
)

// rewind goes back through the moves for as long as each is as the next one found it.
// It returns the state that it reached, and why it stopped, if it stopped early.
func (u *unit) rewind(now []snapshot.Entry, late bool) (target []snapshot.Entry, conflict string) {
	target = now
	for i := len(u.moves) - 1; i >= 0; i-- {
		m := u.moves[i]
		asLeft := u.same(target, m.after) || isWithin(target, m.after)
		if asLeft && (late || !m.late) {
			target = m.before
			continue
		}
		for i >= 0 && !u.same(target, u.moves[i].before) { // it may have been taken back already
			i--
		}
		if i < 0 && asLeft {
			return target, changedLate
		} else if i < 0 && !identical(target, now) {
			return target, editedBetween
		} else if i < 0 {
			return target, changedSince
		}
	}
	return target, ""
}

// isWithin reports whether something that no snapshot could see has not changed since the server could change it.
func isWithin(now, unseen []snapshot.Entry) bool {
	i := slices.IndexFunc(unseen, func(e snapshot.Entry) bool { return e.Kind == snapshot.Unknown })
	return i >= 0 && !slices.ContainsFunc(now, func(e snapshot.Entry) bool { return e.Kind != snapshot.Unknown && e.Ctime > unseen[i].Ctime })
}

func identical(a, b []snapshot.Entry) bool { return slices.EqualFunc(a, b, snapshot.Entry.Same) }

// same goes by what a database holds, since merely closing one moves its WAL into the main file.
func (u *unit) same(a, b []snapshot.Entry) bool {
	return identical(a, b) || u.isDatabase() && identical(u.contents(a), u.contents(b))
}
