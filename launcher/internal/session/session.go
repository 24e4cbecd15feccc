// Package session is one use of a server, from the user's side: its ID, its audit
// log and its client. It starts a sandbox, and outlives it to tell the client why it ended.
package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/swap"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
	"github.com/lowcache/mcp-box/launcher/internal/history"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Config is what a session runs.
type Config struct {
	Plan     *admit.Plan
	Backend  box.Backend
	Terminal *wire.Size // run the command on a terminal of this size
	Login    swap.Login // nil unless the server is remote

	// Spec is the file that declares the server, if one does. Advice is given in its terms.
	Spec Declaration
	// Unneeded are hosts that the server asks for and works without, such as those for telemetry.
	Unneeded []string

	// IsCommand means that the sandbox's whole life counts as one call, for undo.
	IsCommand bool
	// SaveFirst means that a call is already waiting, so the server need not start before the first snapshot.
	SaveFirst bool

	Label Label
	// Journal, if set, is one that earlier sandboxes may have used. The caller closes it.
	Journal *Journal

	probe  *wire.Probe
	survey bool
}

// A Declaration is a server's place in a spec.
type Declaration struct {
	Path string
	// GrantCommand is the start of the line that grants the server more.
	GrantCommand string
	// Changed returns the server's grants if the user has changed the spec since the last call. It may be nil.
	Changed func() (grants policy.Grants, changed bool)
}

// Session is an open audit log, and the sandbox that it describes.
type Session struct {
	config  Config
	journal *Journal
	box     *box.Box
	mask    *mask.Masker

	snapshots  *snapshot.Recorder // nil without --undo
	endCommand func(answered bool) audit.Fields

	endExposure   func()
	refusedWrites sync.Map // the flags that have been recorded, as keys
	unfollow      func()
}

// Start opens a session and starts its sandbox. Call Serve or Attach next, which end both.
func Start(ctx context.Context, c Config) (s *Session, err error) {
	s = &Session{config: c, journal: c.Journal, mask: box.Masker(c.Plan)}
	if c.Journal == nil {
		if s.journal, err = OpenJournal(c.Plan.Server(), ""); err != nil {
			return nil, err
		}
	}
	if err := s.startBox(ctx); err != nil {
		if masked := s.mask.String(err.Error()); masked != err.Error() {
			err = errors.New(masked)
		}
		s.close(audit.Fields{"cause": "it could not start: " + err.Error()})
		return nil, err
	}
	s.unfollow = s.followSpec()
	return s, nil
}

// followInterval is how soon a host that is granted in the spec reaches a running sandbox.
const followInterval = 300 * time.Millisecond

// followSpec keeps the sandbox's hosts those of the spec, until stop is called.
func (s *Session) followSpec() (stop func()) {
	if s.config.Spec.Changed == nil {
		return func() {}
	}
	stopped := make(chan struct{})
	done := Background(func() {
		for plan, tick := s.config.Plan, time.Tick(followInterval); ; {
			select {
			case <-stopped:
				return
			case <-tick:
			}
			grants, changed := s.config.Spec.Changed()
			if !changed {
				continue
			}
			next, err := plan.WithHostsOf(grants)
			hosts := func(p *admit.Plan) string { return fmt.Sprint(p.Policy().Network.Value, p.Policy().Hosts) }
			if err == nil && hosts(next) != hosts(plan) {
				plan, err = next, s.box.Regrant(next)
			}
			if err != nil {
				s.config.Label.Warnf("the spec has changed, but this sandbox keeps its hosts: %v", err)
			}
		}
	})
	return sync.OnceFunc(func() { close(stopped); <-done })
}

func (s *Session) startBox(ctx context.Context) (err error) {
	command := append([]string{}, s.config.Plan.Command()...)
	for i, word := range command {
		command[i] = mask.Recorded(s.mask.String(word), 1<<10)
	}
	folders := s.foldersToSave()
	var turn *os.File
	if len(s.config.Plan.Exposures()) > 0 { // an undo goes first, or else finds us in the log
		if turn, err = snapshot.LockUndo(ctx, true); err != nil {
			return err
		}
	}
	image, engine := s.config.Plan.Image(), s.config.Backend.Traits()
	err = s.journal.Record(audit.Start, audit.Fields{
		"launcher": mcpbox.Version(), "engine": engine.Address, "guest": engine.Guest,
		"image": image.ID, "digests": append([]string{}, image.Digests...),
		"command": command, "policy": s.config.Plan.Policy(),
		"spec": s.config.Spec.Path, "unneeded_hosts": append([]string{}, s.config.Unneeded...),
	})
	_ = turn.Close()
	if err == nil && len(folders) > 0 {
		err = s.startSnapshots(ctx, folders, command)
	}
	if err != nil {
		return err
	}
	var exposures []admit.Exposure
	if s.config.probe == nil { // under which none of the image's code runs
		exposures = s.config.Plan.Exposures()
	}
	if s.endExposure, err = s.expose(exposures); err != nil {
		return err
	}
	s.box, err = box.Start(ctx, box.Config{
		ID: s.journal.ID, Plan: s.config.Plan, Backend: s.config.Backend, Audit: s.journal, Warnf: s.config.Label.Warnf,
		Proxy: *httpproxy.FromEnvironment(), Terminal: s.config.Terminal, Probe: s.config.probe, Login: s.config.Login,
	})
	if err != nil {
		s.endExposure()
	} else if s.snapshots != nil {
		s.snapshots.Started()
	}
	return err
}

// expose records what the sandbox can write, until end is called.
func (s *Session) expose(exposures []admit.Exposure) (end func(), err error) {
	end, err = history.Begin(s.journal.ID, exposures)
	if err != nil || len(exposures) == 0 {
		return end, err
	}
	stop := logs.KeepFresh(s.journal.file)
	record := end
	return func() { stop(); record() }, nil
}

// kill ends the sandbox, and records until when it could write.
func (s *Session) kill(why string) box.Outcome {
	s.unfollow()
	o := s.box.Kill(why, limits.exit)
	s.endExposure()
	if s.snapshots != nil {
		s.snapshots.Gone()
	}
	return o
}

// finish closes the journal, unless that is the caller's. Call it once the sandbox is gone.
func (s *Session) finish(o box.Outcome) { s.close(audit.Fields{"cause": o.Cause, "status": o.Status}) }

func (s *Session) close(last audit.Fields) {
	s.closeSnapshots()
	if s.config.Journal == nil {
		s.journal.Close(last)
	}
}

// Alive reports whether the sandbox can still take a request.
func (s *Session) Alive() bool {
	select {
	case <-s.box.Ended():
		return false
	default:
		return s.box.Intact() == nil
	}
}

// Replaced returns a protected path that the host has replaced, and that a new sandbox would protect again, or "".
func (s *Session) Replaced() string { return s.box.Replaced() }

// NoEngine is the error when none answers. Nothing was started, so trying again costs little.
type NoEngine struct{ Err error }

func (e NoEngine) Error() string { return e.Err.Error() }

func (e NoEngine) Unwrap() error { return e.Err }

// A Label starts each message about a server, where one process has several. It may be empty.
type Label string

// Warnf is ui.Warnf.
func (l Label) Warnf(format string, args ...any) { ui.Warnf("%s%s", l, fmt.Sprintf(format, args...)) }

// Error is ui.Error.
func (l Label) Error(err error) { ui.Error(fmt.Errorf("%s%w", l, err)) }
