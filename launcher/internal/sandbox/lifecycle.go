package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

const (
	exitGrace     = time.Second // for the guest to end the container itself
	removeTimeout = 30 * time.Second
	watchInterval = time.Second
	abandonedAge  = 5 * time.Minute // of another owner's container that never started
)

// Ended is closed when the command has ended or the stream to it is lost.
// Output may still be waiting to be read.
func (s *Sandbox) Ended() <-chan struct{} { return s.ended }

// Signal sends the named signal to the command's process group.
func (s *Sandbox) Signal(name string) { s.order(wire.Order{Signal: name}) }

// Resize tells the command's terminal its new size.
func (s *Sandbox) Resize(size wire.Size) { s.order(wire.Order{Resize: &size}) }

// order does not wait: a guest that has stopped reading must not hold us.
func (s *Sandbox) order(o wire.Order) { go func() { _ = wire.Send(s.control, o) }() }

// listen reads the guest's events until the last one.
func (s *Sandbox) listen() {
	defer close(s.ended)
	for s.exit == nil {
		var event wire.Event
		if err := wire.Receive(s.control, wire.MaxEvent, &event); err != nil {
			if errors.Is(err, wire.ErrProtocol) {
				s.violation = err
			}
			_ = s.session.Close()
			return
		}
		if text := limitText(event.Limit, s.Plan.Policy); text != "" && !s.limits[event.Limit] {
			s.limits[event.Limit] = true
			_ = s.warn("limit", text)
		}
		s.findings, s.exit = cmp.Or(event.Findings, s.findings), event.Exit
	}
}

func limitText(limit wire.Limit, p policy.Policy) string {
	switch limit {
	case wire.LimitMemory:
		return fmt.Sprintf("the sandbox ran out of memory (%s) and a process was killed; raise the limit with --memory", policy.FormatSize(p.Memory.Value))
	case wire.LimitPids:
		return fmt.Sprintf("the sandbox reached its limit of %d processes and threads; raise it with --pids", p.Pids.Value)
	case wire.LimitTmp:
		return fmt.Sprintf("the sandbox's /tmp is full (%s); write to a workspace, or use --profile dev", policy.FormatSize(p.TmpSize.Value))
	}
	return ""
}

// tend does the background work of a run: it clears up after dead launchers,
// once the server has had a moment to start, and watches the protected names.
func (s *Sandbox) tend(watch admit.Watch) {
	for swept, open := false, true; open; {
		var tick <-chan time.Time
		if !swept || len(watch) > 0 {
			tick = time.After(watchInterval)
		}
		select {
		case <-s.closing:
			open = false
		case <-tick:
		}
		if !swept {
			_, _ = Sweep(context.Background(), s.Engine)
			swept = true
		}
		for path, change := range watch.Changes() {
			_ = s.warn("protected-path", fmt.Sprintf("%s %s during the run, and the host may execute it; review it first", path, change))
		}
	}
}

// StatusFailure is the exit status when the fault is not the command's.
const StatusFailure = 125

// Outcome is how a sandbox ended.
type Outcome struct {
	Status int // the command's, or StatusFailure if that is unknown
	Cause  string
	// Failed means that Cause is news to the user: the command did not just run and exit.
	Failed   bool
	Findings *wire.Findings
}

// Kill ends the stream, and so the container, and says how the command ended.
// why is the launcher's reason for ending it, if it had one.
func (s *Sandbox) Kill(why string) Outcome {
	lost := s.session.IsClosed()
	s.Gate.Interrupt()
	_ = s.session.Close()
	<-s.ended
	status := -1
	select {
	case status = <-s.removed:
	case <-time.After(exitGrace):
	}
	if status < 0 {
		remove(s.Engine, s.Plan.ID)
	}
	close(s.closing)
	s.chores.Wait()

	o := Outcome{Status: StatusFailure, Failed: true, Findings: s.findings}
	switch violation := cmp.Or(s.violation, s.gateErr); {
	case violation != nil:
		o.Cause = violation.Error() + ", and was ended"
	case s.exit != nil:
		o = s.judge(*s.exit, why)
	case !lost:
		o = Outcome{Status: 137, Cause: why + ", and the command was killed"}
	case status == 137:
		o.Status, o.Cause = status, fmt.Sprintf("the sandbox was killed, through the engine or for memory (%s); if for memory, raise --memory", policy.FormatSize(s.Plan.Policy.Memory.Value))
	case status < 0 && !alive(s.Engine):
		o.Cause = "the engine stopped while the sandbox was running; start it again"
	case strings.Contains(s.stream.Stderr(), "failed to create new OS thread"):
		o.Cause = limitText(wire.LimitPids, s.Plan.Policy)
	default:
		first, _, _ := strings.Cut(s.stream.Stderr(), "\n")
		o.Cause = strings.TrimSpace(fmt.Sprintf("the sandbox ended without warning (status %d); check the engine with mcp-box doctor\n%s", status, first))
	}
	o.Cause = safetext.Cut(s.Mask.String(o.Cause), 2<<10)
	return o
}

func (s *Sandbox) judge(exit wire.Exit, why string) Outcome {
	o := Outcome{Status: exit.Status & 0xff, Findings: s.findings}
	o.Cause = fmt.Sprintf("the command exited with status %d", o.Status)
	switch {
	case exit.Error != "":
		o.Cause, o.Failed = exit.Error, true
	case exit.Stopped:
		o.Cause, o.Failed = "the sandbox was stopped through the engine", true
	case why != "":
		o.Cause = why + ", and " + o.Cause
	case o.Status != 0 && s.limits[wire.LimitMemory]:
		o.Cause = limitText(wire.LimitMemory, s.Plan.Policy)
	case o.Status != 0 && s.limits[wire.LimitPids]:
		o.Cause = limitText(wire.LimitPids, s.Plan.Policy)
	}
	return o
}

// Finish writes the last record. Call it after Kill, when nothing else will be recorded.
func (s *Sandbox) Finish(o Outcome) { s.finish(audit.Fields{"cause": o.Cause, "status": o.Status}) }

// Close is Kill, then Finish.
func (s *Sandbox) Close(why string) Outcome {
	o := s.Kill(why)
	s.Finish(o)
	return o
}

func (s *Sandbox) finish(fields audit.Fields) {
	_ = s.Audit.Record(audit.End, fields)
	_ = s.logFile.Close()
	s.claim.Release()
}

// discard undoes a start that failed.
func (s *Sandbox) discard() {
	if s.session != nil {
		_ = s.session.Close()
	}
	remove(s.Engine, s.Plan.ID)
}

// remove leaves a container that it cannot remove to the next Sweep.
func remove(e *docker.Engine, id string) {
	ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
	defer cancel()
	_ = e.Remove(ctx, id)
}

func alive(e *docker.Engine) bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return e.Alive(ctx)
}

// Sweep clears up after launchers that died, and returns the sandboxes that remain.
// A started container ends itself; one that was only created does not.
func Sweep(ctx context.Context, e *docker.Engine) ([]docker.Container, error) {
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	logs.CloseAbandoned()
	all, err := e.Containers(ctx)
	remaining, owner := all[:0], state.Owner()
	for _, c := range all {
		if c.Owner == owner && !state.Claimed(c.ID) || c.State != "running" && c.State != "paused" && time.Since(c.Created) > abandonedAge {
			remove(e, c.ID)
		} else {
			remaining = append(remaining, c)
		}
	}
	return remaining, err
}

const maxOutput = 64 << 10

// Run runs a command that needs no input to its end, and returns the start of
// its output. If it fails, the error has the start of its stderr.
func Run(ctx context.Context, c Config) (string, error) {
	s, err := Start(ctx, c)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() { _ = s.session.Close() })()
	_ = s.Stdio.Close()
	head := func(r io.Reader) string {
		var kept bytes.Buffer
		_, _ = io.CopyN(&kept, r, maxOutput)
		_, _ = io.Copy(io.Discard, r)
		return strings.TrimSpace(s.Mask.String(kept.String()))
	}
	complaints := make(chan string, 1)
	go func() { complaints <- head(s.Stderr) }()
	output, stderr := head(s.Stdio), <-complaints
	<-s.ended
	if o := s.Close(""); ctx.Err() != nil {
		return "", context.Cause(ctx)
	} else if o.Status != 0 {
		return "", errors.New(strings.TrimSpace(o.Cause + "\n" + safetext.Cut(stderr, 2<<10)))
	}
	return output, nil
}
