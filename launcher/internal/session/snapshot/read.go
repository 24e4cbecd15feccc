package snapshot

import (
	"bytes"
	"context"
	"errors"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// MaxFile is the size of the largest file that a snapshot saves.
const MaxFile = 256 << 20

const noFollow = unix.O_NOFOLLOW | unix.O_CLOEXEC

// InFolderOf calls f with the open folder that holds a path. It follows no link on the way.
func InFolderOf(p string, f func(dir int, name string) error) error {
	dir, err := unix.Open("/", passThrough|unix.O_DIRECTORY|noFollow, 0)
	for name := range strings.SplitSeq(path.Dir(p), "/") {
		if above := dir; name != "" && err == nil {
			dir, err = unix.Openat(above, name, passThrough|unix.O_DIRECTORY|noFollow, 0)
			_ = unix.Close(above)
		}
	}
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return f(dir, path.Base(p))
}

// missing is the entry for a path that could not be looked at.
func missing(name string, err error) Entry {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return Entry{Name: name}
	}
	return Entry{Name: name, Kind: Unknown, Skip: Unreadable}
}

// StatAt returns an entry without its content.
func StatAt(dir int, name string) Entry {
	var stat unix.Stat_t
	if err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return missing(name, err)
	}
	return entryOf(name, &stat)
}

// Stat is StatAt for a whole path.
func Stat(p string) (e Entry) {
	if err := InFolderOf(p, func(dir int, name string) error { e = StatAt(dir, name); return nil }); err != nil {
		return missing(path.Base(p), err)
	}
	return e
}

// Look returns what is at a path now, and saves it if it is a link, or a file of at most most bytes.
func (w *Writer) Look(ctx context.Context, p string, most int64) (e Entry) {
	err := InFolderOf(p, func(dir int, name string) error {
		if e = StatAt(dir, name); e.Skip == Unread {
			_, _ = w.read(ctx, dir, &e, most) // Skip tells of a failure
		}
		return nil
	})
	if err != nil {
		return missing(path.Base(p), err)
	}
	return e
}

// Names lists a folder, up to a little over the most paths that a snapshot has.
func Names(dir int) (names []string, err error) {
	buffer := buffers.Get().(*[Piece]byte)
	defer buffers.Put(buffer)
	for len(names) <= maxPaths {
		n, err := unix.ReadDirent(dir, buffer[:64<<10])
		if errors.Is(err, unix.EINTR) {
			continue
		} else if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
	return names, nil
}

var buffers = sync.Pool{New: func() any { return new([Piece]byte) }}

// read saves a file or a link, and makes e what it found. moved means that it changed meanwhile. The error is the store's.
func (w *Writer) read(ctx context.Context, dir int, e *Entry, most int64) (moved bool, err error) {
	buffer := buffers.Get().(*[Piece]byte)
	defer buffers.Put(buffer)
	if e.Kind == Link {
		n, failure := unix.Readlinkat(dir, e.Name, buffer[:])
		if moved = failure != nil || !e.untouched(StatAt(dir, e.Name)); !moved {
			e.settle()
			e.Size, e.Skip = int64(n), Saved
			e.Hash, err = w.put(buffer[:n], false)
		}
	} else {
		moved, err = w.readFile(ctx, dir, e, most, buffer[:])
	}
	if err != nil {
		e.Skip, e.Hash = NoRoom, Hash{}
	}
	e.Settled = e.Settled && !moved && err == nil
	return moved, err
}

func (w *Writer) readFile(ctx context.Context, dir int, e *Entry, most int64, buffer []byte) (moved bool, err error) {
	// Without O_NONBLOCK, a pipe that has just taken the file's place would hold us for ever.
	fd, failure := unix.Openat(dir, e.Name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|noFollow, 0)
	if failure != nil {
		if moved = missing("", failure).Kind == Absent; !moved {
			e.Skip = Unreadable
		}
		return moved, nil
	}
	defer unix.Close(fd)
	opened := fstat(fd, e.Name)
	if opened.Kind != File {
		return true, nil
	}
	*e = opened
	e.settle()
	if e.Size > most {
		e.Skip, e.Database = TooLarge, isDatabase(buffer[:max(0, fill(fd, buffer[:len(databaseHeader)]))])
		return false, nil
	}
	var list []byte
	var size int64
	for last := false; !last; {
		wanted := int(min(Piece, e.Size-size))
		n := fill(fd, buffer[:wanted])
		if n < 0 {
			e.Skip, e.Settled = Unreadable, false
			return false, nil
		} else if n == 0 && size > 0 {
			break
		} else if ctx.Err() != nil {
			return false, context.Cause(ctx)
		}
		e.Database = e.Database || size == 0 && isDatabase(buffer[:n])
		if e.Hash, err = w.put(buffer[:n], false); err != nil {
			return false, err
		}
		size, list = size+int64(n), append(list, e.Hash[:]...)
		last = n < wanted || size == e.Size
	}
	if size > Piece {
		e.Hash, err = w.put(list, false)
	}
	after := fstat(fd, e.Name)
	moved = !e.untouched(after)
	if torn := moved && (e.Database || after.Size <= e.Size); torn { // whereas the start of a growing log is whole
		e.Hash = Hash{}
	} else {
		e.Size, e.Skip = size, Saved
	}
	return moved, err
}

func fstat(fd int, name string) Entry {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return missing(name, err)
	}
	return entryOf(name, &stat)
}

// fill reads until buffer is full or the file ends. It returns -1 for an error.
func fill(fd int, buffer []byte) (filled int) {
	for filled < len(buffer) {
		switch n, err := unix.Read(fd, buffer[filled:]); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return -1
		case n == 0:
			return filled
		default:
			filled += n
		}
	}
	return filled
}

const databaseHeader = "SQLite format 3\x00"

func isDatabase(start []byte) bool { return bytes.HasPrefix(start, []byte(databaseHeader)) }
