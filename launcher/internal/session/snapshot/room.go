package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/docker/go-units"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Limits bound the store. They are kept in it, since launchers that share it have different environments.
type Limits struct {
	Version int   `json:"version"`
	Size    int64 `json:"bytes"`
	Seconds int64 `json:"seconds"` // that a session is kept after its last record
}

// Age is Seconds as a duration.
func (l Limits) Age() time.Duration { return time.Duration(l.Seconds) * time.Second }

func (l Limits) String() string {
	age := l.Age().String()
	if l.Seconds%day == 0 {
		age = fmt.Sprint(l.Seconds/day, "d")
	}
	return policy.FormatSize(l.Size) + " and " + age
}

const day = 24 * 60 * 60

// ReadLimits returns those that the user has set, or the defaults.
func ReadLimits() (Limits, error) {
	l, path := Limits{Format, 5 * policy.GiB, 30 * day}, storePath(limitsFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	} else if err == nil {
		err = json.Unmarshal(data, &l)
	}
	if err == nil && (l.Size <= 0 || l.Seconds <= 0) {
		err = errors.New("a limit is not above 0")
	}
	if l.Version > Format {
		return l, tooNew(path, l.Version)
	} else if err != nil {
		return l, fmt.Errorf("cannot read %s: %w; remove it, for the default limits", path, err)
	}
	return l, nil
}

func tooNew(path string, version int) error {
	return fmt.Errorf("%s has version %d, and this launcher reads up to %d; upgrade mcp-box", path, version, Format)
}

// Write makes them the store's.
func (l Limits) Write() error {
	data, _ := json.Marshal(l)
	return state.Write(storePath(limitsFile), string(data)+"\n")
}

// forFiles leaves part of some room to listings, so that a server which fills it cannot hide what else it did.
func forFiles(room int64) int64 { return room - room/16 }

// onDisk rounds a size up to whole blocks.
func onDisk(size int64) int64 { return (size + 4095) &^ 4095 }

// Used returns the bytes of the store's objects. Each writer notes what it may add before it does.
func Used() (total int64) {
	ledger, _ := os.ReadFile(storePath(usedFile))
	for number := range strings.FieldsSeq(string(ledger)) {
		n, _ := strconv.ParseInt(number, 10, 64)
		total += n
	}
	return max(total, 0)
}

func noteUsed(n int64) error {
	file, err := state.Open(storePath(usedFile), os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(file, "\n", n)
	return state.Unwritable(errors.Join(err, file.Close()))
}

// Free returns what the state folder's disk has, and how much of that snapshots leave alone.
func Free() (free, reserve int64) {
	var stat unix.Statfs_t
	if unix.Statfs(storePath(), &stat) != nil && unix.Statfs(state.Dir(), &stat) != nil || stat.Blocks == 0 {
		return 1 << 60, 0 // writing will tell
	}
	block := int64(stat.Bsize) //nolint:unconvert // on macOS
	return int64(stat.Bavail) * block, min(int64(stat.Blocks)*block/20, 512*policy.MiB)
}

// A roomError says which limit a snapshot met.
type roomError struct{ error }

func overLimit(limit int64) error {
	return roomError{fmt.Errorf("the snapshots of the last day would pass their limit of %s; raise that with "+
		"mcp-box prune --undo-size; or see mcp-box diff, end the session and run mcp-box prune --snapshots", policy.FormatSize(limit))}
}

func diskFull() error {
	free, _ := Free()
	return roomError{fmt.Errorf("the disk of %s has too little room (%s free); make some", state.Dir(), units.BytesSize(float64(free)))}
}

// room hands out the store's bytes to one writer.
type room struct {
	limit int64

	mu      sync.Mutex
	left    int64 // of what it has noted as used
	refused error // to a file, and then it is to all
}

const allowance = 8 * policy.MiB

func (r *room) take(n int64, isListing bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refused != nil && !isListing {
		return r.refused
	}
	if n > r.left {
		most, refusal := r.available(isListing)
		if n > r.left+most {
			r.refused = refusal
			return refusal
		}
		more := min(max(n, allowance), most)
		if isListing { // or files would get what is kept for listings
			more = n - r.left
		}
		if err := noteUsed(more); err != nil {
			return err
		}
		r.left += more
	}
	r.left -= n
	return nil
}

// available returns how much more may be stored, and the error for whoever wants more than that.
func (r *room) available(isListing bool) (int64, error) {
	free, reserve := Free()
	limit := r.limit
	if !isListing {
		limit, free = forFiles(limit), free-reserve
	}
	if under := limit - Used(); under < free {
		return under, overLimit(r.limit)
	}
	return free, diskFull()
}

func (r *room) giveBack() {
	if r.left > 0 {
		_ = noteUsed(-r.left)
	}
	r.left = 0
}
