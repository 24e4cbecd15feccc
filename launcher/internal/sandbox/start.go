// Package sandbox runs one container from its plan to its removal: it claims an
// ID, keeps the audit log, talks to the guest, and runs the gate.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/net/http/httpproxy"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/gate"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// startTimeout is for an engine that has stopped answering; a busy one can take many seconds.
const startTimeout = 2 * time.Minute

// Config is one sandbox to start.
type Config struct {
	Engine   *docker.Engine
	Admitted *admit.Plan
	Guest    admit.Image
	Terminal *wire.Size
	Probe    *wire.Probe // test the sandbox, and run no command
}

// Sandbox is a running container. Close must be called.
type Sandbox struct {
	Config
	Plan   docker.Plan
	Audit  *audit.Log
	Mask   *mask.Masker
	Gate   *gate.Gate
	Hello  wire.Hello
	Stdio  *yamux.Stream // closing it closes only the command's input
	Stderr *yamux.Stream

	claim   *state.Claim
	logFile *os.File
	stream  *docker.Stream
	session *yamux.Session
	control *yamux.Stream
	removed <-chan int
	chores  sync.WaitGroup
	ended   chan struct{}
	closing chan struct{}

	// These are written before ended closes, or by a chore.
	exit      *wire.Exit
	findings  *wire.Findings
	limits    map[wire.Limit]bool
	violation error
	gateErr   error
}

// Start returns once the guest has been told to run the command.
func Start(ctx context.Context, c Config) (*Sandbox, error) {
	if err := c.Admitted.CreateFolders(); err != nil {
		return nil, err
	}
	s := &Sandbox{Config: c, Plan: docker.PlanOf(c.Admitted, c.Guest), Mask: &mask.Masker{}, ended: make(chan struct{}), closing: make(chan struct{}), limits: map[wire.Limit]bool{}}
	for _, v := range c.Admitted.Values() {
		if v.Secret {
			s.Mask.Add(v.Name, v.Text)
		}
	}
	var err error
	if s.claim, err = state.NewClaim(); err != nil {
		return nil, err
	}
	s.Plan.ID, s.Plan.Owner = s.claim.ID, state.Owner()
	if s.logFile, err = logs.Create(s.Plan.ID, s.Plan.Server); err != nil {
		s.claim.Release()
		return nil, err
	}
	s.Audit = audit.New(s.logFile, s.Plan.ID, s.Plan.Server)
	watch := admit.NewWatch(s.Plan.Policy)
	if err = s.recordStart(); err == nil {
		err = s.launch(ctx)
	}
	if err != nil {
		s.discard()
		s.finish(audit.Fields{"cause": "it could not start: " + s.Mask.String(err.Error())})
		return nil, err
	}
	s.Gate = gate.New(s.Plan.Policy, s.Audit, s.Mask, ui.Warnf, *httpproxy.FromEnvironment())
	go s.listen()
	s.chores.Go(func() { s.gateErr = s.Gate.Serve(s.session) })
	s.chores.Go(func() { s.tend(watch) })
	return s, nil
}

func (s *Sandbox) recordStart() error {
	command := make([]string, len(s.Admitted.Command()))
	for i, word := range s.Admitted.Command() {
		command[i] = safetext.Cut(s.Mask.String(word), 1<<10)
	}
	err := s.Audit.Record(audit.Start, audit.Fields{
		"launcher": mcpbox.Version(), "engine": s.Engine.Host, "image": s.Plan.Image.ID, "digests": append([]string{}, s.Plan.Image.Digests...),
		"guest": s.Plan.Guest.ID, "command": command, "policy": s.Plan.Policy,
	})
	for _, m := range s.Plan.Policy.Mounts {
		if m.Unsafe != "" && err == nil {
			err = s.warn("unsafe-mount", fmt.Sprintf("--unsafe-mount exposes %s: %s", m.Source, m.Unsafe))
		}
	}
	return err
}

func (s *Sandbox) warn(kind, text string) error {
	ui.Warnf("%s", text)
	return s.Audit.Record(audit.Warning, audit.Fields{"kind": kind, "reason": text})
}

var errNotStarted = errors.New("the engine could not start the sandbox")

// launch assumes that the guest's volume is filled, as it is on all but the first
// start. Any failure to start may mean that it is not: Podman does not say why.
func (s *Sandbox) launch(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, errors.New("the engine did not start the sandbox in time; check it with mcp-box doctor"))
	defer cancel()
	err := s.boot(ctx)
	if errors.Is(err, errNotStarted) && ctx.Err() == nil {
		s.discard()
		if err = InstallGuest(ctx, s.Engine, s.Plan.Guest); err == nil {
			err = s.boot(ctx)
		}
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// InstallGuest fills the volume that every sandbox gets its PID 1 from.
func InstallGuest(ctx context.Context, e *docker.Engine, guest docker.Image) error {
	claim, err := state.NewClaim()
	if err != nil {
		return err
	}
	defer claim.Release()
	defer remove(e, claim.ID)
	if err := e.InstallGuest(ctx, claim.ID, state.Owner(), guest); err != nil {
		return fmt.Errorf("cannot install the guest: %w; try mcp-box build guest", err)
	}
	return nil
}

func (s *Sandbox) boot(ctx context.Context) error {
	identities, err := identify(s.Plan.Policy.Mounts)
	if err != nil {
		return err
	}
	// A cancelled request may still take effect after we have cleaned up, so these run to their end.
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), startTimeout)
	defer cancel()
	warnings, err := s.Engine.Create(steady, s.Plan)
	if err != nil {
		return err
	}
	for _, w := range warnings {
		_ = s.warn("engine", "the engine says: "+w)
	}
	removed := make(chan (<-chan int), 1)
	go func() { removed <- s.Engine.Removed(context.Background(), s.Plan.ID) }()
	if s.stream, err = s.Engine.Attach(steady, s.Plan.ID); err != nil {
		// Podman prepares the container on attach, and gives its reason for failing only on start.
		return fmt.Errorf("%w: %w; run mcp-box doctor", errNotStarted, cmp.Or(s.Engine.Start(steady, s.Plan.ID), err))
	}
	session, err := wire.Launcher(s.stream)
	if err != nil {
		return err
	}
	s.session, s.removed = session, <-removed
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()

	// The guest speaks before the engine's call returns, so the greeting does not wait for that.
	failed := make(chan error, 1)
	go func(id string) {
		steady, cancel := context.WithTimeout(context.Background(), startTimeout)
		defer cancel()
		err := s.Engine.Start(steady, id)
		if failed <- err; err != nil {
			_ = session.Close()
		}
	}(s.Plan.ID)
	if err := s.greet(); err != nil {
		if startErr := <-failed; startErr != nil {
			return fmt.Errorf("%w: %w; run mcp-box doctor", errNotStarted, startErr)
		}
		return fmt.Errorf("the guest did not answer (%w) %s; check the limits, or run mcp-box build guest", err, strings.TrimSpace(s.stream.Stderr()))
	}
	if err := s.inspect(identities); err != nil {
		return err
	}
	return wire.Send(s.control, s.startMessage())
}

func (s *Sandbox) greet() (err error) {
	for _, stream := range []**yamux.Stream{&s.control, &s.Stdio, &s.Stderr} {
		if *stream, err = s.session.AcceptStream(); err != nil {
			return err
		}
	}
	return wire.Receive(s.control, wire.MaxEvent, &s.Hello)
}

func identify(mounts []policy.Mount) (map[string]admit.Identity, error) {
	identities := map[string]admit.Identity{}
	for _, m := range mounts {
		id, err := admit.Identify(m.Source)
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return nil, fmt.Errorf("cannot mount %s: %w; try again", m.Source, err)
		}
		identities[m.Target] = id
	}
	return identities, nil
}

// inspect checks the guest's greeting, which is sent before any of the image's
// code has run, and so can still be believed.
func (s *Sandbox) inspect(identities map[string]admit.Identity) error {
	h := s.Hello
	if h.Version != wire.Version {
		return fmt.Errorf("the guest speaks protocol %d, and this launcher %d; run mcp-box build guest", h.Version, wire.Version)
	}
	if s.Probe != nil {
		return nil // verify reports what is amiss, and runs none of the image's code
	}
	// Another runtime may have no kernel of ours to ask.
	if s.Plan.Policy.Runtime.Value == "" && (!h.Seccomp || !h.NoNewPrivs || h.Capabilities != 0) {
		return errors.New("the engine did not apply its seccomp filter, no-new-privileges or the dropped capabilities; mcp-box verify shows which, and mcp-box doctor the fix")
	}
	if h.BootID == "" || h.BootID != admit.BootID() {
		return nil // files have other identities there
	}
	// The engine looks each path up again after us, and another sandbox may have
	// swapped a link in by then. Targets are not compared: the image's links move them.
	for _, m := range s.Plan.Policy.Mounts {
		want := identities[m.Target]
		if !slices.ContainsFunc(h.Mounts, func(got wire.Mount) bool { return got.Device == want.Device && got.Inode == want.Inode }) {
			return fmt.Errorf("the sandbox does not have %s at %s, but another file or none that its user can reach; check the permissions, and that the engine sees the same files as mcp-box", m.Source, m.Target)
		}
	}
	return nil
}

func (s *Sandbox) startMessage() wire.Start {
	p := s.Plan.Policy
	start := wire.Start{
		Command: s.Admitted.Command(), CA: s.Admitted.CA(), Terminal: s.Terminal, Probe: s.Probe,
		DNS: p.Network.Value != policy.Bridge, Local: p.Ports(policy.Localhost),
		Env: []string{"HOME=" + s.Plan.Home, "MCP_BOX_NETWORK=" + string(p.Reach()), "MCP_BOX_WORKSPACE=none"},
	}
	if m, granted := p.Workspace(); granted {
		start.Env = append(start.Env, "MCP_BOX_WORKSPACE="+m.Mode(), "MCP_BOX_HOST_WORKSPACE="+strings.TrimSuffix(m.Source+"\n"+m.Given, "\n"))
	}
	if s.Terminal != nil {
		start.Env = append(start.Env, "TERM=xterm")
	}
	for _, v := range s.Admitted.Values() {
		start.Env = append(start.Env, v.Name+"="+v.Text)
	}
	return start
}
