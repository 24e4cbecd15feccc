// Package gate is a sandbox's only way out. It answers the guest's requests,
// which it does not trust: it checks each name against the policy, resolves it
// on the host, checks the address that it really dials, and keeps the record.
package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/net/http/httpproxy"
	"golang.org/x/time/rate"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

const (
	maxDenials     = 1000 // distinct ones that are recorded
	dialsPerSecond = 200
	dialBurst      = 1000
	requestTimeout = 30 * time.Second
)

// Gate serves one sandbox.
type Gate struct {
	policy atomic.Pointer[policy.Policy]
	audit  audit.Recorder
	mask   *mask.Masker
	warnf  audit.Warner
	dialer dialer
	open   chan struct{} // one for each connection
	pace   *rate.Limiter

	streams  sync.Map                  // those being handled, as keys
	diverted map[string]func(net.Conn) // by host:port

	mu       sync.Mutex
	failures map[string]string // the last reason, by host:port
	denied   map[string]bool
	latest   map[string]time.Time // when each grant was last missed
}

// New returns a gate that follows the host's resolver, and the proxy settings that it is given.
func New(p policy.Policy, log audit.Recorder, masker *mask.Masker, warnf audit.Warner, proxy httpproxy.Config) *Gate {
	g := &Gate{
		audit: log, mask: masker, warnf: warnf, dialer: hostDialer(proxy),
		open: make(chan struct{}, wire.MaxConnections), pace: rate.NewLimiter(dialsPerSecond, dialBurst),
		diverted: map[string]func(net.Conn){},
		failures: map[string]string{}, denied: map[string]bool{}, latest: map[string]time.Time{},
	}
	g.SetPolicy(p)
	return g
}

// SetPolicy decides later requests by another policy. Open connections stay.
func (g *Gate) SetPolicy(p policy.Policy) { g.policy.Store(&p) }

// Serve answers requests until the session ends. A guest that hoards streams
// has its session closed, and Serve returns the reason.
func (g *Gate) Serve(session *yamux.Session) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// A guest can reset a stream whose handler is still dialling, so handlers are counted too.
	handlers := make(chan struct{}, wire.MaxStreams)
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return nil //nolint:nilerr // the session's end is reported by its owner
		}
		if session.NumStreams() > wire.MaxStreams || len(handlers) == cap(handlers) {
			g.Interrupt()
			_ = session.Close()
			return fmt.Errorf("%w: over %d streams", wire.ErrProtocol, wire.MaxStreams)
		}
		handlers <- struct{}{}
		_ = stream.SetReadDeadline(time.Now().Add(requestTimeout))
		g.streams.Store(stream, nil)
		go func() {
			g.handle(ctx, stream)
			_ = stream.Close()
			g.streams.Delete(stream)
			<-handlers
		}()
	}
}

// Interrupt makes every handler give up. Call it before closing the session:
// whoever waits on a yamux stream spins during that, and hundreds take seconds.
func (g *Gate) Interrupt() {
	for stream := range g.streams.Range {
		_ = stream.(net.Conn).SetDeadline(time.Now())
	}
}

func (g *Gate) handle(ctx context.Context, stream net.Conn) {
	var q wire.Request
	if wire.Receive(stream, wire.MaxRequest, &q) != nil {
		return
	}
	_ = stream.SetReadDeadline(time.Time{})
	name, valid := policy.CanonicalName(q.Host)
	switch {
	case !valid && q.Op == wire.Explain:
		_ = wire.Send(stream, wire.Reply{Reason: "the sandbox reaches names, not bare addresses; " +
			"grant one with --allow-host NAME=ADDRESS:PORT"})
	case !valid:
		g.deny(safetext.Cut(safetext.Clean(q.Host), 300), 0, refusal{reason: "it is not a host name"})
		_ = wire.Send(stream, wire.Reply{})
	case q.Op == wire.Lookup:
		ports := g.policy.Load().Ports(name)
		if len(ports) == 0 {
			g.deny(name, 0, notGranted(name, 0))
		}
		_ = wire.Send(stream, wire.Reply{OK: len(ports) > 0, Ports: ports})
	case q.Op == wire.Explain:
		_ = wire.Send(stream, wire.Reply{Reason: g.Explain(name, q.Port)})
	case q.Op == wire.Connect:
		g.connect(ctx, stream, name, q.Port)
	}
}

// A refusal is the policy's "no", as opposed to a failure of the network.
type refusal struct{ reason, grant string }

func (r refusal) Error() string {
	if r.grant == "" {
		return r.reason
	}
	return r.reason + "; grant it with " + policy.HostFlag(r.grant)
}

func notGranted(name string, port uint16) refusal {
	return refusal{"it is not granted", policy.GrantFor(name, port)}
}

func (g *Gate) connect(ctx context.Context, stream io.ReadWriteCloser, name string, port uint16) {
	select {
	case g.open <- struct{}{}:
		defer func() { <-g.open }()
	case <-ctx.Done():
		return
	}
	conn, err := g.reach(ctx, name, port)
	if err != nil {
		_ = wire.Send(stream, wire.Reply{})
		return
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = wire.Send(stream, wire.Reply{OK: true})
	wire.Splice(stream, conn)
}

// Dial connects to a granted host, and records that, or why it could not.
func (g *Gate) Dial(ctx context.Context, name string, port uint16) (net.Conn, error) {
	conn, err := g.dial(ctx, name, port)
	g.remember(name, port, err)
	if err != nil {
		g.deny(name, port, err)
	}
	return conn, err
}

func (g *Gate) dial(ctx context.Context, name string, port uint16) (net.Conn, error) {
	route, granted := g.policy.Load().Route(name, port)
	if !granted {
		return nil, notGranted(name, port)
	}
	if err := g.pace.Wait(ctx); err != nil {
		return nil, err
	}
	conn, proxied, err := g.dialer.dial(ctx, route, name, port)
	if err != nil {
		return nil, err
	}
	fields := audit.Fields{"host": g.mask.String(name), "port": port, "address": conn.RemoteAddr().String(),
		"proxy": proxied}
	if err := g.audit.Record(audit.Connect, fields); err != nil {
		wire.Reset(conn)
		return nil, err
	}
	return conn, nil
}

func target(name string, port uint16) string {
	if port == 0 {
		return name
	}
	return fmt.Sprintf("%s:%d", name, port)
}

func (g *Gate) remember(name string, port uint16, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		delete(g.failures, target(name, port))
		return
	}
	if len(g.failures) == maxDenials {
		clear(g.failures)
	}
	g.failures[target(name, port)] = describe(target(name, port), err)
}

func describe(target string, err error) string {
	if _, refused := errors.AsType[refusal](err); refused {
		return fmt.Sprintf("the sandbox's gate refused %s: %v", target, err)
	}
	return fmt.Sprintf("the sandbox's gate could not reach %s: %v", target, err)
}

// Explain says why a connection to a canonical name failed. It also records a
// port that is not granted, which the kernel refuses before the gate sees it.
func (g *Gate) Explain(name string, port uint16) string {
	if _, granted := g.policy.Load().Route(name, port); !granted {
		if len(g.policy.Load().Ports(name)) > 0 || policy.GrantFor(name, port) != name {
			g.deny(name, port, notGranted(name, port))
		}
		return describe(target(name, port), notGranted(name, port))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.failures[target(name, port)]
}

// deny records and shows each distinct refusal or failure once.
func (g *Gate) deny(name string, port uint16, err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	why, refused := errors.AsType[refusal](err)
	key := fmt.Sprint(target(name, port), refused)
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.denied) > maxDenials {
		return
	}
	offered := why.grant != "" && g.mask.String(name) == name
	if offered {
		g.latest[why.grant] = time.Now()
	}
	if g.denied[key] {
		return
	}
	g.denied[key] = true
	text := g.mask.String(describe(target(name, port), err))
	if len(g.denied) > maxDenials {
		text = fmt.Sprintf("the sandbox was denied over %d names; no more are recorded", maxDenials)
		_ = g.audit.Record(audit.Warning, audit.Fields{"kind": "denials", "reason": text})
		g.warnf("%s", text)
		return
	}
	g.warnf("%s", text)
	if !refused {
		_ = g.audit.Record(audit.Warning,
			audit.Fields{"kind": "network", "host": g.mask.String(name), "port": port, "reason": text})
		return
	}
	fields := audit.Fields{"kind": "host", "host": g.mask.String(name), "port": port, "reason": why.reason}
	if offered {
		fields["flag"] = policy.HostFlag(why.grant)
	}
	_ = g.audit.Record(audit.Denied, fields)
}

// Wanted returns the grants that would have allowed what was denied after some time, in order.
func (g *Gate) Wanted(after time.Time) (grants []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for grant, missed := range g.latest {
		if missed.After(after) {
			grants = append(grants, grant)
		}
	}
	slices.Sort(grants)
	return grants
}
