//go:build linux

package guest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

const (
	maxNames   = 512 // names that have listeners; the oldest makes way
	dnsWorkers = 16
)

// network gives each granted name a loopback address of its own, listens there
// on the granted ports, and hands each connection to the gate.
type network struct {
	session  *yamux.Session
	hostname string
	slots    chan struct{} // one for each open connection

	mu    sync.Mutex
	last  netip.Addr // addresses are not reused, so a stale one cannot reach another host
	names map[string]*granted
	order []string
}

type granted struct {
	addr      netip.Addr
	listeners map[uint16]net.Listener
}

func serveNetwork(session *yamux.Session, local []uint16) (*network, error) {
	n := &network{
		session: session,
		slots:   make(chan struct{}, wire.MaxConnections),
		last:    netip.AddrFrom4([4]byte{127, 64, 0, 0}),
		names:   map[string]*granted{},
	}
	n.hostname, _ = os.Hostname()
	for _, port := range local {
		if _, err := n.listen("localhost", localhost(), port); err != nil {
			return nil, err
		}
	}
	conn, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(localhost(), 53)))
	if err != nil {
		return nil, fmt.Errorf("serving DNS: %w", err)
	}
	for range dnsWorkers {
		go func() {
			for query := make([]byte, 1500); ; {
				size, from, err := conn.ReadFromUDPAddrPort(query)
				if err != nil {
					return
				}
				if reply := answer(query[:size], n); reply != nil {
					_, _ = conn.WriteToUDPAddrPort(reply, from)
				}
			}
		}()
	}
	return n, nil
}

func localhost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func (n *network) address(name string) (netip.Addr, bool) {
	if name == "localhost" || name == n.hostname {
		return localhost(), true
	}
	reply := n.ask(wire.Request{Op: wire.Lookup, Host: name}, nil)
	if !reply.OK {
		return netip.Addr{}, false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	entry := n.entry(name)
	for _, port := range reply.Ports {
		if entry.listeners[port] != nil {
			continue
		}
		// This fails only if the command itself listens on that port of every address.
		if l, err := n.listen(name, entry.addr, port); err == nil {
			entry.listeners[port] = l
		}
	}
	return entry.addr, true
}

// entry gives a name its address, if it has none yet.
func (n *network) entry(name string) *granted {
	if known := n.names[name]; known != nil {
		return known
	}
	if len(n.order) == maxNames {
		for _, l := range n.names[n.order[0]].listeners {
			_ = l.Close()
		}
		delete(n.names, n.order[0])
		n.order = n.order[1:]
	}
	n.last = n.last.Next()
	entry := &granted{addr: n.last, listeners: map[uint16]net.Listener{}}
	n.names[name], n.order = entry, append(n.order, name)
	return entry
}

func (n *network) explain(name string, port uint16) string {
	return n.ask(wire.Request{Op: wire.Explain, Host: name, Port: port}, nil).Reason
}

func (n *network) listen(name string, addr netip.Addr, port uint16) (net.Listener, error) {
	l, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
	if err != nil {
		return nil, fmt.Errorf("listening for %s: %w", name, err)
	}
	go func() {
		for {
			conn, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(100 * time.Millisecond) // out of descriptors
				continue
			}
			n.slots <- struct{}{}
			go func() {
				n.ask(wire.Request{Op: wire.Connect, Host: name, Port: port}, conn)
				<-n.slots
			}()
		}
	}()
	return l, nil
}

// ask puts a request to the gate. Given a connection, it carries that to its
// end, or resets it if the gate refuses.
func (n *network) ask(request wire.Request, conn net.Conn) (reply wire.Reply) {
	stream, err := n.session.OpenStream()
	if err != nil {
		return reply // the sandbox is ending
	}
	if wire.Send(stream, request) != nil || wire.Receive(stream, wire.MaxEvent, &reply) != nil {
		reply = wire.Reply{}
	}
	if conn != nil && reply.OK {
		wire.Splice(stream, conn)
		return reply
	} else if conn != nil {
		wire.Reset(conn)
	}
	_ = stream.Close()
	_, _ = io.Copy(io.Discard, stream) // until the gate has let go of it too
	return reply
}
