package snapshot

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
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
	Unfinished []Call // those whose step has not ended
	Closed     bool

	lives []life
	trees []Hash
	calls int
}

// A life is one of a session's sandboxes.
type life struct {
	folders         []admit.Exposure
	opened, started time.Time
	first, last     Hash
}

// A Step is the time of some calls that overlap, or the time between calls, or one change by an undo.
type Step struct {
	Calls   []Call
	Between bool
	Time    time.Time // when it ended

	before, after Hash
	cutoff        time.Time
	moves         []Change
}

// Changes lists what differed after the step.
func (s Step) Changes() ([]Change, error) {
	if s.moves != nil {
		return s.moves, nil
	}
	changes, err := compare(s.before, s.after)
	for i := range changes {
		c := &changes[i]
		c.Late = !s.cutoff.IsZero() && c.After.Ctime > s.cutoff.UnixNano() && c.Real()
		if c.After.Kind == Unknown {
			c.After.Ctime = s.Time.UnixNano()
			if !s.cutoff.IsZero() {
				c.After.Ctime = s.cutoff.UnixNano()
			}
		}
	}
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
	var mark Hash // where the next step begins
	for reader := bufio.NewReader(text); ; {
		line, err := reader.ReadBytes('\n')
		if err == io.EOF {
			return s, nil
		} else if err != nil {
			return nil, err
		}
		var r record
		err = json.Unmarshal(line, &r)
		if r.Version > Format {
			return nil, tooNew(journalPath(id), r.Version)
		} else if err == nil && (r.Event == opened || len(s.lives) > 0) {
			s.apply(r, &mark)
		}
	}
}

func (s *Session) apply(r record, mark *Hash) {
	if r.Event == opened {
		s.open(r)
	}
	l := &s.lives[len(s.lives)-1]
	endStep := func(step Step) {
		step.Time, step.before, step.after = r.Time, *mark, l.last
		if *mark != l.last || !step.Between {
			s.Steps = append(s.Steps, step)
		}
		*mark = l.last
	}
	switch r.Event {
	case opened:
		*mark = Hash{}
	case started:
		l.started = r.Time
	case snapshotted:
		if l.last, s.trees = r.Tree, append(s.trees, r.Tree); l.first == (Hash{}) {
			l.first, *mark = r.Tree, r.Tree
		}
	case called:
		if s.Unfinished == nil {
			endStep(Step{Between: true})
		}
		s.Unfinished, s.calls = append(s.Unfinished, r.Call), max(s.calls, r.Call.Number)
	case done:
		endStep(Step{Calls: s.Unfinished, cutoff: r.Cutoff})
		s.Unfinished = nil
	case moved:
		step := Step{Time: r.Time}
		for pairs, _ := decode(r.Entries); len(pairs) >= 2; pairs = pairs[2:] {
			step.moves = append(step.moves, Change{Path: pairs[0].Name, Before: pairs[0], After: pairs[1]})
		}
		s.Steps = append(s.Steps, step)
	case closed:
		endStep(Step{Between: true})
		s.Closed = true
	}
}

func (s *Session) open(r record) {
	if len(s.lives) == 0 {
		s.Server, s.UndoOf, s.Began = r.Server, r.UndoOf, r.Time
	}
	s.lives, s.Unfinished, s.Closed = append(s.lives, life{folders: r.Folders, opened: r.Time}), nil, false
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
			return cmp.Or(step.cutoff, step.Time)
		}
	}
	return s.Began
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
