package snapshot

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// A Session is what a journal says.
type Session struct {
	ID, Server string
	UndoOf     string // the session that it takes back, if it is an undo
	Folders    []admit.Exposure
	Began      time.Time
	Steps      []Step
	Unfinished []Call // those under way
	Closed     bool

	lives  []life
	trees  []Hash
	fences fences
	calls  int
	mark   Hash // where the next step begins
}

// A life is one of a session's sandboxes.
type life struct {
	folders         []admit.Exposure
	opened, started time.Time
	first, last     Hash
}

// A Step is a time during which the same calls were under way, or none was; or one change by an undo.
type Step struct {
	Calls   []Call
	Between bool
	After   int       // the number of the last call that had begun
	Time    time.Time // when it ended

	before, after Hash
	cutoff        time.Time
	moves         []Change
}

// Ended is the latest that the server can have made its changes.
func (s Step) Ended() time.Time { return cmp.Or(s.cutoff, s.Time) }

// Changes lists what differed after the step.
func (s Step) Changes() ([]Change, error) {
	if s.moves != nil {
		return s.moves, nil
	}
	var changes []Change
	c := comparison{visit: func(c Change) {
		if c.After.Kind == Unknown {
			c.After.Ctime = s.Ended().UnixNano()
		}
		if !c.Late || !s.Between { // or it was made once the sandbox had gone
			changes = append(changes, c)
		}
	}}
	if !s.cutoff.IsZero() {
		c.cutoff = s.cutoff.UnixNano()
	}
	err := c.of(s.before, s.after)
	if err != nil {
		return nil, fmt.Errorf("a snapshot cannot be used, since %w; name a later call with --call", err)
	}
	return changes, nil
}

// A Stored is a session's journal.
type Stored struct {
	ID      string
	Written time.Time
	size    int64
}

// List returns the store's sessions, the one that was written last first.
func List() (all []Stored) {
	for _, name := range state.List(storePath(sessionsDir)) {
		id, isJournal := strings.CutSuffix(name, ".jsonl")
		if info, err := os.Stat(journalPath(id)); isJournal && err == nil {
			all = append(all, Stored{id, info.ModTime(), info.Size()})
		}
	}
	slices.SortFunc(all, func(a, b Stored) int { return b.Written.Compare(a.Written) })
	return all
}

// Read opens a journal. A line that was cut short is passed over.
func Read(id string) (*Session, error) {
	file, err := os.Open(journalPath(id))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readSession(id, file)
}

func readSession(id string, text io.Reader) (*Session, error) {
	s := &Session{ID: id}
	for reader := bufio.NewReader(text); ; {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return s, nil
		} else if err != nil {
			return nil, err
		}
		var r record
		err = json.Unmarshal(line, &r)
		if r.Version > Format {
			return nil, tooNew(journalPath(id), r.Version)
		} else if err == nil && (r.Event == opened || len(s.lives) > 0) {
			s.apply(r)
		}
	}
}

func (s *Session) apply(r record) {
	if r.Event == opened {
		s.open(r)
	}
	l := &s.lives[len(s.lives)-1]
	switch r.Event {
	case started:
		l.started = r.Time
	case snapshotted:
		if l.last, s.trees = r.Tree, append(s.trees, r.Tree); l.first == (Hash{}) {
			l.first, s.mark = r.Tree, r.Tree
		}
	case called:
		s.endStep(r, l.last)
		s.Unfinished, s.calls = append(s.Unfinished, r.Call), max(s.calls, r.Call.Number)
	case answered:
		s.endStep(r, l.last)
		s.Unfinished = slices.DeleteFunc(s.Unfinished, func(c Call) bool { return c.Number == r.Call.Number })
	case done, closed:
		s.endStep(r, l.last)
		s.Unfinished, s.Closed = nil, r.Event == closed
	case moved:
		step := Step{Time: r.Time}
		for pairs, _ := decode(r.Entries); len(pairs) >= 2; pairs = pairs[2:] {
			step.moves = append(step.moves, Change{Path: pairs[0].Name, Before: pairs[0], After: pairs[1]})
		}
		s.Steps = append(s.Steps, step)
	}
}

func (s *Session) endStep(r record, at Hash) {
	if between := len(s.Unfinished) == 0; s.mark != at || r.Event == done {
		s.Steps = append(s.Steps, Step{
			Calls: slices.Clone(s.Unfinished), Between: between, After: s.calls, Time: r.Time, before: s.mark, after: at, cutoff: r.Cutoff,
		})
	}
	s.mark = at
}

// Peek adds what has changed since the last call, if the sandbox is still running. It records nothing.
func (s *Session) Peek(ctx context.Context) error {
	if s.Closed || s.Unfinished != nil || s.mark == (Hash{}) {
		return nil
	}
	w, err := newWriter(ctx)
	if err != nil {
		return err
	}
	defer w.Close()
	t := newTree(s.lives[len(s.lives)-1].folders)
	t.recall(w)
	now, err := t.take(ctx, w, time.Time{})
	if err == nil {
		s.endStep(record{Time: time.Now()}, now.Hash)
	}
	return err
}

func (s *Session) open(r record) {
	if len(s.lives) == 0 {
		s.Server, s.UndoOf, s.Began = r.Server, r.UndoOf, r.Time
	}
	s.lives, s.Unfinished, s.Closed = append(s.lives, life{folders: r.Folders, opened: r.Time}), nil, false
	s.mark = Hash{}
	for _, folder := range r.Folders {
		s.Folders = append(slices.DeleteFunc(s.Folders, func(old admit.Exposure) bool { return old.Folder == folder.Folder }), folder)
	}
}

// Calls counts them.
func (s *Session) Calls() int { return s.calls }

// LastCall is when its last call ended, or else when it began.
func (s *Session) LastCall() time.Time {
	for _, step := range slices.Backward(s.Steps) {
		if !step.Between {
			return step.Ended()
		}
	}
	return s.Began
}

// IsFenced reports whether a path was kept from any of its sandboxes.
func (s *Session) IsFenced(p string) bool {
	if s.fences == nil {
		var folders []admit.Exposure
		for _, l := range s.lives {
			folders = append(folders, l.folders...)
		}
		s.fences = fencesOf(folders)
	}
	_, fenced := s.fences[path.Dir(p)][path.Base(p)]
	return fenced
}

// Paths are its writable folders.
func (s *Session) Paths() []string {
	paths := []string{}
	for _, folder := range s.Folders {
		paths = append(paths, folder.Folder)
	}
	return paths
}

// Skipped says, by path, why the server could have changed something that cannot be brought back.
func (s *Session) Skipped() map[string]string {
	skipped := map[string]string{}
	note := func(h Hash, started time.Time) {
		_ = walk(h, func(p string, e Entry) bool { // Changes reports a damaged snapshot
			if e.Skip != Saved && !e.isFenced() {
				skipped[p] = e.Skip.String()
			} else if !started.IsZero() && e.Ctime > started.Add(-10*time.Millisecond).UnixNano() {
				skipped[p] = "it changed once the server had started, before the first snapshot reached it"
			}
			return true
		})
	}
	for i, l := range s.lives {
		if note(l.first, l.started); i == len(s.lives)-1 && l.last != l.first {
			note(l.last, time.Time{})
		}
	}
	return skipped
}
