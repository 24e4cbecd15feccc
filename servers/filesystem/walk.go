//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// maxDepth bounds a walk, which holds one open directory per level.
const maxDepth = 512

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
	for {
		fd, err := unix.Openat(int(d.Fd()), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err == nil {
			return directory{os.NewFile(uintptr(fd), name)}, nil
		}
		if !errors.Is(err, unix.EINTR) {
			return directory{}, err
		}
	}
}

// entries returns what the directory holds, in byte order.
func (d directory) entries() ([]fs.DirEntry, error) {
	entries, err := d.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// A visitor sees an entry, its path from the start of the walk, and its depth,
// which is 1 for the start's own entries. It may return fs.SkipDir to stay out
// of that entry or fs.SkipAll to end the walk.
type visitor func(entry fs.DirEntry, rel string, depth int) error

// walk visits everything under p, each directory before its contents. The note
// is empty unless some directories could not be read.
func walk(ctx context.Context, p place, visit visitor) (note string, err error) {
	start, err := openDirectory(p)
	if err != nil {
		return "", explain(err, p)
	}
	defer start.Close()
	entries, err := start.entries()
	if err != nil {
		return "", explain(err, p)
	}
	w := walker{ctx: ctx, visit: visit}
	if err := w.walk(start, entries, "", 1); err != nil && !errors.Is(err, fs.SkipAll) {
		return "", err
	}
	if w.unread > 0 {
		note = fmt.Sprintf("\n\n[Directories that could not be read: %d. The first is %s.]", w.unread, w.firstUnread)
	}
	return note, nil
}

type walker struct {
	ctx         context.Context
	visit       visitor
	unread      int
	firstUnread string
}

func (w *walker) walk(d directory, entries []fs.DirEntry, dir string, depth int) error {
	for _, entry := range entries {
		rel := dir + entry.Name()
		err := w.ctx.Err()
		if err == nil {
			err = w.visit(entry, rel, depth)
		}
		if err == nil && entry.IsDir() {
			err = w.descend(d, entry.Name(), rel, depth+1)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

func (w *walker) descend(parent directory, name, rel string, depth int) error {
	if depth > maxDepth {
		return w.skip(rel, fmt.Errorf("more than %d levels deep", maxDepth))
	}
	d, err := parent.child(name)
	if err != nil {
		return w.skip(rel, err)
	}
	defer d.Close()
	entries, err := d.entries()
	if err != nil {
		return w.skip(rel, err)
	}
	return w.walk(d, entries, rel+"/", depth)
}

func (w *walker) skip(rel string, why error) error {
	if w.unread++; w.unread == 1 {
		w.firstUnread = fmt.Sprintf("%s (%v)", serve.Head(printable(rel), 200), why)
	}
	return fs.SkipDir
}
