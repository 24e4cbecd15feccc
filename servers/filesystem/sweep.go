//go:build linux

package main

import (
	"errors"
	"os"
	"syscall"
	"time"
)

const (
	// A directory with more names than this is swept only once, so that a write there does not cost a listing.
	sweepBatch = 1000
	// Where no lock can show that its writer lives, a draft is taken for dead once it is this old.
	abandonedAfter = 24 * time.Hour
)

// sweep removes the drafts that killed writers left in a directory.
func sweep(p place) {
	if _, done := p.root.sweptOnce.Load(p.rel); done || p.root.readOnly {
		return
	}
	dir, err := p.openDir()
	if err != nil {
		return
	}
	defer dir.Close()
	for {
		names, err := dir.Readdirnames(sweepBatch)
		for _, name := range names {
			if isDraftName(name) {
				removeIfAbandoned(p.join(name))
			}
		}
		if err != nil || len(names) < sweepBatch {
			return
		}
		p.root.sweptOnce.Store(p.rel, true)
	}
}

// removeIfAbandoned removes the draft at p unless its writer may be alive, and reports whether it did.
func removeIfAbandoned(p place) bool {
	info, err := p.root.Lstat(p.rel)
	if err != nil || p.root.readOnly || !info.IsDir() && !info.Mode().IsRegular() {
		return false
	}
	file, err := p.root.OpenFile(p.rel, os.O_RDONLY|neverWait, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	err = tryLock(file)
	if errors.Is(err, syscall.EWOULDBLOCK) || !isAt(file, p) {
		return false
	}
	changed := time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
	if (err != nil || isRemote(file)) && time.Since(changed) < abandonedAfter {
		return false
	}
	// Should a writer be alive after all, the rename makes it fail instead of publishing a half-deleted tree.
	taken := p.parent().join(draftName())
	return p.root.Rename(p.rel, taken.rel) == nil && p.root.RemoveAll(taken.rel) == nil
}
