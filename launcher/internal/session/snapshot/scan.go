package snapshot

import (
	"context"
	"math"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	maxDepth = 200
	maxPaths = 1_000_000
	longPath = 256 // bytes, for each of which a path counts once more
)

// A node is what was last seen at a path. Each scan brings the tree up to date, and a save then stores what changed.
type node struct {
	Entry
	children []node // by name
	locked   bool   // a folder of ours that could be read, and now cannot
	stale    bool   // the entry, or one below it, is not yet in a stored listing
}

// A scan finds what changed, and reads no file.
type scan struct {
	ctx     context.Context
	workers workers
	fences  fences
	// Files that changed after doubt are read again: a write through a shared mapping need not move their times.
	doubt int64

	paths, bytes, unread atomic.Int64 // the last two in bytes on disk
	locked               atomic.Pointer[string]
}

func (s *scan) root(n *node) {
	p := n.Name
	if doubt := s.doubt; doubt != math.MaxInt64 && hidesMappedWrites(p) {
		s.doubt = 0
		defer func() { s.doubt = doubt }()
	}
	if err := InFolderOf(p, func(dir int, name string) error {
		n.Name = name
		s.visit(dir, strings.TrimSuffix(p, "/"+name), n, nil, 0)
		return nil
	}); err != nil {
		n.become(missing(n.Name, err))
	}
	n.Name = p
}

func (n *node) become(e Entry) {
	if n.Entry != e {
		*n = node{Entry: e, stale: true}
	}
}

func (s *scan) visit(dir int, dirPath string, n *node, fenced map[string]fence, depth int) {
	now := StatAt(dir, n.Name)
	if f, found := fenced[n.Name]; found && now.Kind != Absent && (f.inode == 0 || f.inode == now.Inode) {
		n.become(Entry{Name: n.Name, Kind: now.Kind, Skip: f.skip})
		return
	}
	switch {
	case now.Kind == Folder:
		s.folder(dir, dirPath+"/"+n.Name, n, now, depth)
	case now.Skip == Unread && n.Settled && n.untouched(now) && n.Ctime < s.doubt:
	default:
		n.become(now)
	}
	if (n.Kind == File || n.Kind == Link) && n.Size <= MaxFile {
		s.bytes.Add(onDisk(n.Size))
		if n.Skip == Unread {
			s.unread.Add(onDisk(n.Size))
		}
	}
}

func (s *scan) folder(dir int, path string, n *node, now Entry, depth int) {
	skip := func(why Skip) {
		locked := why == Unreadable && int(now.UID) == os.Geteuid() && now.Mode&0o500 != 0o500 &&
			(n.locked || n.Kind == Folder && n.Skip == Saved)
		now.Skip, now.Settled = why, false
		if n.become(now); locked {
			n.locked = true
			s.locked.Store(&path)
		}
	}
	switch {
	case s.ctx.Err() != nil:
		return
	case depth > 0 && isSkippedFolder(path):
		skip(ByName)
		return
	case depth > maxDepth:
		skip(TooDeep)
		return
	}
	fd, err := unix.Openat(dir, n.Name, unix.O_RDONLY|unix.O_DIRECTORY|noFollow, 0)
	if err != nil {
		skip(Unreadable)
		return
	}
	defer unix.Close(fd)
	if StatAt(fd, ".").Kind != Folder { // it can be listed, and not entered
		skip(Unreadable)
		return
	}
	// File systems with rounded times may not move a folder's when its names change.
	if !n.Settled || !n.untouched(now) || now.hasRoundedTimes() {
		now.settle()
		names, err := Names(fd)
		if err != nil {
			skip(Unreadable)
			return
		}
		n.relist(now, names)
	}
	if n.locked = false; s.paths.Add(int64(len(n.children)*(1+len(path)/longPath))) > maxPaths {
		skip(TooMany)
		return
	}
	fenced := s.fences[path]
	s.workers.each(len(n.children), func(i int) { s.visit(fd, path, &n.children[i], fenced, depth+1) })
	n.stale = n.stale || slices.ContainsFunc(n.children, func(child node) bool { return child.stale })
}

// relist gives a folder a child for each name, and keeps what is known of those that it had.
func (n *node) relist(now Entry, names []string) {
	slices.Sort(names)
	names = slices.Compact(names) // a rename during the listing can show a name twice
	if now.Hash = n.Hash; n.Entry != now {
		n.Entry, n.stale = now, true
	}
	if slices.EqualFunc(n.children, names, func(child node, name string) bool { return child.Name == name }) {
		return
	}
	old := n.children
	n.children, n.stale = make([]node, len(names)), true
	for i, name := range names {
		for len(old) > 0 && old[0].Name < name {
			old = old[1:]
		}
		if n.children[i].Name = name; len(old) > 0 && old[0].Name == name {
			n.children[i] = old[0]
		}
	}
}
