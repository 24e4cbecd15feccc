// Package snapshot records what a sandbox's writable folders held before and after each call.
//
// A snapshot is a tree of objects in the state folder, each named by its SHA-256: pieces of files, and
// listings of folders. A session's journal says when each was taken. The folders are only read, and as
// a hostile server may have arranged them: no link is followed, and nothing but a plain file is opened.
package snapshot

import (
	"encoding/binary"
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// Format is the version of journals and listings. Every earlier one must stay readable.
const Format = 1

// Kind is what is at a path. Its values are stored.
type Kind uint8

// The kinds.
const (
	Absent Kind = iota
	File
	Folder
	Link
	Special // a pipe, a socket or a device
	Unknown // it lies in a folder that could not be read
)

func (k Kind) String() string {
	return [...]string{"absent", "file", "folder", "link", "special", "unknown"}[k]
}

// Skip says why an entry's content is not in the store. Its values are stored.
type Skip uint8

// The reasons.
const (
	Saved Skip = iota
	Unread
	ByName
	TooLarge
	Unreadable
	NotAFile
	Mounted
	Covered
	TooDeep
	TooMany
	NoRoom
)

func (s Skip) String() string {
	return [...]string{
		Saved: "", Unread: "it kept changing", ByName: "it is a folder of packages or caches",
		TooLarge: "it is over 256 MiB", Unreadable: "it cannot be read", NotAFile: "it is a pipe, a socket or a device",
		Mounted: "it is another file system", Covered: "the server cannot change it",
		TooDeep: "it is over 200 folders deep", TooMany: "there were over 1,000,000 paths", NoRoom: "there was no room for it",
	}[s]
}

// An Entry is the state of one path.
type Entry struct {
	Name string
	Kind Kind
	Skip Skip
	// Settled means that any later change will move Ctime, so the content need not be read again until then.
	Settled        bool
	Database       bool // it starts as SQLite's do
	Mode, UID, GID uint32
	Size           int64
	Inode          uint64
	Mtime, Ctime   int64 // in nanoseconds
	Hash           Hash  // of a file's content, a link's target or a folder's listing
}

// Same reports whether two entries are alike to their user. For folders, that leaves out what is in them.
func (e Entry) Same(other Entry) bool {
	switch {
	case e.Kind != other.Kind || e.Mode != other.Mode:
		return false
	case e.Kind == Folder:
		return e.Skip != ByName && other.Skip != ByName || e.Inode == other.Inode
	case e.Skip != Saved || other.Skip != Saved:
		return e.untouched(other)
	}
	return e.Size == other.Size && e.Hash == other.Hash
}

// untouched goes by Ctime too, since a server can put Mtime back.
func (e Entry) untouched(now Entry) bool {
	return e.Kind == now.Kind && e.Mode == now.Mode && e.Size == now.Size && e.Inode == now.Inode &&
		e.Mtime == now.Mtime && e.Ctime == now.Ctime
}

func entryOf(name string, stat *unix.Stat_t) Entry {
	e := Entry{
		Name: name, Mode: uint32(stat.Mode) & 0o7777, UID: stat.Uid, GID: stat.Gid, //nolint:unconvert // on macOS
		Size: stat.Size, Inode: stat.Ino, Mtime: stat.Mtim.Nano(), Ctime: stat.Ctim.Nano(),
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		e.Kind, e.Skip = File, Unread
	case unix.S_IFLNK:
		e.Kind, e.Skip, e.Mode = Link, Unread, 0o777
	case unix.S_IFDIR:
		e.Kind = Folder
	default:
		e.Kind, e.Skip = Special, NotAFile
	}
	return e
}

// hasRoundedTimes is true on a file system such as exFAT, which rounds down by up to two seconds.
func (e Entry) hasRoundedTimes() bool { return e.Ctime%int64(10*time.Millisecond) == 0 }

// settle is called before the content is read. A change within one tick of the last would leave Ctime as it is.
func (e *Entry) settle() {
	tick := 20 * time.Millisecond
	if e.hasRoundedTimes() {
		tick += 2 * time.Second
	}
	e.Settled = time.Since(time.Unix(0, e.Ctime)) > tick
}

// A listing is the byte Format, and then each entry as appendTo has it, in the order of their names.

const fixedPart = 4 + 3*4 + 4*8 + len(Hash{}) + 4

var order = binary.BigEndian

func (e Entry) appendTo(listing []byte) []byte {
	bit := func(set bool) byte {
		if set {
			return 1
		}
		return 0
	}
	listing = append(listing, byte(e.Kind), byte(e.Skip), bit(e.Settled), bit(e.Database))
	for _, n := range [...]uint32{e.Mode, e.UID, e.GID} {
		listing = order.AppendUint32(listing, n)
	}
	for _, n := range [...]uint64{uint64(e.Size), e.Inode, uint64(e.Mtime), uint64(e.Ctime)} {
		listing = order.AppendUint64(listing, n)
	}
	return append(order.AppendUint32(append(listing, e.Hash[:]...), uint32(len(e.Name))), e.Name...)
}

var errListing = errors.New("a folder's listing is damaged")

func decode(listing []byte) (entries []Entry, err error) {
	if len(listing) == 0 || listing[0] != Format {
		return nil, errListing
	}
	for b := listing[1:]; len(b) > 0; {
		if len(b) < fixedPart || Kind(b[0]) > Unknown || Skip(b[1]) > NoRoom || b[2]|b[3] > 1 {
			return nil, errListing
		}
		end := int64(fixedPart) + int64(order.Uint32(b[fixedPart-4:]))
		if end > int64(len(b)) {
			return nil, errListing
		}
		entries = append(entries, Entry{
			Kind: Kind(b[0]), Skip: Skip(b[1]), Settled: b[2] == 1, Database: b[3] == 1,
			Mode: order.Uint32(b[4:]), UID: order.Uint32(b[8:]), GID: order.Uint32(b[12:]),
			Size: int64(order.Uint64(b[16:])), Inode: order.Uint64(b[24:]),
			Mtime: int64(order.Uint64(b[32:])), Ctime: int64(order.Uint64(b[40:])),
			Hash: Hash(b[48:80]), Name: string(b[fixedPart:end]),
		})
		b = b[end:]
	}
	return entries, nil
}
