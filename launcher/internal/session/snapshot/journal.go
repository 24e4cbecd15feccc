package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// The events of a journal. Each of a session's sandboxes has its own run of them, from opened to closed.
const (
	opened      = "open"     // Version, Server and Folders; for an undo, UndoOf
	started     = "start"    // the server's code has begun to run
	snapshotted = "snapshot" // Tree
	called      = "call"     // Call, which begins at the last snapshot
	answered    = "answer"   // Call ends at the last snapshot, while others are under way
	done        = "done"     // All calls end at the last snapshot. Cutoff is set if that came late.
	moved       = "move"     // Entries: an undo is about to make these changes
	closed      = "close"    // Cutoff is set if the last snapshot came late
)

type record struct {
	Event   string           `json:"event"`
	Time    time.Time        `json:"time"`
	Version int              `json:"version,omitempty"`
	Server  string           `json:"server,omitempty"`
	Folders []admit.Exposure `json:"folders,omitempty"`
	UndoOf  string           `json:"undo_of,omitempty"`
	Tree    Hash             `json:"tree,omitzero"`
	Call    Call             `json:"call,omitzero"`
	Cutoff  time.Time        `json:"cutoff,omitzero"`
	Entries []byte           `json:"entries,omitempty"` // a listing of pairs, before and after, with paths for names
}

// A Call is a tool call, or a command. Its JSON form is public.
type Call struct {
	Number    int    `json:"number"`
	Tool      string `json:"tool"`
	Arguments string `json:"arguments"`
}

func journalPath(id string) string { return storePath(sessionsDir, id+".jsonl") }

// A journal is the open file of a session, which is locked while someone writes it.
type journal struct {
	id     string
	file   *os.File
	latest Hash
}

// lockJournal returns state.ErrBusy if someone else has it.
func lockJournal(id string) (*journal, error) {
	file, err := state.Open(journalPath(id), os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return nil, err
	}
	if err := state.Flock(file, unix.LOCK_EX); err != nil {
		_ = file.Close()
		return nil, err
	}
	return &journal{id: id, file: file}, nil
}

func (j *journal) write(r record) error {
	if _, err := os.Stat(j.file.Name()); err != nil {
		return fmt.Errorf("the snapshots in %s were removed; start the server again", storePath())
	}
	r.Time = cmp.Or(r.Time, time.Now()).UTC()
	line, _ := json.Marshal(r)
	// The line ending comes first too, in case the last line was cut short.
	_, err := fmt.Fprintf(j.file, "\n%s\n", line)
	return state.Unwritable(err)
}

// snapshot takes one and records it. If there is no room, it has old sessions make some, and tries again.
func (j *journal) snapshot(ctx context.Context, t *tree, doubt time.Time, open func(context.Context) (*Writer, error)) (taken, error) {
	try := func() (taken, error) {
		w, err := open(ctx)
		if err != nil {
			return taken{}, err
		}
		defer w.Close()
		if t.top.Hash == (Hash{}) {
			t.recall(w)
		}
		result, err := t.take(ctx, w, doubt)
		if err == nil && result.Hash != j.latest {
			if err = j.write(record{Event: snapshotted, Tree: result.Hash}); err == nil {
				j.latest = result.Hash
				t.remember(j.latest)
			}
		}
		if err != nil {
			t.forget() // no journal keeps what it has just stored from being collected
		}
		return result, err
	}
	result, err := try()
	if result.wanted > 0 && makeRoom(ctx, result.wanted) {
		return try()
	}
	return result, err
}

// markOpen lets Settle find a session without reading every journal.
func markOpen(id string) error {
	file, err := state.Open(storePath(openDir, id), os.O_WRONLY)
	if err != nil {
		return err
	}
	return file.Close()
}

// finish ends the records of one sandbox.
func (j *journal) finish(cutoff time.Time) error {
	err := j.write(record{Event: closed, Cutoff: cutoff})
	if err == nil {
		_ = os.Remove(storePath(openDir, j.id))
	}
	return err
}

// An Undoing is the journal of an undo. Each change is in it before it is made, so that it can be taken back too.
type Undoing struct{ journal *journal }

// BeginUndo starts the journal of an undo of s.
func BeginUndo(id string, s *Session) (*Undoing, error) {
	j, err := lockJournal(id)
	if err != nil {
		return nil, err
	}
	if err := j.write(record{Event: opened, Version: Format, Server: UndoName, Folders: s.Folders, UndoOf: s.ID}); err != nil {
		return nil, errors.Join(err, j.file.Close())
	}
	return &Undoing{j}, nil
}

// UndoName stands for the server in the records of an undo. No server of a spec can have it.
const UndoName = "(undo)"

// Intend records changes that are about to be made.
func (u *Undoing) Intend(changes []Change) error {
	pairs := []byte{Format}
	for _, c := range changes {
		c.Before.Name, c.After.Name = c.Path, ""
		pairs = c.After.appendTo(c.Before.appendTo(pairs))
	}
	return u.journal.write(record{Event: moved, Entries: pairs})
}

// End closes the journal. whole says that nothing was left half done.
func (u *Undoing) End(whole bool) {
	if whole {
		_ = u.journal.finish(time.Time{})
	}
	_ = u.journal.file.Close()
}
