package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Piece is the size at which a file is cut, so that a small change to a large one stores little.
// A longer file's own object lists the hashes of its pieces. An empty file has no object.
const Piece = 1 << 20

// A Hash names an object.
type Hash [sha256.Size]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText implements encoding.TextMarshaler.
func (h Hash) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return errors.New("it is not a hash")
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// The parts of the store.
const (
	objectsDir  = "objects"
	sessionsDir = "sessions" // the journals
	openDir     = "open"     // a file for each journal that lacks its end
	latestDir   = "latest"   // for each folder, the last snapshot that has it
	usedFile    = "used"
	limitsFile  = "limits.json"
	sweptFile   = "swept" // its time is that of the last collection
)

func storePath(elem ...string) string {
	return state.Path(append([]string{state.Snapshots}, elem...)...)
}

func (h Hash) file() string { name := h.String(); return name[:2] + "/" + name[2:] }

// A Writer adds objects to the store. Until it is closed nothing is collected, so it must stay open until a journal names them.
type Writer struct {
	lock    *os.File
	objects int
	room    room
}

const storeLock = "the snapshots"

func newWriter(ctx context.Context) (*Writer, error) {
	limits, err := ReadLimits()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(storePath(objectsDir), 0o700); err != nil {
		return nil, state.Unwritable(err)
	}
	w := &Writer{room: room{limit: limits.Size}}
	if w.lock, err = state.Lock(ctx, storeLock, true); err != nil {
		return nil, err
	}
	if w.objects, err = unix.Open(storePath(objectsDir), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		_ = w.lock.Close()
		return nil, state.Unwritable(err)
	}
	return w, nil
}

// MaxForUndo is how far an undo may go over the limit, and the size of the largest file that it saves.
const MaxForUndo = 4 << 30

// NewWriter returns one that may go over the size limit, since a full store must not keep anything from being taken back.
func NewWriter(ctx context.Context) (*Writer, error) {
	w, err := newWriter(ctx)
	if err == nil {
		w.room.limit += MaxForUndo
	}
	return w, err
}

// Close lets the store be collected again.
func (w *Writer) Close() {
	w.room.giveBack()
	_ = unix.Close(w.objects)
	_ = w.lock.Close()
}

func (w *Writer) has(h Hash, size int64) bool {
	var stat unix.Stat_t
	return size == 0 || unix.Fstatat(w.objects, h.file(), &stat, 0) == nil && stat.Size == size
}

// put needs no temporary file: whoever writes an object writes the same bytes, and one that was cut short counts as missing.
func (w *Writer) put(data []byte, isListing bool) (Hash, error) {
	h := Hash(sha256.Sum256(data))
	if w.has(h, int64(len(data))) {
		return h, nil
	}
	if err := w.room.take(onDisk(int64(len(data))), isListing); err != nil {
		return h, err
	}
	const create = unix.O_WRONLY | unix.O_CREAT | unix.O_CLOEXEC
	name := h.file()
	fd, err := unix.Openat(w.objects, name, create, 0o600)
	if errors.Is(err, unix.ENOENT) {
		_ = unix.Mkdirat(w.objects, name[:2], 0o700)
		fd, err = unix.Openat(w.objects, name, create, 0o600)
	}
	if err != nil {
		return h, state.Unwritable(err)
	}
	for len(data) > 0 && err == nil {
		var n int
		n, err = unix.Write(fd, data)
		data = data[max(n, 0):]
	}
	return h, state.Unwritable(errors.Join(err, unix.Close(fd)))
}

// ErrDamaged means that an object is missing, or is not what its name says.
var ErrDamaged = errors.New("its saved copy is damaged or gone")

func get(h Hash) ([]byte, error) {
	path := storePath(objectsDir, h.file())
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("its saved copy cannot be read: %w", err)
	} else if sha256.Sum256(data) != h {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > time.Minute { // and no one is writing it
			_ = os.Remove(path) // so that the next session stores it again
		}
		return nil, ErrDamaged
	}
	return data, nil
}

// children returns what a saved folder holds.
func (e Entry) children() ([]Entry, error) {
	if e.Kind != Folder || e.Skip != Saved {
		return nil, nil
	}
	listing, err := get(e.Hash)
	if err != nil {
		return nil, err
	}
	return decode(listing)
}

// HasContent reports whether it is a file or a link, and saved.
func (e Entry) HasContent() bool { return (e.Kind == File || e.Kind == Link) && e.Skip == Saved }

func (e Entry) pieces() (pieces []Hash, err error) {
	if e.Size <= Piece {
		return []Hash{e.Hash}, nil
	}
	list, err := get(e.Hash)
	for h := range slices.Chunk(list[:len(list)/len(Hash{})*len(Hash{})], len(Hash{})) {
		pieces = append(pieces, Hash(h))
	}
	return pieces, err
}

// Copy writes a saved file's content, or a link's target.
func (e Entry) Copy(w io.Writer) error {
	pieces, err := e.pieces()
	for i := 0; i < len(pieces) && err == nil; i++ {
		var data []byte
		if data, err = get(pieces[i]); err == nil {
			_, err = w.Write(data)
		}
	}
	return err
}

// Patched returns the hash that a saved file would have at another size, with blocks written at some offsets.
// No block may cross the end of a Piece.
func (e Entry) Patched(size int64, blocks map[int64][]byte) (Hash, error) {
	old, err := e.pieces()
	if err != nil {
		return Hash{}, err
	}
	touched := map[int64][]int64{}
	for offset := range blocks {
		touched[offset/Piece] = append(touched[offset/Piece], offset)
	}
	var list []byte
	for i := int64(0); i == 0 || i*Piece < size; i++ {
		isOld, length := i < int64(len(old)), min(Piece, size-i*Piece)
		if isOld && touched[i] == nil && length == min(Piece, e.Size-i*Piece) {
			list = append(list, old[i][:]...)
			continue
		}
		piece := make([]byte, Piece)
		if isOld {
			data, err := get(old[i])
			if err != nil {
				return Hash{}, err
			}
			copy(piece, data)
		}
		for _, offset := range touched[i] {
			copy(piece[offset%Piece:], blocks[offset])
		}
		sum := sha256.Sum256(piece[:length])
		list = append(list, sum[:]...)
	}
	if size <= Piece {
		return Hash(list), nil
	}
	return sha256.Sum256(list), nil
}
