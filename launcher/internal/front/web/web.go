// Package web connects MCP clients over Streamable HTTP, in both eras, each to a connection of its own.
package web

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/session/protocol"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

const (
	maxBody        = 16 << 20
	maxConnections = 8192
	headerTimeout  = 10 * time.Second
	bodyTimeout    = time.Minute
	// evictAfter is how long a session must have been idle before a new one may take its place.
	evictAfter    = time.Minute
	sessionHeader = "Mcp-Session-Id"
)

// Config is an endpoint.
type Config struct {
	Tokens         []Token
	hosts, origins []string // see Allow
	Certificate    *tls.Certificate
	// Plain allows HTTP without TLS off loopback.
	Plain       bool
	MaxSessions int // for each token
	SessionIdle time.Duration
	Log         io.Writer

	// Has reports whether a server has an endpoint of its own.
	Has func(server string) bool
	// Serve serves one client until it leaves or ctx ends. An empty server is all of them.
	Serve func(ctx context.Context, token, server string, client session.Client)
}

// A Server is an http.Handler.
type Server struct {
	Config
	ctx     context.Context
	running sync.WaitGroup
	held    map[string]*atomic.Int64 // by token; see meter

	mu     sync.Mutex
	links  map[linkKey]*link
	closed bool
}

// New returns a server whose sessions all end with ctx.
func New(ctx context.Context, c Config) *Server {
	s := &Server{Config: c, ctx: ctx, links: map[linkKey]*link{}, held: map[string]*atomic.Int64{}}
	for _, token := range c.Tokens {
		s.held[token.Name] = &atomic.Int64{}
	}
	return s
}

// Listen serves at an address until the context ends and every sandbox is gone.
func (s *Server) Listen(address string) error {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return ui.Usagef("--listen: %w; write HOST:PORT, such as 127.0.0.1:8811", err)
	} else if !resolved.IP.IsLoopback() && s.Certificate == nil && !s.Plain {
		return ui.Usagef("%s is not loopback, so tokens would cross a network in the clear; "+
			"add --tls-cert and --tls-key, or --plain-http behind a proxy that has TLS", address)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return fmt.Errorf("%w; choose another address", err)
	}
	limited, scheme := netutil.LimitListener(listener, maxConnections), "http"
	if s.Certificate != nil {
		limited, scheme = tls.NewListener(limited, &tls.Config{Certificates: []tls.Certificate{*s.Certificate}}), "https"
	}
	server := &http.Server{
		Handler: s, ReadHeaderTimeout: headerTimeout, ReadTimeout: headerTimeout, WriteTimeout: headerTimeout,
		IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: log.New(io.Discard, "", 0),
	}
	ui.Infof("serving at %s://%s/mcp", scheme, listener.Addr())
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(limited) }()
	select {
	case err = <-failed:
	case <-s.ctx.Done():
	}
	_ = listener.Close()
	s.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond) // for the last errors to go out
	defer cancel()
	_ = server.Shutdown(ctx)
	return errors.Join(err, context.Cause(s.ctx))
}

// Wait ends every session, and returns when their sandboxes are gone.
func (s *Server) Wait() {
	s.mu.Lock()
	s.closed = true
	for _, l := range s.links {
		l.end("the endpoint closed")
	}
	s.mu.Unlock()
	s.running.Wait()
}

func refuse(w http.ResponseWriter, status int, why string) {
	respond(w, status, rpc.ErrorReply("", rpc.CodeInvalid, why))
}

func respond(w http.ResponseWriter, status int, body string) {
	allowWriting(w, len(body))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if r.URL.Path == "/healthz" { // a probe knows neither a token nor our name, and learns nothing
		w.Header().Set("Connection", "close") // which no one without a token may keep
		_, _ = io.WriteString(w, "ok\n")
		return
	}
	token := s.admit(w, r)
	if token == "" {
		w.Header().Set("Connection", "close")
		return
	}
	server, isEndpoint := strings.CutSuffix(strings.TrimSuffix(r.URL.Path, "/"), "/mcp")
	server = strings.TrimPrefix(server, "/")
	if !isEndpoint || server != "" && !s.Has(server) {
		refuse(w, http.StatusNotFound, "there is no such endpoint; use /mcp, or /NAME/mcp for one of the spec's servers")
		return
	}
	body := &meter{ReadCloser: r.Body, held: s.held[token]}
	defer func() { body.held.Add(-body.charged) }()
	r.Body = body
	if body.charge(perRequest) != nil {
		refuseBusy(w)
		return
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
	switch key := (linkKey{token: token, server: server, id: r.Header.Get(sessionHeader)}); {
	case r.Method == http.MethodPost:
		s.post(w, r, key)
	case key.id == "" || r.Method != http.MethodGet && r.Method != http.MethodDelete:
		w.Header().Set("Allow", http.MethodPost)
		refuse(w, http.StatusMethodNotAllowed, "send a POST; GET and DELETE are for a session that initialize began")
	default:
		l := s.find(w, key)
		if l == nil {
			return
		}
		defer l.release()
		if r.Method == http.MethodGet {
			l.stream(w, r, l.openStandalone())
			return
		}
		s.mu.Lock()
		s.remove(l, "the client ended its session")
		s.mu.Unlock()
		w.WriteHeader(http.StatusNoContent)
	}
}

// find returns a session that is then in use until it is released, or answers that there is none.
func (s *Server) find(w http.ResponseWriter, key linkKey) *link {
	s.mu.Lock()
	l := s.links[key]
	if l != nil {
		l.users++
	}
	s.mu.Unlock()
	if l == nil {
		refuse(w, http.StatusNotFound, "that session has ended, or is another token's; send initialize again")
	}
	return l
}

// open is find for a session that need not exist yet. One with a handshake gets its ID here.
func (s *Server) open(key linkKey) (*link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if key.identity == "" {
		key.id = rand.Text()
	} else if l := s.links[key]; l != nil {
		l.users++
		return l, nil
	}
	if s.closed || !s.makeRoom(key.token) {
		return nil, fmt.Errorf("this token has %d sessions in use; end some, or raise --max-sessions", s.MaxSessions)
	}
	ctx, cancel := context.WithCancelCause(s.ctx)
	l := &link{linkKey: key, owner: s, cancel: cancel, done: make(chan struct{}), users: 1, byID: map[string]*waiter{}}
	l.pipe, s.links[key] = protocol.NewPipe(l.deliver), l
	l.expiry = time.AfterFunc(s.SessionIdle, l.expire)
	s.running.Go(func() {
		s.Serve(ctx, key.token, key.server, session.Client{Conn: l.pipe, Log: s.Log})
		s.mu.Lock()
		s.remove(l, "")
		s.mu.Unlock()
		l.pipe.Close()
		close(l.done)
	})
	return l, nil
}

// makeRoom ends the session that has been idle the longest, if the token has all that it may. Few clients end theirs.
func (s *Server) makeRoom(token string) bool {
	n, oldest := 0, (*link)(nil)
	for _, l := range s.links {
		if l.token != token {
			continue
		}
		n++
		if l.users == 0 && time.Since(l.lastUsed) > evictAfter && (oldest == nil || l.lastUsed.Before(oldest.lastUsed)) {
			oldest = l
		}
	}
	if n >= s.MaxSessions && oldest != nil {
		s.remove(oldest, "its session was idle, and another needed the place")
	}
	return n < s.MaxSessions || oldest != nil
}

// remove is called under the lock.
func (s *Server) remove(l *link, why string) {
	if s.links[l.linkKey] == l {
		delete(s.links, l.linkKey)
	}
	l.expiry.Stop()
	l.end(why)
}
