package snapshot

import (
	"context"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A save stores the files that a scan left unread, and the listings above them.
type save struct {
	ctx     context.Context
	workers workers
	writer  *Writer
	most    int64 // the size of the largest file that there is room for

	moved    atomic.Bool
	unsaved  atomic.Int64
	failure  atomic.Pointer[error] // of a file
	unlisted atomic.Pointer[error]
}

func (v *save) roots(top *node) error {
	if !top.stale {
		return nil
	}
	for i := range top.children {
		n := &top.children[i]
		p := n.Name
		if InFolderOf(p, func(dir int, name string) error { n.Name = name; v.node(dir, n); return nil }) != nil {
			v.node(-1, n)
		}
		n.Name = p
	}
	v.list(top)
	if err := v.unlisted.Load(); err != nil {
		return *err
	}
	return nil
}

// node is given -1 for a folder that has gone since the scan.
func (v *save) node(dir int, n *node) {
	switch {
	case !n.stale || v.ctx.Err() != nil:
	case n.Kind == Folder && n.Skip == Saved:
		fd, err := unix.Openat(dir, n.Name, unix.O_RDONLY|unix.O_DIRECTORY|noFollow, 0)
		if err == nil {
			defer unix.Close(fd)
		}
		v.workers.each(len(n.children), func(i int) { v.node(fd, &n.children[i]) })
		v.list(n)
	default:
		n.stale = false
		if n.Skip == Unread {
			v.file(dir, &n.Entry)
		}
	}
}

func (v *save) file(dir int, e *Entry) {
	switch {
	case e.Size > v.most && e.Size <= MaxFile:
		e.Skip = NoRoom
	case dir < 0:
		v.moved.Store(true)
	default:
		moved, err := v.writer.read(v.ctx, dir, e, MaxFile)
		if err != nil {
			v.failure.CompareAndSwap(nil, &err)
		} else if moved {
			v.moved.Store(true)
		}
	}
	if e.Skip == NoRoom {
		v.unsaved.Add(onDisk(e.Size))
	}
}

func (v *save) list(n *node) {
	listing := append(make([]byte, 0, 1+len(n.children)*(fixedPart+16)), Format)
	for i := range n.children {
		if child := &n.children[i]; child.stale {
			return // its own listing could not be stored
		} else if child.Kind != Absent {
			listing = child.appendTo(listing)
		}
	}
	var err error
	if n.Hash, err = v.writer.put(listing, true); err != nil {
		v.unlisted.CompareAndSwap(nil, &err)
	}
	n.stale = err != nil
}
