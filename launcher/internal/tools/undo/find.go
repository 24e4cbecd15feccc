// Package undo shows what a server changed in files, and takes it back.
package undo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// A Request is what the user named.
type Request struct {
	Words   []string // perhaps an ID or a server's name, and then paths
	Calls   []int
	Between bool // also what changed while no call was under way
}

// A Selection is a session, and the part of it that was asked for.
type Selection struct {
	*snapshot.Session
	Notes              []string // on other sessions
	steps              []step   // all of them
	paths              []string
	between, someCalls bool
}

type step struct {
	snapshot.Step
	changes []snapshot.Change
	chosen  bool
}

// ErrNone means that no session has changed anything.
var ErrNone = errors.New("no server with --undo has changed a file")

// Select finds what a request means. With no ID that is the last session to have changed anything,
// among those of the working folder if it has any.
func Select(ctx context.Context, r Request) (*Selection, error) {
	settle(ctx)
	sessions, words, err := candidates(r.Words)
	if err != nil {
		return nil, err
	} else if len(sessions) > 1 && r.Calls != nil { // a call's number must not lead to an older session
		s, err := likeliest(ctx, sessions, Request{}, words)
		if err != nil {
			return nil, err
		}
		sessions = []*snapshot.Session{s.Session}
	}
	return likeliest(ctx, sessions, r, words)
}

func likeliest(ctx context.Context, sessions []*snapshot.Session, r Request, words []string) (*Selection, error) {
	var best *Selection
	var firstErr error
	var notes []string
	for i, session := range sessions {
		if err := session.Peek(ctx); err != nil {
			ui.Warnf("cannot tell what has changed since the last call of %s: %v", session.ID, err)
		}
		s, err := choose(session, r, words)
		switch {
		case err != nil && !errors.As(err, new(ui.UsageError)):
			return nil, err
		case err != nil:
			firstErr = cmp.Or(firstErr, err)
		case s.count(func(st step) bool { return st.chosen }) > 0 || len(s.Unfinished) > 0:
			if s.Notes = notes; slices.ContainsFunc(sessions[i+1:], s.sharesChanges) {
				s.Notes = append(notes, "other sessions changed this folder too; mcp-box diff --list has their IDs")
			}
			return s, nil
		default:
			if best == nil || best.count(anyStep) == 0 && s.count(anyStep) > 0 {
				best = s
			}
			if p := s.firstExecuted(); p != "" && len(notes) < 3 {
				notes = append(notes, fmt.Sprintf("%s, which the host may execute, changed while %s ran later; see mcp-box diff %s",
					s.short(p), s.Server, s.ID))
			}
		}
	}
	if best == nil {
		return nil, cmp.Or(firstErr, ErrNone)
	}
	return best, nil
}

func (s *Selection) sharesChanges(other *snapshot.Session) bool {
	return slices.ContainsFunc(s.Paths(), func(p string) bool { return snapshot.Overlap(other.Folders, p) }) &&
		slices.ContainsFunc(other.Steps, func(st snapshot.Step) bool {
			if st.Between {
				return false
			}
			changes, _ := st.Changes()
			return len(changes) > 0
		})
}

func (s *Selection) firstExecuted() string {
	for _, st := range s.steps {
		for _, c := range s.shown(st) {
			if executed(c, s.folderOf(c.Path)) != "" {
				return c.Path
			}
		}
	}
	return ""
}

func anyStep(step) bool { return true }

func settle(ctx context.Context) {
	logs.CloseAbandoned()
	if err := snapshot.Settle(ctx); err != nil {
		ui.Warnf("%v", err)
	}
}

func readAll() (all []*snapshot.Session, err error) {
	for _, stored := range snapshot.List() {
		s, err := snapshot.Read(stored.ID)
		if err != nil {
			return nil, err
		} else if s.Server != "" {
			all = append(all, s)
		}
	}
	slices.SortStableFunc(all, func(a, b *snapshot.Session) int { return b.LastCall().Compare(a.LastCall()) })
	return all, nil
}

// candidates returns the sessions that the first word may name, the likeliest first, and the words that are paths.
func candidates(words []string) (sessions []*snapshot.Session, paths []string, err error) {
	all, err := readAll()
	if err != nil {
		return nil, nil, err
	} else if slices.Contains(words, "") {
		return nil, nil, ui.Usagef("an ID or a path is empty; leave it out")
	}
	only := func(from []*snapshot.Session, keep func(*snapshot.Session) bool) []*snapshot.Session {
		return slices.DeleteFunc(slices.Clone(from), func(s *snapshot.Session) bool { return !keep(s) })
	}
	sessions, paths = only(all, func(s *snapshot.Session) bool { return s.UndoOf == "" }), words
	if len(words) > 0 {
		word := words[0]
		named := only(all, func(s *snapshot.Session) bool { return s.Server == word })
		// A short word, such as "a" or "db", is more likely a path than the start of an ID.
		byID := only(all, func(s *snapshot.Session) bool { return len(word) >= 4 && strings.HasPrefix(s.ID, word) })
		switch {
		case len(named) > 0:
			sessions, paths = named, words[1:]
		case len(byID) == 1:
			return byID, words[1:], nil
		case len(byID) > 1:
			return nil, nil, ui.Usagef("%q matches %d sessions; give more of the ID", word, len(byID))
		case len(word) >= 4 && len(logs.Files(word)) > 0 || len(logs.OfServer(word)) > 0:
			return nil, nil, fmt.Errorf("%s has no snapshots: it had no --undo or no writable folder, or they were pruned; "+
				"if you mean a path, write ./%[1]s", word)
		}
	}
	here := realPath(".")
	if near := only(sessions, func(s *snapshot.Session) bool { return snapshot.Overlap(s.Folders, here) }); len(near) > 0 && len(paths) == 0 {
		sessions = near
	}
	return sessions, paths, nil
}

// realPath resolves the links above a path that may be gone, and not the path itself.
func realPath(p string) string {
	absolute := state.Absolute(p)
	if real, err := admit.Resolve(absolute); err == nil && (p == "." || path.Base(p) == "..") {
		return real
	}
	dir, _ := admit.Resolve(path.Dir(absolute))
	return path.Join(cmp.Or(dir, path.Dir(absolute)), path.Base(absolute))
}

func choose(session *snapshot.Session, r Request, words []string) (*Selection, error) {
	s := &Selection{Session: session, between: r.Between, someCalls: r.Calls != nil}
	for _, number := range r.Calls {
		if number < 1 || number > session.Calls() {
			return nil, ui.Usagef("%s has no call %d: it had %s; mcp-box diff lists them", s.name(), number, ui.Count(session.Calls(), "call"))
		}
	}
	asked := func(c snapshot.Call) bool { return slices.Contains(r.Calls, c.Number) }
	for _, st := range session.Steps {
		// With --call, --between adds the time after that call.
		wanted := r.Calls == nil || slices.ContainsFunc(st.Calls, asked) || st.Between && slices.Contains(r.Calls, st.After)
		changes, err := st.Changes()
		if err != nil && wanted {
			return nil, fmt.Errorf("%s: %w", s.name(), err)
		}
		if session.UndoOf != "" && session.Closed {
			changes = slices.DeleteFunc(slices.Clone(changes), func(c snapshot.Change) bool { return isTemporary(c.Path) })
		} else if session.UndoOf == "" {
			changes = withoutMereReads(changes)
		}
		s.steps = append(s.steps, step{st, changes, wanted && (!st.Between || r.Between)})
	}
	for _, word := range words {
		p, found := s.locate(word)
		if !found {
			return nil, ui.Usagef("%q is not a session, nor a path that %s changed; see mcp-box diff, and mcp-box diff --list", word, s.name())
		}
		s.paths = append(s.paths, p)
	}
	return s, nil
}

// locate takes a path as the shell means it, or else as diff shows it, or as the server saw it.
func (s *Selection) locate(word string) (string, bool) {
	meanings := []string{realPath(word)}
	if real, err := admit.Resolve(state.Absolute(word)); err == nil {
		meanings = append(meanings, real)
	}
	inside, seen := strings.CutPrefix(word, policy.WorkspaceDir+"/")
	for _, folder := range s.Paths() {
		if seen || !path.IsAbs(word) && !strings.HasPrefix(path.Clean(word)+"/", "./") && !strings.HasPrefix(word, "..") {
			meanings = append(meanings, path.Join(folder, inside))
		}
	}
	for _, p := range meanings {
		for _, st := range s.steps {
			if slices.ContainsFunc(st.changes, func(c snapshot.Change) bool { return policy.Within(c.Path, p) }) {
				return p, true
			}
		}
	}
	return "", false
}

func (s *Selection) includes(p string) bool {
	return s.paths == nil || slices.ContainsFunc(s.paths, func(asked string) bool { return policy.Within(p, asked) })
}

// count returns how many of the chosen paths changed in some steps.
func (s *Selection) count(in func(step) bool) int {
	paths := map[string]bool{}
	for _, st := range s.steps {
		if in(st) {
			for _, c := range s.shown(st) {
				paths[c.Path] = true
			}
		}
	}
	return len(paths)
}

// shown are a step's changes to the chosen paths, and to the other files of a chosen database.
func (s *Selection) shown(st step) (changes []snapshot.Change) {
	for _, c := range st.changes {
		if c.Real() && (s.includes(c.Path) || s.includes(snapshot.Family(c.Path)[0])) {
			changes = append(changes, c)
		}
	}
	return changes
}

func (s *Selection) name() string { return s.Server + " " + s.ID }

// short leaves the folder out of a path, if the session has only one.
func (s *Selection) short(p string) string {
	if len(s.Folders) != 1 {
		return p
	}
	return strings.TrimPrefix(p, s.Folders[0].Folder+"/")
}

// A Summary is one session in the list of them. Its JSON form is public.
type Summary struct {
	ID      string   `json:"id"`
	Server  string   `json:"server"`
	UndoOf  string   `json:"undo_of,omitempty"`
	Began   string   `json:"began"`
	Folders []string `json:"folders"`
	Calls   int      `json:"calls"`
	Changed int      `json:"changed"` // paths, in calls
	Between int      `json:"between"` // and between them
}

// List returns the sessions in which anything changed, the latest first.
func List(ctx context.Context) ([]Summary, error) {
	settle(ctx)
	all, err := readAll()
	list := []Summary{}
	for _, session := range all {
		s, err := choose(session, Request{}, nil)
		if err != nil {
			ui.Warnf("%v", err)
		} else if s.count(anyStep) > 0 {
			list = append(list, s.summary())
		}
	}
	return list, err
}

func (s *Selection) summary() Summary {
	return Summary{
		ID: s.ID, Server: s.Server, UndoOf: s.UndoOf, Began: stamp(s.Began), Folders: s.Paths(), Calls: s.Calls(),
		Changed: s.count(func(st step) bool { return !st.Between }), Between: s.count(func(st step) bool { return st.Between }),
	}
}
