package undo

import (
	"bytes"
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
)

// contents returns a database's files as a checkpoint would leave them.
func (u *unit) contents(files []snapshot.Entry) []snapshot.Entry {
	main, wal, journal := files[0], files[1], files[2]
	if journal.Kind == snapshot.File && journal.Size == 0 {
		journal = snapshot.Entry{}
	}
	if main.Kind != snapshot.File || wal.Kind != snapshot.File || !main.HasContent() || !wal.HasContent() {
		return []snapshot.Entry{main, wal, journal}
	}
	key := [2]snapshot.Hash{main.Hash, wal.Hash}
	merged, known := u.pages[key]
	if !known {
		if u.pages == nil {
			u.pages = map[[2]snapshot.Hash]snapshot.Entry{}
		}
		merged = checkpoint(main, wal)
		u.pages[key] = merged
	}
	if merged.Kind == snapshot.Absent {
		return []snapshot.Entry{main, wal, journal}
	}
	main.Size, main.Hash = merged.Size, merged.Hash
	return []snapshot.Entry{main, {}, journal}
}

// checkpoint returns the main file with its WAL applied, or nothing if that cannot be worked out.
func checkpoint(main, wal snapshot.Entry) snapshot.Entry {
	var log bytes.Buffer
	if wal.Size > snapshot.MaxFile || wal.Copy(&log) != nil {
		return snapshot.Entry{}
	}
	pages, size := committed(log.Bytes())
	if size == 0 {
		return main
	} else if size > main.Size+wal.Size+snapshot.MaxFile { // a server can claim any
		return snapshot.Entry{}
	}
	hash, err := main.Patched(size, pages)
	if err != nil {
		return snapshot.Entry{}
	}
	main.Size, main.Hash = size, hash
	return main
}

// committed reads a WAL as SQLite's recovery does. It returns the pages up to the last commit, by
// their offsets, and the database's size then, which is 0 if there was no commit.
func committed(log []byte) (pages map[int64][]byte, size int64) {
	const header, frameHeader, magic = 32, 24, 0x377f0682
	number := binary.BigEndian.Uint32
	if len(log) < header || number(log)&^1 != magic {
		return nil, 0
	}
	pageSize := int(number(log[8:]))
	if pageSize < 512 || pageSize > 65536 || pageSize&(pageSize-1) != 0 {
		return nil, 0
	}
	word := binary.LittleEndian.Uint32
	if number(log)&1 == 1 {
		word = number
	}
	var first, second uint32 // the checksum, which runs on from frame to frame
	matches := func(stored []byte, parts ...[]byte) bool {
		for _, part := range parts {
			for ; len(part) > 0; part = part[8:] {
				first += word(part) + second
				second += word(part[4:]) + first
			}
		}
		return first == number(stored) && second == number(stored[4:])
	}
	if !matches(log[24:], log[:24]) {
		return nil, 0
	}
	pages = map[int64][]byte{}
	var pending [][]byte
	for rest := log[header:]; len(rest) >= frameHeader+pageSize; rest = rest[frameHeader+pageSize:] {
		frame := rest[:frameHeader+pageSize]
		sameSalt := bytes.Equal(frame[8:16], log[16:24])
		if !sameSalt || number(frame) == 0 || !matches(frame[16:], frame[:8], frame[frameHeader:]) {
			break
		}
		if pending = append(pending, frame); number(frame[4:]) == 0 {
			continue
		}
		for _, f := range pending {
			pages[(int64(number(f))-1)*int64(pageSize)] = f[frameHeader:]
		}
		pending, size = nil, int64(number(frame[4:]))*int64(pageSize)
	}
	return pages, size
}

var errInUse = errors.New("the database is open in another program; close that, and undo again")

// checkClosed looks for SQLite's locks. Replacing a database under a program that holds one would corrupt it.
func checkClosed(path string) error {
	lock := unix.Flock_t{Type: unix.F_UNLCK}
	_ = snapshot.InFolderOf(path, func(dir int, name string) error {
		if snapshot.StatAt(dir, name).Kind != snapshot.File {
			return nil
		}
		fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if asked := (unix.Flock_t{Type: unix.F_WRLCK}); unix.FcntlFlock(uintptr(fd), unix.F_GETLK, &asked) == nil {
			lock = asked
		}
		return nil
	})
	if lock.Type != unix.F_UNLCK {
		return errInUse
	}
	return nil
}
