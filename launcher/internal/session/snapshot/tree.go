package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
)

// A tree is a sandbox's writable folders, as they were last seen.
type tree struct {
	top      node // its children are the folders, and have whole paths for names
	roots    []string
	fences   fences
	gentle   func() bool // see workers
	bytes    int64       // of its files, at the last snapshot that saved them all
	wasWhole bool        // there has been such a snapshot
}

func newTree(folders []admit.Exposure) *tree {
	t := &tree{fences: fencesOf(folders)}
	t.roots = t.fences.roots(folders)
	t.forget()
	return t
}

func (t *tree) forget() {
	t.top, t.bytes = node{Entry: Entry{Kind: Folder}, stale: true}, 0
	for _, root := range t.roots {
		t.top.children = append(t.top.children, node{Entry: Entry{Name: root}})
	}
}

func (t *tree) scan(ctx context.Context, w workers, doubt time.Time) *scan {
	s := &scan{ctx: ctx, workers: w, fences: t.fences, doubt: math.MaxInt64}
	if !doubt.IsZero() {
		s.doubt = doubt.UnixNano()
	}
	for i := range t.top.children {
		s.root(&t.top.children[i])
		t.top.stale = t.top.stale || t.top.children[i].stale
	}
	return s
}

// check says why no store of this size can hold what was scanned.
func (t *tree) check(s *scan, limit int64) error {
	roots := strings.Join(t.roots, " and ")
	if locked := s.locked.Load(); locked != nil {
		return fmt.Errorf("%s can no longer be read; open it with chmod u+rx, or take that back with mcp-box undo", *locked)
	} else if s.paths.Load() > maxPaths {
		return fmt.Errorf("there are over 1,000,000 paths in %s; mount a narrower folder", roots)
	} else if s.bytes.Load() > forFiles(limit) {
		return fmt.Errorf("the files in %s take %s, and snapshots have room for %s; mount a narrower folder, or raise "+
			"the limit with mcp-box prune --undo-size", roots,
			units.BytesSize(float64(s.bytes.Load())), units.BytesSize(float64(forFiles(limit))))
	}
	return nil
}

// Fits says why no snapshot of these folders could be taken, if that is so.
func Fits(ctx context.Context, paths []string) error {
	var folders []admit.Exposure
	for _, p := range paths {
		git := admit.Withheld{Path: p + "/.git"}
		folders = append(folders, admit.Exposure{Folder: p, Withheld: []admit.Withheld{git}})
	}
	limits, err := ReadLimits()
	w, dismiss := hire(nil)
	defer dismiss()
	t := newTree(folders)
	return cmp.Or(err, t.check(t.scan(ctx, w, time.Time{}), limits.Size))
}

// taken is the outcome of a snapshot that was stored.
type taken struct {
	Hash
	// lacking says why files are unsaved that should not be. The snapshot still shows what changed.
	lacking error
	wanted  int64 // bytes, if more room would mend that
}

// take stores the folders as they are.
func (t *tree) take(ctx context.Context, w *Writer, doubt time.Time) (taken, error) {
	workers, dismiss := hire(t.gentle)
	defer dismiss()
	for again := true; ; again, doubt = false, (time.Time{}) { // once more, for files that moved
		s := t.scan(ctx, workers, doubt)
		result := taken{lacking: t.check(s, w.room.limit)}
		v := &save{ctx: ctx, workers: workers, writer: w}
		// What is new is at least what the folders have grown by, so that much need not be copied to find out.
		if free, reserve := Free(); result.lacking == nil && min(s.bytes.Load()-t.bytes, s.unread.Load()) > max(free-reserve, 0) {
			result.lacking = diskFull()
		}
		if v.most = MaxFile; result.lacking != nil && t.wasWhole { // so that one large file does not hide the rest
			v.most = Piece
		} else if result.lacking != nil {
			v.most = -1
		}
		err := v.roots(&t.top)
		if failure := v.failure.Load(); failure != nil {
			result.lacking = cmp.Or(result.lacking, *failure)
		}
		if result.Hash = t.top.Hash; errors.As(cmp.Or(err, result.lacking), new(roomError)) {
			result.wanted = v.unsaved.Load() + 1
		} else if result.lacking == nil {
			t.bytes, t.wasWhole = s.bytes.Load(), true
		}
		if err = cmp.Or(context.Cause(ctx), err); err != nil || result.lacking != nil || !v.moved.Load() || !again {
			return result, err
		}
	}
}
