package undo

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// A Plan is what an undo would do.
type Plan struct {
	selection *Selection
	jobs      []*job // a folder's comes before those of what is in it
	byPath    map[string]*job
	all       map[string]*unit // chosen or not
	spellings spellings
	isApplied bool
	Writers   []Writer
	Blocked   error // why it cannot be carried out now
	Notes     []string
}

// A job takes one unit from what it is now to its target.
type job struct {
	*unit
	found, now, target []snapshot.Entry
	held               bool   // it stays as it is
	conflict           string // why it is not all taken back
}

func (j *job) hold(why string) { j.target, j.held, j.conflict = j.now, true, why }

func (j *job) wasLocked() bool {
	last := j.moves[len(j.moves)-1].after[0]
	return last.Kind == snapshot.Folder && last.Skip == snapshot.Unreadable
}

func (j *job) acts() bool { return !identical(j.now, j.target) }

// An Item is one path. Its JSON form is public.
type Item struct {
	Path   string `json:"path"`
	Action string `json:"action,omitempty"` // restore or delete
	Reason string `json:"reason,omitempty"` // of a conflict
}

// NewPlan looks at the files. It changes none of the user's.
func NewPlan(ctx context.Context, s *Selection) (p *Plan, err error) {
	p = &Plan{selection: s, byPath: map[string]*job{}, spellings: spellings{}}
	p.Writers, p.Blocked = writers(s.Folders)
	var chosen map[string]*unit
	if p.all, chosen, err = s.units(); err != nil {
		return nil, err
	}
	w, err := snapshot.NewWriter(ctx)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	for _, key := range slices.Sorted(maps.Keys(chosen)) {
		if p.add(chosen[key]).decide(ctx, w, p.spellings, s.between); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	p.holdWhatMustStay()
	p.explain()
	return p, nil
}

func (p *Plan) add(u *unit) *job {
	j := &job{unit: u}
	p.jobs = append(p.jobs, j)
	for _, path := range j.paths {
		p.byPath[path] = j
	}
	return j
}

// units returns all that changed in the chosen steps, and those to take back.
// If the last undo of this session was cut off, what that left half done is among them.
func (s *Selection) units() (all, chosen map[string]*unit, err error) {
	halfDone, err := s.unfinishedUndos()
	steps := slices.Concat(slices.DeleteFunc(slices.Clone(s.steps), func(st step) bool { return !st.chosen }), halfDone)
	slices.SortStableFunc(steps, func(a, b step) int { return a.Time.Compare(b.Time) })
	all, chosen = unitsOf(steps), unitsOf(halfDone)
	for key, u := range all {
		if !slices.ContainsFunc(u.paths, s.includes) {
			continue
		}
		chosen[key] = u
		for dir := path.Dir(key); s.paths != nil && dir != "/"; dir = path.Dir(dir) {
			above := all[dir]
			if above != nil && above.moves[0].before[0].Kind == snapshot.Folder && snapshot.Stat(dir).Kind != snapshot.Folder {
				chosen[dir] = above
			}
		}
	}
	return all, chosen, err
}

func (s *Selection) unfinishedUndos() (steps []step, err error) {
	sessions, err := readAll()
	for _, u := range sessions { // the latest first
		if u.UndoOf != s.ID {
			continue
		} else if u.Closed {
			break
		}
		for _, st := range u.Steps {
			changes, _ := st.Changes() // which are in the journal itself
			steps = append(steps, step{st, changes, true})
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return a.Time.Compare(b.Time) })
	return steps, err
}

// decide looks at the unit, and works out its target.
func (j *job) decide(ctx context.Context, w *snapshot.Writer, spelling spellings, late bool) {
	j.now = nil
	for _, path := range j.paths {
		now := w.Look(ctx, path, snapshot.MaxFile)
		if now.Kind != snapshot.Absent && spelling.differs(path) {
			now = snapshot.Entry{}
		}
		j.now = append(j.now, now)
	}
	j.found = slices.Clone(j.now)
	// One that was too large to save, and that the user has since removed, is in the way no more.
	if last := j.moves[len(j.moves)-1].after; j.now[0].Kind == snapshot.Absent && last[0].Kind == snapshot.File && !last[0].HasContent() {
		j.target, j.conflict = j.rewind(slices.Concat(last[:1], j.now[1:]), late)
	} else {
		j.target, j.conflict = j.rewind(j.now, late)
	}
	for i, want := range j.target {
		switch now := j.now[i]; {
		case want.Same(now), want.Kind == snapshot.Absent:
		case want.Kind == snapshot.Folder && now.Kind == snapshot.Folder && want.Skip != snapshot.ByName: // just its mode
		case want.Skip != snapshot.Saved:
			j.hold(fmt.Sprintf("it was not saved, since %v", want.Skip))
			return
		}
	}
	if j.conflict != "" && j.now[0].Kind == snapshot.Unknown {
		j.conflict = "its folder cannot be read; open that with chmod u+rx"
	} else if j.conflict == changedSince && j.now[0].Kind == snapshot.Absent {
		j.conflict = "it has been moved or removed since"
	}
}

func (p *Plan) explain() {
	s := p.selection
	for _, st := range s.steps {
		if st.chosen && len(st.Calls) > 1 && s.someCalls && len(s.shown(st)) > 0 {
			p.Notes = append(p.Notes, describeCalls(st.Calls)+" overlapped, and all that changed meanwhile goes back")
		}
	}
	if slices.ContainsFunc(p.jobs, func(j *job) bool { return j.acts() && j.wasLocked() }) {
		p.Notes = append(p.Notes, "what the server added to a folder that it then locked is deleted too")
	}
	p.Notes = append(p.Notes, s.Notes...)
	if n := s.count(func(st step) bool { return st.Between }); n > 0 && !s.between {
		p.Notes = append(p.Notes, betweenNote(n, "takes those back too"))
	}
	if len(s.Unfinished) > 0 && state.Claimed(s.ID) {
		p.Notes = append(p.Notes, describeCalls(s.Unfinished)+" must end before its changes can be taken back")
	}
}

func betweenNote(n int, effect string) string {
	return fmt.Sprintf("%s changed while no call was under way, by you or by the server in the background; --between %s",
		ui.Count(n, "path"), effect)
}

// Items returns what would change, and the conflicts.
func (p *Plan) Items() (changes, conflicts []Item) {
	return p.items(func(j *job) ([]snapshot.Entry, []snapshot.Entry) { return j.now, j.target })
}

func (p *Plan) items(ends func(*job) (from, to []snapshot.Entry)) (changes, conflicts []Item) {
	changes, conflicts = []Item{}, []Item{}
	for _, j := range p.jobs {
		from, to := ends(j)
		for i, path := range j.paths {
			if !from[i].Same(to[i]) {
				action := map[bool]string{true: "delete", false: "restore"}[to[i].Kind == snapshot.Absent]
				changes = append(changes, Item{Path: snapshot.Spelled(path), Action: action})
			}
		}
		if j.conflict != "" {
			conflicts = append(conflicts, Item{Path: snapshot.Spelled(j.paths[0]), Reason: j.conflict})
		}
	}
	return changes, conflicts
}

// Rows is a table of items, for people.
func (p *Plan) Rows(items []Item) (rows [][]string) {
	for _, item := range items {
		rows = append(rows, []string{"  " + cmp.Or(item.Action, "conflict"), p.selection.short(item.Path), item.Reason})
	}
	return rows
}
