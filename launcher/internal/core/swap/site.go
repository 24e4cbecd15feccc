package swap

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// A site is one host and port that gets secrets.
type site struct {
	*Swapper
	name        string
	port        uint16
	standIns    []policy.StandIn
	certificate *tls.Certificate

	remote *policy.Remote // nil unless it is a url: server
	added  http.Header

	server    *http.Server
	transport func() *http.Transport // made when it is first needed, since reading this machine's CAs is slow
	used      atomic.Bool
}

// silent takes what net/http would log, which may quote either side.
var silent = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)

func newSite(swapper *Swapper, name string, port uint16) *site {
	s := &site{Swapper: swapper, name: name, port: port}
	s.server = &http.Server{
		Handler: s, ErrorLog: silent, MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: time.Minute,
		HTTP2: &http.HTTP2Config{MaxReadFrameSize: 64 << 10, MaxReceiveBufferPerConnection: 256 << 10},
	}
	s.transport = sync.OnceValue(func() *http.Transport {
		s.used.Store(true)
		return &http.Transport{
			DialContext: s.dial, DisableCompression: true, ForceAttemptHTTP2: true,
			TLSClientConfig: &tls.Config{RootCAs: s.roots(), MinVersion: tls.VersionTLS12}, TLSHandshakeTimeout: 30 * time.Second,
			MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second, ExpectContinueTimeout: time.Second,
			MaxResponseHeaderBytes: 1 << 20, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 2 << 20},
		}
	})
	return s
}

func (s *site) String() string { return net.JoinHostPort(s.name, strconv.Itoa(int(s.port))) }

// dial goes to the granted name, whatever the request says.
func (s *site) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := s.config.Gate.Dial(ctx, s.name, s.port)
	if err != nil {
		return nil, unreachable{err}
	}
	route, _ := s.config.Gate.Named(s.name, s.port)
	if to, _ := conn.RemoteAddr().(*net.TCPAddr); route.IsLoopback() && (to == nil || !to.IP.IsLoopback()) {
		_ = conn.Close()
		return nil, errors.New("this machine's resolver sends that name to another machine")
	}
	return conn, nil
}

// unreachable marks an error that the gate has reported already.
type unreachable struct{ error }

// accept serves one of the sandbox's connections, with TLS if that is how it starts.
func (s *site) accept(conn net.Conn) {
	const tlsHandshake = 0x16
	first := make([]byte, 1)
	if _, err := io.ReadFull(conn, first); err != nil {
		_ = conn.Close()
		return
	}
	conn = replayed{conn, io.MultiReader(strings.NewReader(string(first)), conn)}
	if first[0] == tlsHandshake {
		conn = tls.Server(conn, &tls.Config{
			GetCertificate: s.certificateFor, NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12,
			SessionTicketsDisabled: true,
		})
	}
	_ = s.server.Serve(&onlyConn{conn})
}

func (s *site) certificateFor(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if hello.ServerName != "" && !s.isOwn(hello.ServerName) {
		return nil, errors.New(s.refuse(fmt.Sprintf("its TLS asks for %.100q", hello.ServerName)))
	}
	return s.certificate, nil
}

// isOwn reports whether HOST or HOST:PORT is this site.
func (s *site) isOwn(authority string) bool {
	if s.remote != nil {
		return authority == s.remote.Authority
	}
	u := url.URL{Host: authority}
	name, valid := policy.CanonicalName(u.Hostname())
	isOwnName := valid && name == s.name || s.name == policy.Localhost && u.Hostname() == "127.0.0.1"
	return isOwnName && !strings.Contains(authority, "[") && (u.Port() == "" || u.Port() == strconv.Itoa(int(s.port)))
}

func (s *site) refuse(why string) string {
	return s.complain(audit.Denied, audit.Fields{"kind": "request", "host": s.name, "port": s.port},
		fmt.Sprintf("the sandbox's gate refused a request to %s: %s", s, why))
}

// replayed is a connection with its first byte put back.
type replayed struct {
	net.Conn
	whole io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.whole.Read(p) }

// onlyConn is a listener of one connection, which a server goes on serving after the listener has ended.
type onlyConn struct{ conn net.Conn }

func (l *onlyConn) Accept() (net.Conn, error) {
	conn := l.conn
	if conn == nil {
		return nil, net.ErrClosed
	}
	l.conn = nil
	return conn, nil
}

func (l *onlyConn) Close() error { return nil }

func (l *onlyConn) Addr() net.Addr { return &net.UnixAddr{} }
