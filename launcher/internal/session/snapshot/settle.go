package snapshot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

const (
	// pulse is how often a launcher shows, during a call, that it is alive.
	pulse = 50 * time.Millisecond
	// grace is how long after the last pulse a change still counts as the server's.
	// It is short, since undo leaves a later change alone, and so errs on the user's side.
	grace = 300 * time.Millisecond
)

// Overlap reports whether one of some folders is, holds or lies in the one at p.
func Overlap(folders []admit.Exposure, p string) bool {
	return slices.ContainsFunc(folders, func(e admit.Exposure) bool {
		return policy.Within(p, e.Folder) || policy.Within(e.Folder, p)
	})
}

// Settle takes the last snapshot for sessions whose launchers were killed: all of them, or those that overlap some folders.
func Settle(ctx context.Context, near ...admit.Exposure) (err error) {
	for _, id := range state.List(storePath(openDir)) {
		if failure := settle(ctx, id, near); failure != nil && !errors.Is(failure, state.ErrBusy) {
			err = errors.Join(err, fmt.Errorf("cannot tell what %s changed last: %w", id, failure))
		}
	}
	return err
}

func settle(ctx context.Context, id string, near []admit.Exposure) error {
	j, err := lockJournal(id)
	if err != nil {
		return err
	}
	defer j.file.Close()
	alive, unmarked := os.Stat(storePath(openDir, id))
	s, err := Read(id)
	switch {
	case err != nil:
		return err
	case unmarked != nil || len(s.lives) == 0 || s.Closed:
		return os.RemoveAll(storePath(openDir, id))
	case near != nil && !slices.ContainsFunc(near, func(e admit.Exposure) bool { return Overlap(s.Folders, e.Folder) }):
		return nil
	}
	l, cutoff := s.lives[len(s.lives)-1], alive.ModTime().Add(grace)
	time.Sleep(min(time.Until(cutoff), grace))
	if t := newTree(l.folders); l.first != (Hash{}) {
		t.wasWhole = true
		if _, err := j.snapshot(ctx, t, l.opened.Add(-time.Second), NewWriter); err != nil {
			return err
		}
	}
	if s.Unfinished != nil {
		if err := j.write(record{Event: done, Cutoff: cutoff}); err != nil {
			return err
		}
	}
	return j.finish(logs.LastWritten(id).Add(2 * time.Second)) // which a launcher keeps fresh while it has a sandbox
}

// keepAlive keeps the time of a session's mark current, until stop is called.
func keepAlive(id string) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	touch := func() { _ = os.Chtimes(storePath(openDir, id), time.Time{}, time.Now()) }
	touch()
	go func() {
		for tick := time.Tick(pulse); ; {
			select {
			case <-tick:
				touch()
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}

// LockUndo keeps an undo and the start of any sandbox that can write a folder apart. A start takes the lock shared.
func LockUndo(ctx context.Context, shared bool) (*os.File, error) {
	return state.Lock(ctx, "an undo", shared)
}
