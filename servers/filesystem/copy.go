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
	"syscall"

	"golang.org/x/sys/unix"
)

// copyChunk is how much is copied between two looks at whether the call was cancelled.
const copyChunk = 32 << 20

// copy makes the whole destination, or none of it.
func (t *transfer) copy(ctx context.Context) error {
	var err error
	switch top := t.items[0]; {
	case top.IsDir():
		return t.copyTree(ctx)
	case top.Mode().IsRegular():
		err = t.copyOneFile(ctx, top)
	default:
		err = copyLink(t.from, t.to, top) // a link is whole as soon as it exists
	}
	return t.copyError(".", err)
}

func (t *transfer) copyError(rel string, err error) error {
	switch {
	case err == nil:
		return nil
	case rel == "." && errors.Is(err, fs.ErrExist):
		return destinationExists(t.to)
	}
	return fmt.Errorf("cannot copy %s to %w", t.from.join(rel), explainWrite(err, t.to.join(rel)))
}

func (t *transfer) copyOneFile(ctx context.Context, it item) error {
	d, err := newDraft(t.to, 0o600)
	if err != nil {
		return err
	}
	defer d.discard()
	if err := fillFrom(ctx, d.File, t.from, it); err != nil {
		return err
	}
	if err := d.Sync(); err != nil {
		return err
	}
	if err := d.link(); err != nil {
		return err
	}
	if err := keepTimes(d.at, it); err != nil {
		return err
	}
	return t.publish(d)
}

func (t *transfer) copyTree(ctx context.Context) error {
	d, err := newDraftDirectory(t.to)
	if err != nil {
		return t.copyError(".", err)
	}
	defer d.discard()
	err = t.copyTo(ctx, d.at)
	if err == nil { // one wait for the whole tree, not one for each file
		err = t.copyError(".", unix.Syncfs(int(d.Fd())))
	}
	if err == nil {
		err = t.copyError(".", t.publish(d))
	}
	for _, it := range t.items {
		if err != nil && it.IsDir() { // it may already have a mode that keeps it from being emptied
			_ = d.at.root.Chmod(d.at.join(it.rel).rel, 0o700)
		}
	}
	return err
}

func (t *transfer) copyTo(ctx context.Context, temp place) error {
	copies := map[[2]uint64]place{} // of files with several hard links, by device and inode
	for _, it := range t.items[1:] {
		if err := ctx.Err(); err != nil {
			return err
		}
		from, to := t.from.join(it.rel), temp.join(it.rel)
		stat := it.Sys().(*syscall.Stat_t)
		id := [2]uint64{stat.Dev, stat.Ino}
		twin, linked := copies[id]
		var err error
		switch {
		case it.IsDir():
			err = to.root.Mkdir(to.rel, 0o700)
		case !it.Mode().IsRegular():
			err = copyLink(from, to, it)
		case linked:
			err = to.root.Link(twin.rel, to.rel)
			if err != nil { // the destination may have no hard links
				err = copyFile(ctx, from, to, it)
			}
		default:
			err = copyFile(ctx, from, to, it)
			if stat.Nlink > 1 {
				copies[id] = to
			}
		}
		if err != nil {
			return t.copyError(it.rel, err)
		}
	}
	// Directories are finished last, since filling one changes its time, and its mode may forbid that.
	for _, it := range slices.Backward(t.items) {
		if !it.IsDir() {
			continue
		}
		if err := finishDirectory(t.from.join(it.rel), temp.join(it.rel), it); err != nil {
			return t.copyError(it.rel, err)
		}
	}
	return nil
}

// publish gives the copy its name, and sees that on disk before the source is removed.
func (t *transfer) publish(d *draft) error {
	if err := d.publish(t.to); err != nil {
		return err
	}
	if dir, err := t.to.parent().openDir(); err == nil {
		_ = dir.Sync() // not every file system can
		dir.Close()
	}
	return nil
}

// openListed opens what was listed, and not a link or a FIFO that has taken its place.
func openListed(p place, listed fs.FileInfo) (*os.File, error) {
	file, err := p.root.OpenFile(p.rel, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	now, err := file.Stat()
	if err == nil && os.SameFile(now, listed) && now.Mode().Type() == listed.Mode().Type() {
		return file, nil
	}
	file.Close()
	return nil, errChanged
}

func copyFile(ctx context.Context, from, to place, it item) error {
	target, err := to.root.OpenFile(to.rel, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(fillFrom(ctx, target, from, it), target.Close()); err != nil {
		return err
	}
	return keepTimes(to, it)
}

// fillFrom gives target the contents and attributes of the item at from.
func fillFrom(ctx context.Context, target *os.File, from place, it item) error {
	source, err := openListed(from, it.FileInfo)
	if err != nil {
		return err
	}
	defer source.Close()
	for err == nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		_, err = io.CopyN(target, source, copyChunk)
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return keepAttributes(target, source, it)
}

func copyLink(from, to place, it item) error {
	target, err := from.root.Readlink(from.rel)
	if err != nil {
		return err
	}
	if err := to.root.Symlink(target, to.rel); err != nil {
		return err
	}
	stat := it.Sys().(*syscall.Stat_t)
	_ = to.root.Lchown(to.rel, int(stat.Uid), int(stat.Gid)) // as in keepAttributes
	// The link may already be the destination, which a failure must not leave behind.
	_ = keepTimes(to, it)
	return nil
}

func finishDirectory(from, to place, it item) error {
	source, err := openListed(from, it.FileInfo)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := to.openDir()
	if err != nil {
		return err
	}
	defer target.Close()
	if err := keepAttributes(target, source, it); err != nil {
		return err
	}
	return keepTimes(to, it)
}

// keepAttributes does as mv does: a copy that cannot be given to the owner stays ours, and does not run as us.
func keepAttributes(to, from *os.File, it item) error {
	mode, stat := it.Mode(), it.Sys().(*syscall.Stat_t)
	if err := to.Chown(int(stat.Uid), int(stat.Gid)); err != nil {
		_ = to.Chown(-1, int(stat.Gid))
		if !it.IsDir() {
			mode &^= fs.ModeSetuid | fs.ModeSetgid
		}
	}
	copyExtendedAttributes(to, from)
	return to.Chmod(mode)
}

// keepTimes does not use os.Root's Chtimes, which follows links.
func keepTimes(p place, it item) error {
	dir, err := p.parent().openDir()
	if err != nil {
		return err
	}
	defer dir.Close()
	stat := it.Sys().(*syscall.Stat_t)
	times := []unix.Timespec{unix.Timespec(stat.Atim), unix.Timespec(stat.Mtim)}
	return unix.UtimesNanoAt(int(dir.Fd()), p.base(), times, unix.AT_SYMLINK_NOFOLLOW)
}
