package gate

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// Divert gives serve the sandbox's connections to a host, for as long as the user grants it by name. Call it before Serve.
func (g *Gate) Divert(name string, port uint16, serve func(net.Conn)) {
	g.diverted[target(name, port)] = serve
}

// Named returns the grant by which the user now names a host, if there is one.
func (g *Gate) Named(name string, port uint16) (policy.Host, bool) {
	return g.policy.Load().Named(name, port)
}

// reach returns the far end for one of the sandbox's connections.
func (g *Gate) reach(ctx context.Context, name string, port uint16) (net.Conn, error) {
	serve := g.diverted[target(name, port)]
	if _, named := g.Named(name, port); serve == nil || !named {
		return g.Dial(ctx, name, port)
	}
	if err := g.pace.Wait(ctx); err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err == nil {
		go serve(theirs)
	}
	return ours, err
}

// socketPair is net.Pipe with the half-close and the buffer of a real connection.
func socketPair() (a, b net.Conn, err error) {
	syscall.ForkLock.RLock() // so that no child inherits them
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	adopt := func(fd int) (net.Conn, error) {
		file := os.NewFile(uintptr(fd), "gate")
		defer file.Close()
		return net.FileConn(file)
	}
	a, errA := adopt(fds[0])
	b, errB := adopt(fds[1])
	return a, b, errors.Join(errA, errB) // a lone end is closed when it is collected
}
