package main

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

type args = servetest.Args

// TestMain lets the test binary stand in for the server's.
func TestMain(m *testing.M) {
	if isConverter() || os.Getenv("FETCH_TEST_MAIN") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// testFetcher resolves no names unless cfg has a resolver.
func testFetcher(t testing.TB, cfg config) *fetcher {
	if cfg.timeout == 0 {
		cfg.timeout = 20 * time.Second
	}
	if cfg.resolver == nil {
		cfg.resolver = new(zone).resolver()
	}
	f := newFetcher(cfg)
	t.Cleanup(f.network.direct.CloseIdleConnections)
	t.Cleanup(f.network.proxied.CloseIdleConnections)
	return f
}

func connect(t testing.TB, cfg config) *servetest.Client {
	return servetest.Connect(t, testFetcher(t, cfg).server(), servetest.Modern)
}

type routes map[string]http.HandlerFunc

// A site is a web server on loopback that notes what it is asked for.
type site struct {
	*httptest.Server
	mu   sync.Mutex
	seen []string
}

func newSite(t testing.TB, rs routes) *site {
	s := unstartedSite(t, rs)
	s.Start()
	return s
}

func unstartedSite(t testing.TB, rs routes) *site {
	s := new(site)
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.seen = append(s.seen, r.URL.Path)
		s.mu.Unlock()
		if h := rs[r.URL.Path]; h != nil {
			h(w, r)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *site) port() string {
	_, port, _ := net.SplitHostPort(s.Listener.Addr().String())
	return port
}

func (s *site) wantRequests(t *testing.T, paths ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.seen, paths) {
		t.Errorf("the site was asked for %q, want %q", s.seen, paths)
	}
}

// content answers with body. An empty contentType sends no such header.
func content(contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if w.Header()["Content-Type"] = nil; contentType != "" {
			w.Header().Set("Content-Type", contentType)
		}
		_, _ = io.WriteString(w, body)
	}
}

func plain(body string) http.HandlerFunc { return content("text/plain", body) }

func redirect(to string) http.HandlerFunc {
	return http.RedirectHandler(to, http.StatusFound).ServeHTTP
}

// A zone answers DNS queries in memory.
type zone struct {
	mu  sync.Mutex
	a   map[string][]string // successive answers; the last one repeats
	txt map[string][]string
}

func (z *zone) resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go z.serve(server)
		return client, nil
	}}
}

func (z *zone) serve(conn net.Conn) {
	defer conn.Close()
	var size uint16
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return
	}
	packet := make([]byte, size)
	var m dnsmessage.Message
	if _, err := io.ReadFull(conn, packet); err != nil || m.Unpack(packet) != nil {
		return
	}
	q := m.Questions[0]
	m.Response, m.Authoritative, m.Additionals = true, true, nil
	header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
	z.mu.Lock()
	name := strings.TrimSuffix(q.Name.String(), ".")
	switch addrs := z.a[name]; {
	case q.Type == dnsmessage.TypeTXT && z.txt[name] != nil:
		m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.TXTResource{TXT: z.txt[name]}}}
	case addrs == nil:
		m.RCode = dnsmessage.RCodeNameError
	case q.Type == dnsmessage.TypeA:
		m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: netip.MustParseAddr(addrs[0]).As4()}}}
		z.a[name] = addrs[min(1, len(addrs)-1):]
	}
	z.mu.Unlock()
	packet, _ = m.Pack()
	_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(packet))), packet...))
}

func lacks(t *testing.T, got string, unwanted ...string) {
	t.Helper()
	for _, s := range unwanted {
		if strings.Contains(got, s) {
			t.Errorf("unwanted %q in:\n%.2000s", s, got)
		}
	}
}
