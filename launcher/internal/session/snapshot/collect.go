package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// A Collection says what to remove.
type Collection struct {
	Limits    Limits
	OlderThan time.Duration // none if zero
	All       bool
	DryRun    bool

	unasked bool  // by the user
	wanted  int64 // bytes to make room for
}

// Collect removes the oldest sessions until the store is within its limits, and the objects that no other needs.
// It never removes a session that is running or asleep.
func Collect(ctx context.Context, c Collection) (removed []string, err error) {
	if _, err := os.Stat(storePath()); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	lock, err := state.Lock(ctx, storeLock, false)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	logs.CloseAbandoned()
	k := &keeper{sizes: listObjects(), kept: map[Hash]bool{}, listed: map[Hash]bool{}}
	if removed, err = k.choose(c); err != nil || c.DryRun {
		return removed, err
	}
	for _, id := range removed {
		_ = os.Remove(storePath(openDir, id))
		if err := os.Remove(journalPath(id)); err != nil {
			return nil, state.Unwritable(err)
		}
	}
	return removed, k.sweep()
}

type keeper struct {
	sizes  map[Hash]int64 // of every object
	kept   map[Hash]bool
	listed map[Hash]bool // the folders whose contents are kept; a file may have the same bytes as a listing
	bytes  int64
}

func listObjects() map[Hash]int64 {
	sizes := map[Hash]int64{}
	for _, shard := range state.List(storePath(objectsDir)) {
		entries, _ := os.ReadDir(storePath(objectsDir, shard))
		for _, entry := range entries {
			var h Hash
			if info, err := entry.Info(); err == nil && h.UnmarshalText([]byte(shard+entry.Name())) == nil {
				sizes[h] = onDisk(info.Size())
			}
		}
	}
	return sizes
}

// choose keeps the live sessions, and then the newest that fit. It returns the others.
func (k *keeper) choose(c Collection) (others []string, err error) {
	var ended []Stored
	for _, stored := range List() {
		if !state.Claimed(stored.ID) && (!c.unasked || !stored.isPrecious(min(precious, c.Limits.Age()))) {
			ended = append(ended, stored)
		} else if _, err := k.keep(stored, 1<<62); err != nil {
			return nil, err
		}
	}
	most := forFiles(c.Limits.Size)
	if free, reserve := Free(); c.wanted > 0 {
		for size := range maps.Values(k.sizes) {
			free += size
		}
		if fits := min(most, free-reserve) - c.wanted; fits >= k.bytes { // or else removing them would not help
			most = fits - (fits-k.bytes)/10 // so that the next call need not collect again
		}
	}
	age := c.Limits.Age()
	if c.OlderThan > 0 {
		age = min(age, c.OlderThan)
	}
	for _, stored := range ended {
		fits := false
		if !c.All && time.Since(stored.Written) < age {
			if fits, err = k.keep(stored, most); err != nil {
				return nil, err
			}
		}
		if !fits {
			others = append(others, stored.ID)
		}
	}
	return others, nil
}

// precious is how long a session's changes stay whatever room is wanted, so that no server can push its own out.
const precious = 24 * time.Hour

func (stored Stored) isPrecious(age time.Duration) bool {
	if time.Since(stored.Written) > age {
		return false
	}
	s, err := Read(stored.ID)
	return err == nil && s.UndoOf == "" && (s.Unfinished != nil || slices.ContainsFunc(s.Steps, func(step Step) bool {
		if step.Between && s.calls == 0 {
			return false
		}
		changes, _ := step.Changes()
		return len(changes) > 0
	}))
}

// keep marks a session's objects, unless all that is kept would then be over most bytes.
func (k *keeper) keep(stored Stored, most int64) (fits bool, err error) {
	s, err := Read(stored.ID)
	if err != nil {
		return false, err
	}
	var added []Hash
	bytes := k.bytes + onDisk(stored.size)
	mark := func(hashes ...Hash) {
		for _, h := range hashes {
			if !k.kept[h] {
				k.kept[h], added, bytes = true, append(added, h), bytes+k.sizes[h]
			}
		}
	}
	var unreadable error
	note := func(err error) {
		if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, errListing) {
			unreadable = fmt.Errorf("cannot tell what %s needs, so nothing was removed: %w", s.ID, err)
		}
	}
	visit := func(_ string, e Entry) bool {
		if e.HasContent() {
			pieces, err := e.pieces()
			note(err)
			mark(append(pieces, e.Hash)...)
		}
		isNew := e.Kind == Folder && e.Skip == Saved && !k.listed[e.Hash]
		if isNew {
			k.listed[e.Hash] = true
			mark(e.Hash)
		}
		return isNew
	}
	for _, h := range s.trees {
		if visit("", Entry{Kind: Folder, Hash: h}) {
			note(walk(h, visit))
		}
	}
	for _, step := range s.Steps {
		for _, c := range step.moves {
			for _, e := range slices.DeleteFunc([]Entry{c.Before, c.After}, func(e Entry) bool { return !e.HasContent() }) {
				visit("", e)
			}
		}
	}
	if bytes <= most {
		k.bytes = bytes
		return true, unreadable
	}
	for _, h := range added {
		delete(k.kept, h)
		delete(k.listed, h)
	}
	return false, unreadable
}

func (k *keeper) sweep() error {
	for _, name := range state.List(storePath(latestDir)) { // first, since whoever finds one trusts that all of it is there
		if !k.listed[readLatest(storePath(latestDir, name))] {
			if err := os.Remove(storePath(latestDir, name)); err != nil {
				return state.Unwritable(err)
			}
		}
	}
	var failure error
	for h, size := range k.sizes {
		if k.kept[h] {
			continue
		} else if err := os.Remove(storePath(objectsDir, h.file())); err != nil {
			failure, k.bytes = state.Unwritable(err), k.bytes+size
		}
	}
	return errors.Join(failure, state.Write(storePath(usedFile), fmt.Sprint(k.bytes)), state.Write(storePath(sweptFile), ""))
}

// makeRoom reports whether the store was collected. Other sessions' snapshots can keep it from that.
func makeRoom(ctx context.Context, wanted int64) bool {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	before := Used()
	limits, err := ReadLimits()
	if err == nil {
		_, err = Collect(ctx, Collection{Limits: limits, unasked: true, wanted: wanted})
	}
	return err == nil && Used() < before
}

// collectDaily applies the age limit, if no one is using the store at the moment.
func collectDaily(ctx context.Context) {
	info, err := os.Stat(storePath(sweptFile))
	if err != nil {
		_ = state.Write(storePath(sweptFile), "") // the store is new
	} else if limits, err := ReadLimits(); err == nil && time.Since(info.ModTime()) > min(24*time.Hour, limits.Age()) {
		ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond) // for the lock
		defer cancel()
		_, _ = Collect(ctx, Collection{Limits: limits, unasked: true})
	}
}
