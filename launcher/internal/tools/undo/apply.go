package undo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/docker/go-units"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/history"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
)

// A Result is what an undo did. Its JSON form is public.
type Result struct {
	ID        string `json:"id,omitempty"` // of the undo, by which it can be taken back
	UndoOf    string `json:"undo_of"`
	Changes   []Item `json:"changes"`
	Conflicts []Item `json:"conflicts"`
}

// An applier makes each change in one system call, and has it in the undo's journal first.
// So wherever it is killed, every path is in a state that the journal knows.
type applier struct {
	*Plan
	ctx       context.Context
	store     *snapshot.Writer
	journal   *snapshot.Undoing
	temporary string          // the name under which a file is written
	announced map[string]bool // the folders that the journal says may have it
	opened    map[string]*job // the folders on the way to a job, and their modes if those had to change
	halfDone  bool
}

// clockTicks is more than the time that a file is stamped with can lag behind the clock.
var clockTicks = 25 * time.Millisecond

// beforeChange lets a test stop an undo at any point.
var beforeChange = func() {}

// Apply carries the plan out. It looks at each path again first.
func (p *Plan) Apply(ctx context.Context) (r Result, err error) {
	s := p.selection
	turn, err := snapshot.LockUndo(ctx, false)
	if err != nil {
		return r, err
	}
	defer turn.Close()
	if err := awaitNoWriters(ctx, s.Folders); err != nil {
		return r, err
	}
	log, err := session.OpenJournal(snapshot.UndoName, "")
	if err != nil {
		return r, err
	}
	cause := "it was cut off"
	defer func() { log.Close(audit.Fields{"cause": cause}) }()
	// What comes back may be a server's earlier work, so the host must not take it for the user's.
	endExposure, err := history.Begin(log.ID, s.Folders)
	if err != nil {
		return r, err
	}
	time.Sleep(clockTicks)
	defer func() { time.Sleep(clockTicks); endExposure() }()
	a := &applier{Plan: p, ctx: ctx, temporary: temporaryPrefix + log.ID, announced: map[string]bool{}, opened: map[string]*job{}}
	if a.store, err = snapshot.NewWriter(ctx); err != nil {
		return r, err
	}
	defer a.store.Close()
	if a.journal, err = snapshot.BeginUndo(log.ID, s.Session); err != nil {
		return r, err
	}
	a.halfDone = true
	defer func() { a.journal.End(!a.halfDone) }()
	a.halfDone = !a.run()

	r = Result{ID: log.ID, UndoOf: s.ID}
	r.Changes, r.Conflicts = p.items(func(j *job) ([]snapshot.Entry, []snapshot.Entry) { return j.found, j.now })
	fields := audit.Fields{"undo_of": s.ID, "paths": len(r.Changes)} // without their names, in which we cannot mask the server's secrets
	if ctx.Err() == nil {
		cause = "it took back changes of " + s.ID
	}
	return r, errors.Join(log.Record(audit.Changes, fields), context.Cause(ctx))
}

func (j *job) changes(from, to []snapshot.Entry) (changes []snapshot.Change) {
	for i, path := range j.paths {
		changes = append(changes, snapshot.Change{Path: path, Before: from[i], After: to[i]})
	}
	return changes
}

// run reports whether every change that it began was made.
func (a *applier) run() (whole bool) {
	whole, a.spellings = true, spellings{}
	each := func(jobs func(func(int, *job) bool), phase func(*job) error) {
		for _, j := range jobs {
			if j.held || a.ctx.Err() != nil {
				continue
			} else if err := phase(j); err != nil {
				whole = whole && identical(j.found, j.now)
				j.held, j.conflict = true, err.Error()
			}
		}
	}
	each(slices.All(a.jobs), a.lookAgain)
	slices.SortStableFunc(a.jobs, func(x, y *job) int { return strings.Compare(x.paths[0], y.paths[0]) })
	a.isApplied = true
	a.holdWhatMustStay()
	each(slices.All(a.jobs), a.prepare)
	each(slices.Backward(a.jobs), a.clear)
	each(slices.All(a.jobs), a.fill)
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(a.opened))) {
		if err := a.close(dir); err != nil {
			whole = false
		}
	}
	return whole && a.ctx.Err() == nil
}

// lookAgain decides afresh, since the user may have taken long to answer.
func (a *applier) lookAgain(j *job) error {
	if !j.acts() {
		return nil
	} else if err := a.reach(path.Dir(j.paths[0])); err != nil {
		return err
	}
	if j.decide(a.ctx, a.store, a.spellings, a.selection.between); !j.acts() || !j.wasLocked() {
		return nil
	}
	if j.moves[0].before[0].Skip != snapshot.Saved {
		return nil
	}
	return a.discover(j.paths[0], j.moves[len(j.moves)-1].ended)
}

// discover adds jobs for what is new in a folder that the server locked at some time.
// All that the folder had before is among the units, so any other name was absent.
func (a *applier) discover(dir string, locked int64) error {
	if err := a.reach(dir); err != nil {
		return err
	}
	names, _ := list(dir)
	for _, name := range names {
		p := dir + "/" + name
		if a.all[p] == nil && a.byPath[p] == nil && a.selection.includes(p) && !a.selection.IsFenced(p) {
			unseen := move{before: []snapshot.Entry{{}}, after: []snapshot.Entry{{Kind: snapshot.Unknown, Ctime: locked}}}
			a.add(&unit{paths: []string{p}, moves: []move{unseen}}).decide(a.ctx, a.store, a.spellings, a.selection.between)
		}
		// A folder that was skipped before has names that no snapshot knows.
		j := a.byPath[p]
		if j != nil && j.conflict == "" && j.moves[0].before[0].Skip == snapshot.Saved && snapshot.Stat(p).Kind == snapshot.Folder {
			if err := a.discover(p, locked); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare makes sure that nothing would be lost.
func (a *applier) prepare(j *job) error {
	if !j.acts() {
		return nil
	}
	for i, p := range j.paths {
		if want := j.target[i]; i > 0 && want.Skip != snapshot.Saved { // clear would remove it
			return fmt.Errorf("%s was not saved, since %v", path.Base(p), want.Skip)
		} else if i == 0 && j.now[i].Same(want) {
			continue
		} else if err := a.save(p, &j.now[i]); err != nil {
			return err
		} else if j.isDatabase() && j.target[i].HasContent() {
			if err := j.target[i].Copy(io.Discard); err != nil {
				return err
			}
		}
	}
	if j.isDatabase() {
		return checkClosed(j.paths[0])
	}
	return nil
}

// save stores a file that is about to go and that a snapshot would skip, so that the undo can be undone.
func (a *applier) save(p string, e *snapshot.Entry) error {
	if e.Kind != snapshot.File && e.Kind != snapshot.Link || e.HasContent() {
		return nil
	}
	var saved snapshot.Entry
	if e.Skip == snapshot.Unreadable && chmod(p, e.Mode|0o400) == nil {
		saved = a.store.Look(a.ctx, p, snapshot.MaxForUndo)
		_ = chmod(p, e.Mode)
	} else {
		saved = a.store.Look(a.ctx, p, snapshot.MaxForUndo)
	}
	if !saved.HasContent() || saved.Size != e.Size || saved.Mtime != e.Mtime {
		return fmt.Errorf("what is there now (%s) cannot be saved first; move or remove it, and undo again",
			units.BytesSize(float64(e.Size)))
	}
	e.Skip, e.Hash = snapshot.Saved, saved.Hash
	return nil
}

// reach opens the folders on the way to one, and itself, where their own modes keep us out.
func (a *applier) reach(dir string) error {
	inside := slices.ContainsFunc(a.selection.Folders, func(e admit.Exposure) bool { return policy.Within(dir, e.Folder) })
	if _, seen := a.opened[dir]; seen || !inside {
		return nil
	} else if err := a.reach(path.Dir(dir)); err != nil {
		return err
	}
	now := snapshot.Stat(dir)
	if a.opened[dir] = nil; now.Kind != snapshot.Folder || now.Mode&0o700 == 0o700 || int(now.UID) != os.Geteuid() {
		return nil
	}
	j := a.byPath[dir]
	if j == nil || j.held || j.isDatabase() || !j.acts() {
		j = &job{unit: &unit{paths: []string{dir}}, now: []snapshot.Entry{now}, target: []snapshot.Entry{now}}
	}
	a.opened[dir] = j
	return a.setMode(j, 0, now.Mode|0o700)
}

// close gives a folder its last mode. If it had to stay, that is the one that it was found with.
func (a *applier) close(dir string) error {
	j := a.opened[dir]
	if j == nil {
		return nil
	}
	i := slices.Index(j.paths, dir)
	want := j.target[i]
	if want.Kind != snapshot.Folder || j.held {
		want = j.found[i]
	}
	if j.now[i].Kind != snapshot.Folder || want.Kind != snapshot.Folder || j.now[i].Mode == want.Mode {
		return nil
	}
	err := a.setMode(j, i, want.Mode)
	if err != nil {
		j.conflict = err.Error()
	}
	return err
}

func (a *applier) setMode(j *job, i int, mode uint32) error {
	next := j.now[i]
	next.Mode = mode
	return a.move(j, i, next, func(dir int, name string) error { return snapshot.Chmod(dir, name, mode) })
}

// clear removes what must go, or cannot be replaced in one step. A database's WAL goes first,
// since beside another main file it would corrupt that.
func (a *applier) clear(j *job) error {
	acts := j.acts()
	for i, now := range slices.Backward(j.now) {
		want := j.target[i]
		stays := want.Kind != snapshot.Absent && (want.Kind == snapshot.Folder) == (now.Kind == snapshot.Folder) &&
			(i == 0 || now.Kind == snapshot.Folder)
		if !acts || stays || now.Kind == snapshot.Absent {
			continue
		}
		if err := a.move(j, i, snapshot.Entry{}, func(dir int, name string) error { return remove(dir, name, now) }); err != nil {
			return err
		}
	}
	return nil
}

// fill puts the target in place. Folders stay open until the end.
func (a *applier) fill(j *job) error {
	for i, want := range j.target {
		var err error
		switch {
		case want.Kind == snapshot.Folder && j.now[i].Kind == snapshot.Absent:
			a.opened[j.paths[i]] = j
			err = a.makeFolder(j, i)
		case j.now[i].Same(want):
		case want.Kind == snapshot.Folder:
			a.opened[j.paths[i]] = j
		default:
			err = a.replace(j, i)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *applier) makeFolder(j *job, i int) error {
	next := j.target[i]
	next.Mode = 0o700 | snapshot.Stat(path.Dir(j.paths[i])).Mode&inheritedMode
	return a.move(j, i, next, func(dir int, name string) error { return makeFolder(dir, name, next) })
}

func (a *applier) replace(j *job, i int) error {
	folder := path.Dir(j.paths[i])
	if !a.announced[folder] {
		anything := snapshot.Entry{Kind: snapshot.Unknown, Ctime: math.MaxInt64}
		if err := a.journal.Intend([]snapshot.Change{{Path: path.Join(folder, a.temporary), After: anything}}); err != nil {
			return err
		}
		a.announced[folder] = true
	}
	return plainly(snapshot.InFolderOf(j.paths[i], func(dir int, _ string) error {
		defer func() { _ = unix.Unlinkat(dir, a.temporary, 0) }()
		if err := create(dir, a.temporary, j.target[i]); err != nil {
			return err
		}
		return a.move(j, i, j.target[i], func(there int, name string) error { return unix.Renameat(dir, a.temporary, there, name) })
	}))
}

// move makes one change to one path, unless that has changed since it was looked at.
func (a *applier) move(j *job, i int, next snapshot.Entry, change func(dir int, name string) error) error {
	after := slices.Clone(j.now)
	after[i] = next
	beforeChange()
	if err := a.journal.Intend(j.changes(j.now, after)); err != nil {
		return err
	}
	beforeChange()
	return plainly(snapshot.InFolderOf(j.paths[i], func(dir int, name string) error {
		was, now := j.now[i], snapshot.StatAt(dir, name)
		if was.Kind == snapshot.Absent && now.Kind != snapshot.Absent && !isListed(j.paths[i]) {
			now = was // FUSE remembers a name for a while after it went under another spelling
		}
		// Ctime would move with a change to another of its hard links.
		if now.Kind != was.Kind || now.Kind != snapshot.Folder && (now.Inode != was.Inode || now.Mtime != was.Mtime || now.Mode != was.Mode) {
			return errors.New(changedSince)
		} else if err := change(dir, name); err != nil {
			return err
		}
		j.now = after
		return nil
	}))
}
