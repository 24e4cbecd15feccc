package box

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// StatusFailure is the exit status when the fault is not the command's.
const StatusFailure = 125

// statusKilled is what a shell reports after SIGKILL.
const statusKilled = 137

// Outcome is how a sandbox ended.
type Outcome struct {
	Status int // the command's, or StatusFailure if that is unknown
	Cause  string
	// Failed means that Cause is news to the user: the command did not just run and exit.
	Failed   bool
	Findings *wire.Findings
	// Uncovered means that the sandbox was ended because it could reach too much.
	Uncovered bool
}

// Failure is the outcome of a fault that is not the command's.
func Failure(cause string) Outcome { return Outcome{Status: StatusFailure, Cause: cause, Failed: true} }

// disconnect ends the stream, at which the guest exits and so kills all else in the sandbox.
func (b *Box) disconnect() {
	b.gate.Interrupt()
	_ = b.mux.Close()
}

// Kill ends the sandbox, and says how the command ended. why is the launcher's
// reason, if it had one. The guest has grace to exit before the engine is told
// to remove it. Later calls return the same outcome.
func (b *Box) Kill(why string, grace time.Duration) Outcome {
	b.kill.Do(func() {
		streamLost := b.mux.IsClosed()
		b.disconnect()
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		exit := b.instance.Wait(ctx)
		b.instance.Close()
		close(b.killed)
		b.workers.Wait()
		b.hold.Release()

		switch violation := cmp.Or(b.controlViolation, b.gateViolation); {
		case b.uncovered.Load() != nil:
			b.outcome = Failure(b.Intact().Error())
			b.outcome.Uncovered = true
		case violation != nil:
			b.outcome = Failure(violation.Error() + ", and was ended")
		case exit.Reason != "" && b.exit == nil && streamLost:
			b.outcome = Failure(exit.Reason)
		case b.exit != nil:
			b.outcome = b.commandExited(*b.exit, why)
		case streamLost:
			b.outcome = b.sandboxDied(exit)
		default:
			b.outcome = Outcome{Status: statusKilled, Cause: why + ", and the command was killed"}
		}
		b.outcome.Cause, b.outcome.Findings = safetext.Cut(b.mask.String(b.outcome.Cause), 2<<10), b.findings
	})
	return b.outcome
}

// commandExited explains an end that the guest reported.
func (b *Box) commandExited(exit wire.Exit, why string) Outcome {
	o := Outcome{Status: exit.Status & 0xff}
	o.Cause = fmt.Sprintf("the command exited with status %d", o.Status)
	switch {
	case exit.Error != "":
		o.Cause, o.Failed = exit.Error, true
	case exit.Stopped:
		o.Cause, o.Failed = "the sandbox was stopped through the engine", true
	case why != "":
		o.Cause = why + ", and " + o.Cause
	case o.Status != 0 && b.limitsHit[wire.LimitMemory]:
		o.Cause = limitText(wire.LimitMemory, b.policy)
	case o.Status != 0 && b.limitsHit[wire.LimitPids]:
		o.Cause = limitText(wire.LimitPids, b.policy)
	}
	return o
}

// sandboxDied explains an end that took the guest with it.
func (b *Box) sandboxDied(exit Exit) Outcome {
	switch {
	case exit.Status == statusKilled:
		return Outcome{Status: statusKilled, Failed: true, Cause: fmt.Sprintf(
			"the sandbox was killed, through the engine or for memory (%s); if for memory, raise --memory",
			policy.FormatSize(b.policy.Memory.Value))}
	case exit.EngineDown:
		return Failure("the engine stopped while the sandbox was running; start it again")
	case exit.Status == 0: // Podman can remove a container before it has read the status
		return Failure("the sandbox was killed or cut off, and the engine does not say why; check it with mcp-box doctor")
	case strings.Contains(exit.Stderr, "failed to create new OS thread"):
		return Failure(limitText(wire.LimitPids, b.policy))
	case b.OwnKernel():
		return Failure(fmt.Sprintf("the kernel of %s ended (status %d), most likely at the limit of %d processes and threads, "+
			"which counts its own; raise --pids", b.policy.Runtime.Value, exit.Status, b.policy.Pids.Value))
	}
	firstLine, _, _ := strings.Cut(exit.Stderr, "\n")
	return Failure(strings.TrimSpace(fmt.Sprintf(
		"the sandbox ended without warning (status %d); "+
			"check the engine with mcp-box doctor\n%s", exit.Status, firstLine)))
}
