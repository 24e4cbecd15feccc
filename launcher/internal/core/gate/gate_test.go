package gate

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/net/http/httpproxy"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

type records struct {
	mu   sync.Mutex
	text string
	full bool
}

func (r *records) Record(event string, fields audit.Fields) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.text += fmt.Sprintln(event, fields); r.full {
		return errors.New("the disk is full")
	}
	return nil
}

// resolving answers every query of one type with addr, and sends no packet.
func resolving(addr netip.Addr) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go func() {
			defer ours.Close()
			buf := make([]byte, 1500)
			n, _ := ours.Read(buf)
			var m dnsmessage.Message
			if n < 2 || m.Unpack(buf[2:n]) != nil {
				return
			}
			header := dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET}
			m.Response, m.RecursionAvailable = true, true
			if kind := m.Questions[0].Type; kind == dnsmessage.TypeA && addr.Is4() {
				m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}}}
			} else if kind == dnsmessage.TypeAAAA && addr.Is6() {
				m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}}}
			}
			packed, _ := m.Pack()
			_, _ = ours.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(packed))), packed...))
		}()
		return theirs, nil
	}}
}

// newGate resolves every name to addr, which is always on loopback.
func newGate(t testing.TB, addr string, hosts ...string) (*Gate, *records) {
	p, _, err := policy.Resolve(policy.Request{Flags: policy.Grants{AllowHosts: hosts}})
	if err != nil {
		t.Fatal(err)
	}
	log := &records{}
	g := New(p, log, &mask.Masker{}, func(string, ...any) {}, httpproxy.Config{})
	g.dialer.resolver, g.dialer.proxy = resolving(netip.MustParseAddr(addr)), func(*url.URL) (*url.URL, error) { return nil, nil }
	return g, log
}

func ask(g *Gate, q wire.Request) (reply wire.Reply) {
	ours, theirs := net.Pipe()
	defer ours.Close()
	go g.handle(context.Background(), theirs)
	_ = wire.Send(ours, q)
	_ = wire.Receive(ours, wire.MaxEvent, &reply)
	return reply
}

func listen(t *testing.T, address string) (port uint16, accepted *atomic.Int32) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		t.Skip("no such loopback address here: ", err)
	}
	t.Cleanup(func() { _ = l.Close() })
	accepted = &atomic.Int32{}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			accepted.Add(1)
			_ = conn.Close()
		}
	}()
	return l.Addr().(*net.TCPAddr).AddrPort().Port(), accepted
}

func TestAddressIsCheckedWhenItIsDialled(t *testing.T) {
	for answer, listener := range map[string]string{"127.0.0.1": "127.0.0.1:0", "::ffff:127.0.0.1": "127.0.0.1:0", "::1": "[::1]:0"} {
		t.Run(answer, func(t *testing.T) {
			port, accepted := listen(t, listener)
			g, log := newGate(t, answer, fmt.Sprint("*.test:", port), fmt.Sprint("exact.test:", port))
			// The look-up resolves nothing, so whatever DNS said then cannot count later.
			if !ask(g, wire.Request{Op: wire.Lookup, Host: "rebound.test"}).OK {
				t.Fatal("a granted name was not answered")
			}
			if ask(g, wire.Request{Op: wire.Connect, Host: "rebound.test", Port: port}).OK || accepted.Load() != 0 {
				t.Fatal("a wildcard reached loopback")
			}
			flag := fmt.Sprint("--allow-host rebound.test:", port)
			if why := ask(g, wire.Request{Op: wire.Explain, Host: "rebound.test", Port: port}).Reason; !strings.Contains(why, "loopback") || !strings.Contains(why, flag) || !strings.Contains(log.text, flag) {
				t.Errorf("explained %q, recorded %q", why, log.text)
			}
			if !ask(g, wire.Request{Op: wire.Connect, Host: "Exact.Test.", Port: port}).OK {
				t.Error("a name that the user gave did not reach loopback")
			}
		})
	}
}

func TestGuestGetsNothingByAsking(t *testing.T) {
	port, _ := listen(t, "127.0.0.1:0")
	g, log := newGate(t, "127.0.0.1", fmt.Sprint("*:", port), "other-port.test:1", fmt.Sprint("ok.test:", port))
	for _, host := range []string{"127.0.0.1", "::1", "2130706433", "0x7f.1", "localhost", "a.localhost", "other-port.test", "ok.test\r\nX: y", "ok.test:1", ""} {
		if ask(g, wire.Request{Op: wire.Connect, Host: host, Port: port}).OK {
			t.Errorf("%q was reached", host)
		}
	}
	request := wire.Request{Op: wire.Connect, Host: "ok.test", Port: port}
	recorded := ask(g, request).OK
	log.mu.Lock()
	log.full = true
	log.mu.Unlock()
	if !recorded || ask(g, request).OK {
		t.Error("a connection should be made only if it can be recorded")
	}
}

func TestOwnNetworksAreNotPublic(t *testing.T) {
	local := []netip.Prefix{netip.MustParsePrefix("2a00:1:2:3::5/64"), netip.MustParsePrefix("5.6.7.8/30")}
	for addr, public := range map[string]bool{"2a00:1:2:3::9": false, "2a00:1:2:4::9": true, "::ffff:5.6.7.9": false, "5.6.7.12": true, "169.254.169.254": false} {
		if got := !decideAddress(netip.MustParseAddr(addr), local).Refused(); got != public {
			t.Errorf("%s: public is %v", addr, got)
		}
	}
}

// script is a guest that says its bytes, ignores all answers, and then hangs up.
type script struct {
	io.Reader
	closed chan struct{}
	once   sync.Once
}

func (s *script) Write(p []byte) (int, error) { return len(p), nil }
func (s *script) Close() error                { s.once.Do(func() { close(s.closed) }); return nil }

// linger gives the gate a moment to act before the stream ends.
type linger struct {
	closed chan struct{}
	d      time.Duration
}

func (l linger) Read([]byte) (int, error) {
	select {
	case <-l.closed:
	case <-time.After(l.d):
	}
	return 0, io.EOF
}

func serveScript(t *testing.T, g *Gate, said io.Reader, wait time.Duration) error {
	s := &script{closed: make(chan struct{})}
	s.Reader = io.MultiReader(said, linger{s.closed, wait})
	session, err := wire.Launcher(s)
	if err != nil {
		t.Fatal(err)
	}
	return g.Serve(session)
}

func frame(kind, flags byte, stream uint32, body []byte) []byte {
	header := binary.BigEndian.AppendUint32([]byte{0, kind, 0, flags}, stream)
	return append(binary.BigEndian.AppendUint32(header, uint32(len(body))), body...)
}

func request(stream uint32, q wire.Request) []byte {
	var body bytes.Buffer
	_ = wire.Send(&body, q)
	return frame(0, 1, stream, body.Bytes())
}

func TestGuestThatHoardsStreamsIsCutOff(t *testing.T) {
	g, _ := newGate(t, "127.0.0.1")
	r, w := io.Pipe()
	go func() {
		defer w.Close()
		for i := range uint32(4 * wire.MaxStreams) {
			if _, _ = w.Write(frame(1, 1, 2*i+1, nil)); i%64 == 0 {
				time.Sleep(5 * time.Millisecond) // so that they are accepted, not turned away
			}
		}
	}()
	defer r.Close()
	if err := serveScript(t, g, r, time.Minute); !errors.Is(err, wire.ErrProtocol) {
		t.Errorf("got %v", err)
	}
}

func FuzzGuestStream(f *testing.F) {
	f.Add(append(request(1, wire.Request{Op: wire.Lookup, Host: "a.test"}), request(3, wire.Request{Op: wire.Explain, Host: "b.test", Port: 1})...))
	f.Add(append(request(1, wire.Request{Op: wire.Connect, Host: "a.test", Port: 443}), frame(1, 8, 1, nil)...))
	f.Add(append(frame(2, 1, 0, nil), frame(3, 0, 0, nil)...))
	f.Add(frame(0, 1, 1, []byte{255, 255, 255, 255}))
	f.Fuzz(func(t *testing.T, said []byte) {
		g, log := newGate(t, "127.0.0.1", "*.test") // every dial is refused before it is made
		_ = serveScript(t, g, bytes.NewReader(said), time.Millisecond)
		log.mu.Lock()
		defer log.mu.Unlock()
		if strings.Contains("\n"+log.text, "\n"+audit.Connect) {
			t.Fatalf("a connection was made: %s", log.text)
		}
	})
}
