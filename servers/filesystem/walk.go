//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// maxDepth bounds a walk, which holds one open directory per level.
const maxDepth = 512

var (
	// maxEntries bounds the names of one directory, which are held in memory to be sorted.
	maxEntries = 1_000_000
	// searchTime bounds a walk, so that it answers before a client gives up.
	searchTime = 30 * time.Second

	errOutOfTime = errors.New("out of time")
)

// A directory is open for listing. It reaches its children by name from its
// own descriptor and never through a link, so a walk that starts inside a root
// stays there. os.Root would do the same, but at the cost of a stat per entry.
type directory struct{ *os.File }

func openDirectory(p place) (directory, error) {
	start, err := p.openDir()
	if err != nil {
		return directory{}, err
	}
	defer start.Close()
	return directory{start}.child(".")
}

func (d directory) child(name string) (directory, error) {
	file, err := d.open(name, unix.O_DIRECTORY)
	return directory{file}, err
}

func (d directory) open(name string, flags int) (*os.File, error) {
	for {
		fd, err := unix.Openat(int(d.Fd()), name, flags|unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err == nil {
			return os.NewFile(uintptr(fd), name), nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, err
		}
	}
}

// An entry takes less than half the memory of an fs.DirEntry.
type entry struct {
	name string
	kind fs.FileMode
}

// entries returns up to maxEntries of what the directory holds, in byte order, and whether that is all.
func (d directory) entries(ctx context.Context) (entries []entry, all bool, err error) {
	for len(entries) <= maxEntries && !all {
		if ctx.Err() != nil {
			return nil, false, context.Cause(ctx)
		}
		batch, err := d.ReadDir(4096)
		all = errors.Is(err, io.EOF)
		if err != nil && !all {
			return nil, false, err
		}
		entries = slices.Grow(entries, len(batch))
		for _, e := range batch {
			entries = append(entries, entry{e.Name(), e.Type()})
		}
	}
	entries = entries[:min(len(entries), maxEntries)]
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return entries, all, nil
}

// A stop is an entry that a walk has come to.
type stop struct {
	entry
	in    directory
	rel   string // its path from the start of the walk
	depth int    // 1 for the start's own entries
}

// A visitor may return fs.SkipDir to stay out of an entry, or fs.SkipAll to end the walk.
type visitor func(stop) error

// walk visits everything under p, each directory before its contents. The note says what it could not visit.
func walk(ctx context.Context, p place, visit visitor) (note string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, searchTime, errOutOfTime)
	defer cancel()
	start, err := openDirectory(p)
	if err != nil {
		return "", explain(err, p)
	}
	defer start.Close()
	w := walker{ctx: ctx, start: p, visit: visit}
	err = w.walk(start, "", 1)
	switch {
	case errors.Is(err, errOutOfTime):
		note = remark("Stopped after %v, at %s. What comes after it in order of name is missing: "+
			"call again on subdirectories.", searchTime, brief(p.join(w.reached).String()))
	case err != nil && !errors.Is(err, fs.SkipAll):
		return "", explain(err, p)
	}
	if w.unread > 0 {
		note += remark("Directories that could not be read: %d. The first is %s.", w.unread, w.firstUnread)
	}
	if w.crowded != "" {
		note += remark("%s has more than %d entries, and only that many were read. The others can be reached by "+
			"name; listing them needs another program, such as find.", brief(w.crowded), maxEntries)
	}
	return note, nil
}

type walker struct {
	ctx   context.Context
	start place
	visit visitor

	reached     string
	unread      int
	firstUnread string
	crowded     string // a directory with more than maxEntries
}

func (w *walker) walk(d directory, prefix string, depth int) error {
	entries, all, err := d.entries(w.ctx)
	switch {
	case err != nil && (depth == 1 || w.ctx.Err() != nil):
		return err
	case err != nil:
		return w.skip(strings.TrimSuffix(prefix, "/"), err)
	case !all:
		w.crowded = w.start.join(prefix).String()
	}
	for _, e := range entries {
		if w.ctx.Err() != nil {
			return context.Cause(w.ctx)
		}
		at := stop{e, d, prefix + e.name, depth}
		if isDraftName(e.name) && removeIfAbandoned(w.start.join(at.rel)) {
			continue
		}
		w.reached = at.rel
		err := w.visit(at)
		if err == nil && e.kind.IsDir() {
			err = w.descend(at)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

func (w *walker) descend(at stop) error {
	if at.depth >= maxDepth {
		return w.skip(at.rel, fmt.Errorf("more than %d levels deep", maxDepth))
	}
	d, err := at.in.child(at.name)
	if err != nil {
		return w.skip(at.rel, err)
	}
	defer d.Close()
	return w.walk(d, at.rel+"/", at.depth+1)
}

func (w *walker) skip(rel string, why error) error {
	w.unread++
	if w.unread == 1 {
		w.firstUnread = fmt.Sprintf("%s (%v)", brief(rel), why)
	}
	return fs.SkipDir
}

// brief makes a path fit for a note.
func brief(path string) string { return serve.Head(printable(path), 200) }
