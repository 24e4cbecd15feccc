package admit

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// An Exposure is a folder, or a file, that sandboxes could write.
type Exposure struct {
	Folder   string     `json:"folder"`
	Withheld []Withheld `json:"withheld"`
	Runs     []Run      `json:"-"`
}

// Withheld is a path in an exposed folder that those sandboxes could not change.
type Withheld struct {
	Path string `json:"path"`
	// Inode is the file that was covered. One that replaced it was not.
	Inode    uint64 `json:"inode"`
	Hidden   bool   `json:"hidden,omitempty"`   // nor could they read it
	Executed bool   `json:"executed,omitempty"` // it was protected because the host runs it
	Given    string `json:"given,omitempty"`    // as a grant named it, if that was through a link
	// SecretOf is the server whose own secrets it holds, if it is that of those sandboxes.
	SecretOf string `json:"secret_of,omitempty"`
}

// A Run is the life of one sandbox.
type Run struct {
	ID       string
	From, To time.Time // To is zero while it runs
}

func (r Run) includes(t time.Time) bool {
	latest := t
	if isRounded(t) {
		latest = t.Add(2 * time.Second)
	}
	return latest.After(r.From) && (r.To.IsZero() || t.Before(r.To))
}

// isRounded reports whether a time is from a file system such as exFAT, which rounds down by up to two seconds.
func isRounded(t time.Time) bool { return t.Nanosecond()%int(10*time.Millisecond) == 0 }

// History remembers what earlier and other sandboxes could write.
type History interface {
	// Exposures returns those of exactly this real path.
	Exposures(path string) ([]Exposure, error)
}

// canWrite reports whether the sandboxes could replace or change what is at a
// real path. reader is the server whose secrets it holds, if it holds any.
func (e Exposure) canWrite(path, reader string) bool {
	return within(path, e.Folder) && !slices.ContainsFunc(e.Withheld, func(w Withheld) bool {
		// The folders that hold a withheld path are pinned.
		if !within(path, w.Path) && !within(w.Path, path) {
			return false
		}
		// Saving a server's own secrets ends its sandbox, which has nothing to gain from them.
		// That is no reason for doubt.
		return inode(w.Path) == w.Inode || reader != "" && reader == w.SecretOf
	})
}

// exposuresAbove returns the exposures of a real path and of the folders that hold it.
// planned are those of the plan at hand.
func (h *Host) exposuresAbove(path string, planned []Exposure) (all []Exposure, err error) {
	for _, e := range planned {
		if within(path, e.Folder) {
			all = append(all, e)
		}
	}
	for folder := range upwards(path) {
		past, err := h.History.Exposures(folder)
		if err != nil {
			return nil, err
		}
		all = append(all, past...)
	}
	return all, nil
}

// Exposed reports whether some sandbox can write at a real path, or could.
func (h *Host) Exposed(path string) (bool, error) {
	exposures, err := h.exposuresAbove(path, nil)
	return len(exposures) > 0, err
}

// The verdicts on a path that a sandbox may have steered.
const (
	leavesFolder    policy.Verdict = "leaves-folder"
	reachesWithheld policy.Verdict = "reaches-withheld"
)

// decideLink lets a link that a sandbox could have made lead only where that sandbox could go itself.
func (h *Host) decideLink(t trail, l link, e Exposure, forWriting bool) policy.Decision {
	stays := func(path string) bool {
		return within(e.Folder, path) && within(path, e.Folder) || h.shows(e.Folder, path) && !h.isMountPoint(path)
	}
	if !stays(l.leadsTo) || !stays(t.real) {
		return policy.Refuse(leavesFolder, "leads out of it")
	}
	for _, w := range e.Withheld {
		overlaps := within(l.leadsTo, w.Path) || within(t.real, w.Path) || within(w.Path, t.real)
		asBefore := w.Given == t.given && w.Path == t.real
		if overlaps && !asBefore && (w.Hidden || forWriting) {
			return policy.Refuse(reachesWithheld, "leads to "+w.Path+", which was kept from that sandbox")
		}
	}
	return policy.Allow()
}

// checkLinks refuses a trail that a sandbox could have turned towards something new.
func (h *Host) checkLinks(t trail, planned []Exposure, forWriting bool) error {
	for _, l := range t.links {
		exposures, err := h.exposuresAbove(l.path, planned)
		if err != nil {
			return err
		}
		for _, e := range exposures {
			if decision := h.decideLink(t, l, e, forWriting); decision.Refused() {
				return fmt.Errorf("%s is a link in %s, where a sandbox can write, and %s; "+
					"a server may have planted it, so remove it, or if you mean %s give that real path",
					l.path, e.Folder, decision.Reason, t.real)
			}
		}
	}
	return nil
}

// checkUnchanged refuses a file that changed while a sandbox could write it, or
// that a link or a folder may have been moved to bring to its place. It goes by
// the time of the last change, which no one can set. So the user accepts a file
// by touching it.
func (h *Host) checkUnchanged(t trail, fileChanged time.Time, reader string) error {
	for _, stop := range t.stops() {
		exposures, err := h.exposuresAbove(stop, nil)
		if err != nil {
			return err
		}
		for path := range upwards(stop) {
			changed := changeTime(path)
			if path == t.real {
				changed = fileChanged
			}
			if changed.Before(fileChanged) {
				continue
			}
			if run, found := changedDuring(exposures, path, changed, path != stop, reader); found {
				return changedError(t, path, run, exposures, reader)
			}
		}
	}
	return nil
}

// changedDuring returns a run whose sandbox may have made the last change to path.
func changedDuring(exposures []Exposure, path string, changed time.Time, isFolder bool, reader string) (Run, bool) {
	for _, e := range exposures {
		if !e.canWrite(path, reader) || isFolder && !below(path, e.Folder) {
			continue
		}
		for _, r := range e.Runs {
			// A folder also changes with what is in it. It was moved only if its own folder changed too.
			if r.includes(changed) && (!isFolder || changeTime(filepath.Dir(path)).After(r.From)) {
				return r, true
			}
		}
	}
	return Run{}, false
}

func changedError(t trail, path string, r Run, exposures []Exposure, reader string) error {
	stop := ""
	if running := runningWriters(exposures, t.real, reader); len(running) > 0 {
		stop = "run mcp-box stop " + strings.Join(running, " ") + ", "
	}
	return fmt.Errorf("%s changed while the sandbox %s could write to it; "+
		"%scheck what is in %s, and accept it with: touch %s",
		path, r.ID, stop, t.real, shellquote.Join(t.real))
}

// runningWriters returns the IDs of the sandboxes that can write to path now.
func runningWriters(exposures []Exposure, path, reader string) (ids []string) {
	for _, e := range exposures {
		for _, r := range e.Runs {
			running := r.To.IsZero() || r.To.After(time.Now())
			if running && e.canWrite(path, reader) && !slices.Contains(ids, r.ID) {
				ids = append(ids, r.ID)
			}
		}
	}
	return ids
}

// checkNoWriterRuns refuses a file that a running sandbox could change or lead away from.
func (h *Host) checkNoWriterRuns(t trail) error {
	for _, path := range t.stops() {
		exposures, err := h.exposuresAbove(path, nil)
		if err != nil {
			return err
		}
		if ids := runningWriters(exposures, path, ""); len(ids) > 0 {
			return refusal{fmt.Errorf("the running sandbox %s can change %s; move it out of that sandbox's folders, "+
				"or declare both servers in one spec", ids[0], path)}
		}
	}
	return nil
}

// changeTime is when a file, not what it may lead to, was last changed or moved.
func changeTime(path string) time.Time {
	var stat unix.Stat_t
	_ = unix.Lstat(path, &stat)
	return time.Unix(stat.Ctim.Unix())
}

func inode(path string) uint64 {
	var stat unix.Stat_t
	_ = unix.Lstat(path, &stat)
	return stat.Ino
}
