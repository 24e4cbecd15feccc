//go:build linux

// Package guest is PID 1 of every sandbox. It starts the command that the
// launcher sends, and ends the container when the launcher's stream closes.
// It decides nothing: the launcher treats it as part of the sandbox.
package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// startTimeout ends a container whose launcher died while the engine was
// starting it, which can leave the stream open with no one on it.
const startTimeout = 20 * time.Second

// Serve runs the sandbox and returns the container's exit status.
func Serve() (int, error) { return serve(nil) }

func serve(p *pod) (int, error) {
	standing := openOOMScore() // which is root's once we are undumpable
	// The command has our UID. If it could open /proc/1/fd/0 or /proc/1/mem, it
	// could keep the sandbox alive after the launcher has gone.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("becoming undumpable: %w", err)
	}
	if os.Getpid() != 1 {
		return 0, errors.New("not PID 1: the guest runs only inside a sandbox")
	}
	// One scheduler and non-blocking descriptors need few threads, which count against the process limit.
	runtime.GOMAXPROCS(1)
	if p != nil {
		if err := p.awaitLink(); err != nil {
			return 0, err
		}
	}
	stream := &pipes{in: pollable(0), WriteCloser: pollable(1)}
	if p != nil { // a connection that is cut does not close
		stream.silence = time.AfterFunc(wire.Silence, func() { os.Exit(wire.StatusSilence) })
	}
	stream.status.Store(128 + int32(unix.SIGKILL))
	session, err := wire.Guest(stream)
	if err != nil {
		return 0, err
	}
	abandoned := time.AfterFunc(startTimeout, func() { os.Exit(125) })
	g := &guest{session: session, standing: standing, pod: p}
	start, err := g.greet()
	if err != nil {
		return 0, err
	}
	abandoned.Stop()
	if p != nil {
		go func() {
			for range time.Tick(wire.Pulse) {
				g.send(wire.Event{})
			}
		}()
	}

	go func() {
		exit := g.run(start)
		stream.status.Store(int32(exit.Status))
		_, _ = g.stdio.Close(), g.stderr.Close()
		g.send(wire.Event{Exit: &exit})
	}()
	<-session.CloseChan()
	return int(stream.status.Load()), nil
}

type guest struct {
	session                *yamux.Session
	control, stdio, stderr *yamux.Stream
	network                *network // nil if the sandbox has an interface
	standing               *os.File
	pod                    *pod     // nil outside a cluster
	reported               sync.Map // of wire.Limit
}

func (g *guest) greet() (start wire.Start, err error) {
	for _, stream := range []**yamux.Stream{&g.control, &g.stdio, &g.stderr} {
		if *stream, err = g.session.OpenStream(); err != nil {
			return start, err
		}
	}
	h := hello()
	if g.pod != nil {
		h.APIs, h.Reached = g.pod.api, <-g.pod.reached
	}
	if err := wire.Send(g.control, h); err != nil {
		return start, err
	}
	reserveThreads() // while the launcher checks
	for {
		var next wire.Start
		if err := wire.Receive(g.control, wire.MaxStart, &next); err != nil || next.Look == nil {
			return next, err
		}
		g.send(wire.Event{Digests: digests(next.Look)})
	}
}

func (g *guest) run(start wire.Start) wire.Exit {
	loose := unpinned(start.Pinned)
	if start.Probe != nil {
		findings := probe(*start.Probe)
		findings.Unpinned = loose
		if start.DNS {
			findings.Resolved = g.resolve(start.Probe.Hosts, start.Local)
		}
		if len(start.Probe.Sought) > 0 && prepare(start) == nil {
			findings.Search = search(start.Probe.Sought)
		}
		g.send(wire.Event{Findings: findings})
		return wire.Exit{}
	}
	if len(loose) > 0 {
		return wire.Exit{Status: 125,
			Error: loose[0] + " can be renamed, which would uncover what is protected in it; " +
				"if the engine does not use runc or crun, name its runtime with --runtime"}
	}
	if err := cmp.Or(prepare(start), fillIn(start.Command)); err != nil {
		return wire.Exit{Status: 125, Error: err.Error()}
	}
	if start.DNS {
		var err error
		if g.network, err = serveNetwork(g.session, start.Local); err != nil {
			return wire.Exit{Status: 125, Error: err.Error()}
		}
	}
	return g.supervise(start)
}

// send drops errors: they mean that the session is closing, which Serve sees.
func (g *guest) send(event wire.Event) { _ = wire.Send(g.control, event) }

// pipes is the stream to the launcher.
type pipes struct {
	in io.Reader
	io.WriteCloser
	status  atomic.Int32 // to exit with
	silence *time.Timer  // may be nil
}

// Read ends the container with the stream, at once: our exit kills all else in it.
func (p *pipes) Read(b []byte) (int, error) {
	n, err := p.in.Read(b)
	if err != nil {
		os.Exit(int(p.status.Load()))
	} else if p.silence != nil {
		p.silence.Reset(wire.Silence)
	}
	return n, nil
}

func pollable(fd int) *os.File {
	_ = unix.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "stream")
}

// Install copies the running program into dir. The copy appears whole or not at
// all, since other sandboxes may be starting from dir at the same moment.
func Install(dir string) error {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, ".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(self)
	if err := errors.Join(err, temp.Chmod(0o555), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), filepath.Join(dir, wire.GuestFile))
}
