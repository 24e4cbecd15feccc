// Package history keeps, in the state folder, which folders sandboxes could write
// and when. admit asks it before the host trusts a link or a file there.
//
// Each folder has one of its own under written/, named by a hash of its path.
// In that, NAME.json is an exposure, and NAME.runs has a line for the start and
// for the end of each sandbox that had it: "+ID NANOSECONDS" and "-ID NANOSECONDS".
package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Format is the "version" of an exposure's file. Every earlier one must stay readable.
const Format = 1

// clockTick is how far the time that a file is stamped with can lag behind the clock.
const clockTick = 10 * time.Millisecond

type stored struct {
	Version int `json:"version"`
	admit.Exposure
}

// Store implements admit.History.
type Store struct {
	adopt    sync.Once
	adoptErr error
}

// folderOf ignores case, since a file system may.
func folderOf(path string) string {
	return state.Path(state.Written, state.Hash(strings.ToLower(path)))
}

// Exposures implements admit.History.
func (s *Store) Exposures(path string) (all []admit.Exposure, err error) {
	s.adopt.Do(func() { s.adoptErr = AdoptOldLogs() })
	if s.adoptErr != nil {
		return nil, s.adoptErr
	}
	dir := folderOf(path)
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("cannot tell where sandboxes have written: %w; mend the state folder's permissions", err)
	}
	for _, entry := range entries {
		name, isExposure := strings.CutSuffix(filepath.Join(dir, entry.Name()), ".json")
		if !isExposure {
			continue
		}
		e, err := read(name)
		if err != nil {
			return nil, fmt.Errorf("cannot tell what sandboxes have written in %s: %w", path, err)
		}
		if e.Folder != path && sameFile(e.Folder, path) {
			e = respelled(e, path)
		}
		all = append(all, e)
	}
	return all, nil
}

func sameFile(a, b string) bool {
	first, errA := os.Lstat(a)
	second, errB := os.Lstat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// respelled withholds nothing, since what differs in case above may differ below too.
func respelled(e admit.Exposure, path string) admit.Exposure {
	return admit.Exposure{Folder: path, Runs: e.Runs}
}

func read(name string) (admit.Exposure, error) {
	var s stored
	data, err := os.ReadFile(name + ".json")
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if s.Version > Format {
		return s.Exposure, fmt.Errorf("%s.json has version %d, and this launcher reads up to %d; upgrade mcp-box",
			name, s.Version, Format)
	}
	if err == nil {
		s.Runs, err = readRuns(name + ".runs")
	}
	if err != nil {
		return s.Exposure, fmt.Errorf("%w; check that folder's links and files yourself, then remove %s",
			err, filepath.Dir(name))
	}
	return s.Exposure, nil
}

func readRuns(file string) (runs []admit.Run, err error) {
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	open := map[string]int{} // the index of each run that has not ended
	for line := range strings.Lines(string(data)) {
		event, number, _ := strings.Cut(strings.TrimSpace(line), " ")
		nanoseconds, err := strconv.ParseInt(number, 10, 64)
		if err != nil || len(event) < 2 {
			continue // a full disk cut it short, and then the sandbox did not start, or seems to be running
		}
		id, when := event[1:], time.Unix(0, nanoseconds)
		if i, started := open[id]; event[0] == '+' {
			open[id], runs = len(runs), append(runs, admit.Run{ID: id, From: when})
		} else if started && when.After(runs[i].From.Add(-time.Hour)) { // a number that was cut short is far too small
			runs[i].To = when
			delete(open, id)
		}
	}
	if len(open) > 0 {
		logs.CloseAbandoned()
	}
	for id, i := range open {
		if !state.Claimed(id) { // its launcher was killed, and its log's time says when
			runs[i].To = logs.LastWritten(id)
			_ = appendLine(file, '-', id, runs[i].To)
		}
	}
	return runs, nil
}

// Begin records that a sandbox can write to exposures from now on. Call end once it is gone.
func Begin(id string, exposures []admit.Exposure) (end func(), err error) {
	var files []string
	end = func() {
		for _, file := range files {
			// The sandbox went longer ago than that, and what the user saves next must count as later.
			_ = appendLine(file, '-', id, time.Now().Add(-clockTick))
		}
	}
	for _, e := range exposures {
		name, err := write(e)
		if err == nil {
			err = appendLine(name+".runs", '+', id, time.Now())
		}
		if err != nil {
			end()
			return nil, err
		}
		files = append(files, name+".runs")
	}
	return end, nil
}

// write stores an exposure unless it is there, and returns the name of its files.
func write(e admit.Exposure) (name string, err error) {
	data, _ := json.Marshal(stored{Format, e})
	name = filepath.Join(folderOf(e.Folder), state.Hash(string(data))[:32])
	if _, err := os.Stat(name + ".json"); err == nil {
		return name, nil
	}
	return name, state.Write(name+".json", string(data)+"\n")
}

func appendLine(path string, sign byte, id string, when time.Time) error {
	file, err := state.Open(path, os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return err
	}
	// The line ending comes first too, in case the last line was cut short.
	_, err = fmt.Fprintf(file, "\n%c%s %d\n", sign, id, when.UnixNano())
	return state.Unwritable(errors.Join(err, file.Close()))
}
