// Package fake is a backend that runs in this process, for tests of the
// launcher's own logic. Its guest speaks the real protocol, and it confines nothing.
package fake

import (
	"cmp"
	"context"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/yamux"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
	"github.com/lowcache/mcp-box/launcher/internal/history"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Process is the command of a fake sandbox.
type Process struct {
	Start          wire.Start
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Orders         <-chan wire.Order // closed when the sandbox is killed
	Report         func(wire.Event)
	Crash          func(box.Exit) // ends the sandbox with no word from the guest
}

// Backend starts Main in each sandbox.
type Backend struct {
	Main     func(p Process) (status int)
	Hello    func(*wire.Hello) // changes what a sound guest would say
	StartErr error

	running atomic.Int32
}

// Running counts the sandboxes that have been started and not closed.
func (b *Backend) Running() int { return int(b.running.Load()) }

// Traits implements box.Backend.
func (b *Backend) Traits() admit.Traits { return admit.Traits{Address: "fake", Guest: "fake"} }

// Start implements box.Backend.
func (b *Backend) Start(_ context.Context, _ string, plan *admit.Plan) (box.Instance, error) {
	if b.StartErr != nil {
		return nil, b.StartErr
	}
	ours, theirs := net.Pipe()
	mux, err := wire.Guest(theirs)
	if err != nil {
		return nil, err
	}
	b.running.Add(1)
	i := &instance{backend: b, stream: ours, mux: mux}
	go i.guest(plan)
	return i, nil
}

type instance struct {
	backend *Backend
	stream  net.Conn
	mux     *yamux.Session
	crash   atomic.Pointer[box.Exit]
	closed  sync.Once
}

func (i *instance) Stream() io.ReadWriteCloser { return i.stream }

func (i *instance) Warnings() []string { return nil }

func (i *instance) Wait(ctx context.Context) box.Exit {
	select {
	case <-i.mux.CloseChan():
		return *cmp.Or(i.crash.Load(), &box.Exit{})
	case <-ctx.Done():
		return box.Exit{Status: box.StatusUnknown}
	}
}

func (i *instance) Close() {
	i.closed.Do(func() {
		_ = i.mux.Close()
		i.backend.running.Add(-1)
	})
}

func (i *instance) guest(plan *admit.Plan) {
	var control, stdio, stderr *yamux.Stream
	for _, stream := range []**yamux.Stream{&control, &stdio, &stderr} {
		var err error
		if *stream, err = i.mux.OpenStream(); err != nil {
			return
		}
	}
	hello := wire.Hello{Version: wire.Version, NoNewPrivs: true, Seccomp: true}
	for _, m := range plan.Policy().Mounts {
		hello.Mounts = append(hello.Mounts, wire.Mount{Path: m.Target, ReadOnly: !m.Writable})
	}
	if i.backend.Hello != nil {
		i.backend.Hello(&hello)
	}
	orders := make(chan wire.Order, 1024)
	p := Process{
		Stdin: stdio, Stdout: stdio, Stderr: stderr, Orders: orders,
		Report: func(event wire.Event) { _ = wire.Send(control, event) },
		Crash: func(exit box.Exit) {
			i.crash.Store(&exit)
			_ = i.mux.Close()
		},
	}
	if wire.Send(control, hello) != nil || wire.Receive(control, wire.MaxStart, &p.Start) != nil {
		return
	}
	if paths := p.Start.Look; paths != nil {
		p.Start = wire.Start{}
		p.Report(wire.Event{Digests: digests(plan.Policy(), paths)})
		if wire.Receive(control, wire.MaxStart, &p.Start) != nil {
			return
		}
	}
	go receiveOrders(control, orders)
	status := i.backend.Main(p)
	_, _ = stdio.Close(), stderr.Close()
	p.Report(wire.Event{Exit: &wire.Exit{Status: status}})
}

// digests answers as a guest on another kernel would, with every folder shared.
func digests(p policy.Policy, paths []string) []string {
	all := make([]string, len(paths))
	for i, path := range paths {
		m, _ := p.MountAt(path)
		if file, err := os.Open(m.Source + path[len(m.Target):]); err == nil {
			all[i] = wire.Digest(file)
			_ = file.Close()
		}
	}
	return all
}

func receiveOrders(control io.Reader, orders chan<- wire.Order) {
	defer close(orders)
	for {
		var order wire.Order
		if wire.Receive(control, wire.MaxRequest, &order) != nil {
			return
		}
		orders <- order
	}
}

// Plan admits a request for a fake sandbox, on a machine whose home folder is home.
func Plan(home string, req admit.Request) (*admit.Plan, error) {
	host := &admit.Host{
		Caller: policy.User{UID: os.Getuid(), GID: os.Getgid()}, Homes: []string{home}, LookupEnv: os.LookupEnv,
		StateDir: state.Dir(), History: &history.Store{},
	}
	draft, err := admit.Check(host, req)
	if err != nil {
		return nil, err
	}
	values, err := draft.ReadValues(context.Background())
	if err != nil {
		return nil, err
	}
	return draft.Admit(admit.Program{Command: []string{"server"}}, admit.Traits{}, values)
}
