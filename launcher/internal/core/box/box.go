// Package box runs one sandbox from its plan to its removal. It checks what the
// engine made before any of the image's code runs, and is then the only way in
// or out: the command's streams, and the gate.
package box

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/net/http/httpproxy"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
	"github.com/lowcache/mcp-box/launcher/internal/core/gate"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/core/swap"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// startTimeout is for an engine that has stopped answering; a busy one can take many seconds.
const startTimeout = 2 * time.Minute

// Config is one sandbox to start.
type Config struct {
	ID       string
	Plan     *admit.Plan
	Backend  Backend
	Audit    audit.Recorder
	Warnf    audit.Warner
	Proxy    httpproxy.Config // the host's, which the gate follows
	Login    swap.Login       // the user's, for a remote server
	Terminal *wire.Size       // run the command on a terminal of this size
	Probe    *wire.Probe      // test the sandbox, and run no command
}

// Box is a running sandbox. Kill must be called.
type Box struct {
	config   Config
	policy   policy.Policy
	mask     *mask.Masker
	mounted  Mounted
	gate     *gate.Gate
	swapper  *swap.Swapper
	hold     *admit.Hold
	instance Instance
	hello    wire.Hello

	mux                    *yamux.Session
	control, stdio, stderr *yamux.Stream
	orders                 chan wire.Order

	workers   sync.WaitGroup
	ended     chan struct{} // closed after the guest's last event
	killed    chan struct{} // closed once the sandbox is gone
	uncovered atomic.Pointer[error]
	kill      sync.Once
	outcome   Outcome

	// These are written by a worker, and read once all have returned.
	exit             *wire.Exit
	findings         *wire.Findings
	limitsHit        map[wire.Limit]bool
	controlViolation error
	gateViolation    error
}

// Masker returns what hides a plan's secrets.
func Masker(plan *admit.Plan) *mask.Masker {
	masker := &mask.Masker{}
	for _, v := range slices.Concat(plan.Values(), plan.Withheld()) {
		if v.Secret {
			masker.Add(v.Name, v.Text)
		}
	}
	return masker
}

// Start returns once the guest has been told to run the command.
func Start(ctx context.Context, c Config) (*Box, error) {
	b := &Box{
		config: c, policy: c.Plan.Policy(), mask: Masker(c.Plan), orders: make(chan wire.Order, queuedOrders),
		ended: make(chan struct{}), killed: make(chan struct{}), limitsHit: map[wire.Limit]bool{},
	}
	for _, m := range b.policy.Mounts {
		if m.Unsafe == "" {
			continue
		}
		if err := b.warn("unsafe-mount", fmt.Sprintf("--unsafe-mount exposes %s: %s", m.Source, m.Unsafe)); err != nil {
			return nil, err
		}
	}
	b.gate = gate.New(b.policy, c.Audit, b.mask, c.Warnf, c.Proxy)
	var err error
	b.swapper, err = swap.New(swap.Config{
		Policy: b.policy, Values: c.Plan.RealValues(), Roots: c.Plan.CA(), Login: c.Login,
		Gate: b.gate, Audit: c.Audit, Mask: b.mask, Warnf: c.Warnf,
	})
	if err != nil {
		return nil, err
	}
	if b.hold, err = c.Plan.Hold(); err != nil {
		return nil, err
	}
	tooSlow := errors.New("the engine did not start the sandbox in time; check it with mcp-box doctor")
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, tooSlow)
	defer cancel()
	if err := b.boot(ctx); err != nil {
		b.hold.Release()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	b.workers.Go(b.readEvents)
	b.workers.Go(b.sendOrders)
	b.workers.Go(b.watchFiles)
	b.workers.Go(func() {
		b.gateViolation = b.gate.Serve(b.mux)
		b.swapper.Close()
	})
	return b, nil
}

// boot leaves no sandbox behind if it fails.
func (b *Box) boot(ctx context.Context) (err error) {
	if b.instance, err = b.config.Backend.Start(ctx, b.config.ID, b.config.Plan); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			b.instance.Close()
		}
	}()
	defer context.AfterFunc(ctx, func() { _ = b.instance.Stream().Close() })()
	for _, w := range b.instance.Warnings() {
		_ = b.warn("engine", "the engine says: "+w)
	}
	if err := b.greet(); err != nil {
		b.instance.Close()
		return fmt.Errorf("the guest did not answer (%w) %s; check the limits, or run mcp-box doctor",
			err, strings.TrimSpace(b.instance.Wait(ctx).Stderr))
	}
	if err := b.checkHello(); err != nil {
		return err
	}
	_ = wire.Send(b.control, b.startMessage()) // a sandbox that has died by now is explained like any other
	return ctx.Err()
}

func (b *Box) greet() (err error) {
	if b.mux, err = wire.Launcher(b.instance.Stream()); err != nil {
		return err
	}
	for _, stream := range []**yamux.Stream{&b.control, &b.stdio, &b.stderr} {
		if *stream, err = b.mux.AcceptStream(); err != nil {
			return err
		}
	}
	return wire.Receive(b.control, wire.MaxEvent, &b.hello)
}

func (b *Box) startMessage() wire.Start {
	plan, p := b.config.Plan, b.policy
	start := wire.Start{
		Command: plan.Command(), CA: slices.Concat(plan.CA(), b.swapper.Issuer()),
		Pinned: plan.Pinned(), Links: plan.WorkspaceLinks(), Terminal: b.config.Terminal, Probe: b.config.Probe,
		DNS: p.Network.Value != policy.Bridge, Local: p.Ports(policy.Localhost),
		Env: []string{"HOME=" + plan.Home(), "MCP_BOX_NETWORK=" + string(p.Reach()), "MCP_BOX_WORKSPACE=none"},
	}
	if m, granted := p.Workspace(); granted {
		hostPaths := strings.TrimSuffix(m.Source+"\n"+m.Given, "\n")
		start.Env = append(start.Env, "MCP_BOX_WORKSPACE="+m.Mode(), "MCP_BOX_HOST_WORKSPACE="+hostPaths)
	}
	if m, granted := p.ProjectMount(); granted {
		start.Env = append(start.Env, "MCP_BOX_PROJECT="+m.Target, "MCP_BOX_PROJECT_MODE="+m.Mode())
	}
	// A shared folder can show as root's, and at times only. Git's check is for users who share a machine.
	start.TrustGit = b.config.Backend.Traits().Cluster || slices.ContainsFunc(p.Mounts, func(m policy.Mount) bool {
		return m.Role.IsUsers() && (!b.mounted.SameKernel || slices.ContainsFunc(b.hello.Mounts,
			func(got wire.Mount) bool { return got.Path == m.Target && got.Owner != b.hello.UID }))
	})
	if b.config.Terminal != nil {
		start.Env = append(start.Env, "TERM=xterm")
	}
	for _, v := range plan.Values() {
		start.Env = append(start.Env, v.Name+"="+v.Text)
	}
	start.Env = append(start.Env, b.swapper.StandIns()...)
	return start
}

// warn tells the user, and records that.
func (b *Box) warn(kind, text string) error {
	b.config.Warnf("%s", text)
	return b.config.Audit.Record(audit.Warning, audit.Fields{"kind": kind, "reason": text})
}

// Connect treats the command as an MCP server, and returns the way to it, with
// the plan's rules applied. stray gets its output that is not JSON-RPC.
func (b *Box) Connect(stray io.Writer, explain filter.Explainer, tracker filter.Tracker) *filter.Filter {
	return filter.New(filter.Config{
		Audit: b.config.Audit, Warnf: b.config.Warnf, Mask: b.mask, Stray: stray, Intact: b.Intact, Explain: explain,
		Rules: b.policy.Tools, Pinned: b.config.Plan.Tools(), Mounts: b.policy.Mounts, Tracker: tracker,
	}, rpc.NewConn(b.Stdout(), b.stdio))
}

// Stdin is the command's input, unfiltered.
func (b *Box) Stdin() io.WriteCloser { return b.stdio }

// Stdout is the command's output, unfiltered and unmasked.
func (b *Box) Stdout() io.Reader { return guardedReader{b, b.stdio} }

// Stderr is the command's standard error, unmasked.
func (b *Box) Stderr() io.Reader { return guardedReader{b, b.stderr} }

// A guardedReader gives nothing that was written after a cover dropped.
type guardedReader struct {
	box    *Box
	stream io.Reader
}

func (g guardedReader) Read(p []byte) (int, error) {
	n, err := g.stream.Read(p)
	if lost := g.box.Intact(); lost != nil {
		return 0, lost
	}
	return n, err
}

// Wanted returns the grants for the hosts that were denied after some time.
func (b *Box) Wanted(after time.Time) []string { return b.gate.Wanted(after) }

// NoteFailure records a connection that is said to have failed, if that is for want of a grant.
func (b *Box) NoteFailure(name string, port uint16) { b.gate.Explain(name, port) }

// Regrant gives the running sandbox the hosts of a plan that was made from its own.
func (b *Box) Regrant(plan *admit.Plan) error {
	p := plan.Policy()
	if err := b.config.Audit.Record(audit.Grant, audit.Fields{"network": p.Network, "allow_hosts": p.Hosts}); err != nil {
		return err
	}
	b.gate.SetPolicy(p)
	b.order(wire.Order{Local: p.Ports(policy.Localhost)})
	return nil
}

// Hello is what the guest saw before any other code ran.
func (b *Box) Hello() wire.Hello { return b.hello }

// Mounted compares the sandbox's mounts with its plan. Only a box with a probe starts with any missing.
func (b *Box) Mounted() Mounted { return b.mounted }

// Unenforced has the engine's words on the limits that it ignores.
func (b *Box) Unenforced() []string { return b.instance.Warnings() }
