package admit

import (
	"fmt"
	"path/filepath"
	"slices"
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
	Path   string `json:"path"`
	Hidden bool   `json:"hidden,omitempty"` // nor read
	Given  string `json:"given,omitempty"`  // as a grant named it, if that was through a link
}

// A Run is the life of one sandbox.
type Run struct {
	ID       string
	From, To time.Time // To is zero while it runs
}

func (r Run) includes(t time.Time) bool { return t.After(r.From) && (r.To.IsZero() || t.Before(r.To)) }

// History remembers what earlier and other sandboxes could write.
type History interface {
	// Exposures returns those of exactly this real path.
	Exposures(path string) ([]Exposure, error)
}

// canWrite reports whether the sandboxes could replace or change what is at a real path.
func (e Exposure) canWrite(path string) bool {
	return within(path, e.Folder) && !slices.ContainsFunc(e.Withheld, func(w Withheld) bool {
		// The folders that hold a withheld path cannot be renamed; see pins.
		return within(path, w.Path) || within(w.Path, path)
	})
}

// writers returns the exposures under which a real path could be written. planned are those of the plan at hand.
func (h *Host) writers(path string, planned []Exposure) ([]Exposure, error) {
	all, err := h.exposuresAbove(path, planned)
	return slices.DeleteFunc(all, func(e Exposure) bool { return !e.canWrite(path) }), err
}

// exposuresAbove returns the exposures of a real path and of the folders that hold it.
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
		writers, err := h.writers(l.path, planned)
		if err != nil {
			return err
		}
		for _, e := range writers {
			if decision := h.decideLink(t, l, e, forWriting); decision.Refused() {
				return fmt.Errorf("%s is a link in %s, where a sandbox can write, and %s; "+
					"if you mean %s, give that real path", l.path, e.Folder, decision.Reason, t.real)
			}
		}
	}
	return nil
}

// checkUnchanged refuses a file that changed while a sandbox could write it, or
// that a link or a folder may have been moved to bring to its place. It goes by
// the time of the last change, which no one can set. So the user accepts a file
// by touching it.
func (h *Host) checkUnchanged(t trail, fileChanged time.Time) error {
	for _, end := range t.stops() {
		exposures, err := h.exposuresAbove(end, nil)
		if err != nil {
			return err
		}
		for _, e := range exposures {
			for path := range upwards(end) {
				if !e.canWrite(path) || path != end && !below(path, e.Folder) {
					continue
				}
				changed := changeTime(path)
				if path == t.real {
					changed = fileChanged
				}
				i := slices.IndexFunc(e.Runs, func(r Run) bool {
					// A folder also changes with what is in it. It was moved only if its own folder changed too.
					return r.includes(changed) && (path == end || changeTime(filepath.Dir(path)).After(r.From))
				})
				if i >= 0 && !changed.Before(fileChanged) {
					return changedError(t, path, e, e.Runs[i])
				}
			}
		}
	}
	return nil
}

func changedError(t trail, path string, e Exposure, r Run) error {
	accept := "touch " + shellquote.Join(t.real)
	for _, other := range e.Runs {
		if other.To.IsZero() {
			accept = "mcp-box stop " + other.ID + " && " + accept
		}
	}
	return fmt.Errorf("%s changed while the sandbox %s could write to it; check %s, "+
		"then move it out of that sandbox's reach, or accept it with: %s", path, r.ID, t.real, accept)
}

// checkNoWriterRuns refuses a file that a running sandbox could change or lead away from.
func (h *Host) checkNoWriterRuns(t trail) error {
	for _, path := range t.stops() {
		writers, err := h.writers(path, nil)
		if err != nil {
			return err
		}
		for _, e := range writers {
			if i := slices.IndexFunc(e.Runs, func(r Run) bool { return r.To.IsZero() }); i >= 0 {
				return fmt.Errorf("the running sandbox %s can change %s; move it out of %s, "+
					"or declare both servers in one spec", e.Runs[i].ID, path, e.Folder)
			}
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
