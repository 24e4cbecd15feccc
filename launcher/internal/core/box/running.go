package box

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

const (
	queuedOrders = 64
	// How often the host's files are looked at. Covers are also checked for each message.
	watchInterval = time.Second
	coverInterval = 200 * time.Millisecond
)

// Ended is closed when the command has ended or the stream to it is lost.
// Output may still be waiting to be read.
func (b *Box) Ended() <-chan struct{} { return b.ended }

// Signal sends the named signal to the command's process group.
func (b *Box) Signal(name string) { b.order(wire.Order{Signal: name}) }

// Resize tells the command's terminal its new size.
func (b *Box) Resize(size wire.Size) { b.order(wire.Order{Resize: &size}) }

// order never waits. If the queue is full the guest has stopped reading, and only Kill can end it.
func (b *Box) order(o wire.Order) {
	select {
	case b.orders <- o:
	default:
	}
}

// sendOrders delivers orders one at a time, so that they arrive as they were given.
func (b *Box) sendOrders() {
	var pulse <-chan time.Time
	if b.config.Backend.Traits().Cluster {
		pulse = time.Tick(wire.Pulse)
	}
	for {
		select {
		case <-pulse:
			_ = wire.Send(b.control, wire.Order{})
		case o := <-b.orders:
			_ = wire.Send(b.control, o)
		case <-b.ended:
			return
		}
	}
}

// readEvents reads the guest's events until the last one.
func (b *Box) readEvents() {
	defer close(b.ended)
	for b.exit == nil {
		var event wire.Event
		if err := wire.Receive(b.control, wire.MaxEvent, &event); err != nil {
			if errors.Is(err, wire.ErrProtocol) {
				b.controlViolation = err
			}
			b.disconnect()
			return
		}
		if text := limitText(event.Limit, b.policy); text != "" && !b.limitsHit[event.Limit] {
			b.limitsHit[event.Limit] = true
			_ = b.warn("limit", text)
		}
		b.findings, b.exit = cmp.Or(event.Findings, b.findings), event.Exit
	}
}

func limitText(limit wire.Limit, p policy.Policy) string {
	switch limit {
	case wire.LimitMemory:
		return fmt.Sprintf("the sandbox ran out of memory (%s) and a process was killed; raise the limit with --memory",
			policy.FormatSize(p.Memory.Value))
	case wire.LimitPids:
		return fmt.Sprintf("the sandbox reached its limit of %d processes and threads; raise it with --pids",
			p.Pids.Value)
	case wire.LimitTmp:
		return fmt.Sprintf("the sandbox's /tmp is full (%s); write to a workspace, or to HOME with --state",
			policy.FormatSize(p.TmpSize.Value))
	}
	return ""
}

// watchFiles reports protected paths that change and covers that drop. It looks once more when the sandbox is gone.
func (b *Box) watchFiles() {
	var changesDue, coversDue <-chan time.Time
	changes, covers := b.hold.Watching()
	if changes {
		changesDue = time.Tick(watchInterval)
	}
	if covers {
		coversDue = time.Tick(coverInterval)
	}
	for {
		select {
		case <-coversDue:
			_ = b.Intact()
		case <-changesDue:
			b.reportChanges()
		case <-b.killed:
			_ = b.Intact()
			b.reportChanges()
			return
		}
	}
}

func (b *Box) reportChanges() {
	for _, change := range b.hold.Changes() {
		_ = b.warn("protected-path", change+" during the run, and the host may execute it; review it first")
	}
}

// Intact returns nil while all that must be kept from the sandbox still is.
// Otherwise it ends the sandbox at once, and returns the same error from then on.
func (b *Box) Intact() error {
	if b.uncovered.Load() == nil {
		lost := b.hold.Intact()
		if lost == nil {
			return nil
		}
		if b.uncovered.CompareAndSwap(nil, &lost) {
			go b.disconnect()
			_ = b.config.Audit.Record(audit.Warning, audit.Fields{"kind": "uncovered", "reason": lost.Error()})
		}
	}
	return *b.uncovered.Load()
}

// Replaced returns a protected path that the host has replaced, and so the sandbox can write, or "".
func (b *Box) Replaced() string { return b.hold.Replaced() }
