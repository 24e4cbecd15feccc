//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// A transfer is a move between mounts, which rename refuses.
type transfer struct {
	from, to place
	items    []item // the source and all that it holds, each directory before its contents
}

// An item is something to move, as it was before the copy.
type item struct {
	fs.FileInfo
	rel string // below the source, which is "."
}

var errChanged = errors.New("it changed during the move")

// moveAcrossMounts copies from to a hidden name beside to, renames the finished copy, and then removes from.
func moveAcrossMounts(ctx context.Context, from, to place) error {
	if _, err := to.root.Lstat(to.rel); err == nil {
		return destinationExists(to)
	}
	t := &transfer{from: from, to: to}
	if err := t.list(ctx, ".", 0); err != nil {
		return fmt.Errorf("nothing was moved: %w", err)
	}
	if err := t.copy(ctx); err != nil {
		return fmt.Errorf("nothing was moved: %w", err)
	}
	return t.removeSource(ctx)
}

// list collects the items, and fails on one that could not be copied or removed.
func (t *transfer) list(ctx context.Context, rel string, depth int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p := t.from.join(rel)
	info, err := p.root.Lstat(p.rel)
	switch {
	case err != nil:
		return explain(err, p)
	case depth > maxDepth:
		return fmt.Errorf("%s is more than %d levels deep", t.from, maxDepth)
	case info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
		return fmt.Errorf("%s is a FIFO, socket or device, which cannot be moved to another mount", p)
	}
	if err := removable(p); err != nil {
		return fmt.Errorf("cannot remove %w", explainWrite(err, p))
	}
	t.items = append(t.items, item{info, rel})
	if !info.IsDir() {
		return nil
	}
	// Two mounts can show one directory, so the paths alone do not tell.
	target, err := t.to.root.Stat(t.to.parent().rel)
	if err == nil && os.SameFile(info, target) {
		return fmt.Errorf("%s cannot be moved into itself", t.from)
	}
	dir, err := openListed(p, info)
	if err != nil {
		return explain(err, p)
	}
	names, err := dir.Readdirnames(-1)
	dir.Close()
	if err != nil {
		return explain(err, p)
	}
	slices.Sort(names)
	for _, name := range names {
		if err := t.list(ctx, filepath.Join(rel, name), depth+1); err != nil {
			return err
		}
	}
	return nil
}

// removable returns the error that unlinking p would, as far as that can be told without trying.
func removable(p place) error {
	dir, err := p.parent().openDir()
	if err != nil {
		return err
	}
	defer dir.Close()
	fd := int(dir.Fd())
	if err := unix.Faccessat(fd, ".", unix.W_OK|unix.X_OK, 0); err != nil {
		return err
	}
	var parent, entry unix.Statx_t
	err = errors.Join(unix.Statx(fd, ".", 0, unix.STATX_BASIC_STATS, &parent),
		unix.Statx(fd, p.base(), unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS, &entry))
	if errors.Is(err, syscall.ENOSYS) {
		return nil
	}
	user := uint32(os.Geteuid())
	switch {
	case err != nil:
		return err
	case entry.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0:
		return syscall.EBUSY
	case (parent.Attributes|entry.Attributes)&(unix.STATX_ATTR_IMMUTABLE|unix.STATX_ATTR_APPEND) != 0:
		return syscall.EPERM
	case parent.Mode&unix.S_ISVTX != 0 && user != 0 && user != parent.Uid && user != entry.Uid:
		return syscall.EPERM
	}
	return nil
}

// removeSource removes only what was copied, so what another program has written since is not lost.
func (t *transfer) removeSource(ctx context.Context) error {
	var first error
	left := 0
	for _, it := range slices.Backward(t.items) {
		p := t.from.join(it.rel)
		err := it.remove(context.WithoutCancel(ctx), p) // once the copy has its name, the move is finished
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			continue
		}
		left++
		if first == nil {
			first = explainWrite(err, p)
		}
	}
	switch left {
	case 0:
		return nil
	case len(t.items):
		return fmt.Errorf("%s was copied to %s, but could not be removed, so both now exist: %w", t.from, t.to, first)
	}
	return fmt.Errorf("%s was copied to %s, but only partly removed; %d of its %d files and directories remain: %w",
		t.from, t.to, left, len(t.items), first)
}

func (it item) remove(ctx context.Context, p place) error {
	if it.rel != "." && it.Mode().IsRegular() { // the source itself is locked for the whole move
		unlock, err := lockEntry(ctx, p)
		if err != nil {
			return err
		}
		defer unlock()
	}
	now, err := p.root.Lstat(p.rel)
	if err != nil {
		return err
	}
	if !os.SameFile(now, it.FileInfo) || !it.IsDir() && !unchanged(it.FileInfo, now) {
		return errChanged
	}
	err = p.root.Remove(p.rel)
	if errors.Is(err, syscall.ENOTEMPTY) {
		return errChanged
	}
	return err
}
