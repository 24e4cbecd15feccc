package web

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// A Token is a secret that a client shows, and the name that the audit log knows its bearer by.
type Token struct{ Name, Value string }

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func withoutPort(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return strings.Trim(address, "[]")
}

// Allow adds names to answer to, and origins of pages to answer, in the form that clients send them.
func (c *Config) Allow(hosts, origins []string) error {
	for _, host := range hosts {
		if strings.ContainsAny(host, "/*") {
			return ui.Usagef("--hostname %s is not one name or address; write one such as mcp.example.com", host)
		}
		c.hosts = append(c.hosts, withoutPort(host))
	}
	for _, origin := range origins {
		u, err := url.Parse(strings.ToLower(origin))
		if err != nil || u.Host == "" || strings.Contains(u.Host, "*") || strings.Trim(u.Path, "/") != "" {
			return ui.Usagef("--origin %s is not one origin; write one such as https://chat.example.com", origin)
		}
		usualPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
		c.origins = append(c.origins, u.Scheme+"://"+strings.TrimSuffix(u.Host, usualPort))
	}
	return nil
}

// knowsHost keeps out a web page whose own name was made to lead here.
func (s *Server) knowsHost(header string) bool {
	host := withoutPort(header)
	return isLoopback(host) || s.Certificate != nil && s.Certificate.Leaf.VerifyHostname(host) == nil ||
		slices.ContainsFunc(s.hosts, func(name string) bool { return strings.EqualFold(name, host) })
}

func (s *Server) knowsOrigin(origin string) bool {
	u, err := url.Parse(origin)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && isLoopback(u.Hostname()) ||
		slices.Contains(s.origins, origin)
}

// bearer returns the name of the token in a header, or "". Its time does not depend on how near that is to one.
func (s *Server) bearer(header string) (name string) {
	scheme, value, _ := strings.Cut(header, " ")
	shown := sha256.Sum256([]byte(strings.TrimSpace(value)))
	for _, token := range s.Tokens {
		sum := sha256.Sum256([]byte(token.Value))
		if subtle.ConstantTimeCompare(sum[:], shown[:]) == 1 && strings.EqualFold(scheme, "Bearer") {
			name = token.Name
		}
	}
	return name
}

// admit returns the name of the request's token, or answers the request itself and returns "".
func (s *Server) admit(w http.ResponseWriter, r *http.Request) (token string) {
	origins := r.Header.Values("Origin")
	switch {
	case !s.knowsHost(r.Host):
		refuse(w, http.StatusForbidden,
			fmt.Sprintf("this server does not answer to %q; name it with --hostname", safetext.Cut(r.Host, 100)))
		return ""
	case len(origins) > 1 || len(origins) == 1 && !s.knowsOrigin(origins[0]):
		refuse(w, http.StatusForbidden,
			fmt.Sprintf("pages from %q may not use this server; name it with --origin", safetext.Cut(origins[0], 100)))
		return ""
	case len(origins) == 1:
		w.Header().Set("Vary", "Origin")
		w.Header().Set("Access-Control-Allow-Origin", origins[0])
		w.Header().Set("Access-Control-Expose-Headers", sessionHeader)
		if r.Method == http.MethodOptions { // which a browser sends without the token
			w.Header().Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
			w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
			w.WriteHeader(http.StatusNoContent)
			return ""
		}
	}
	token = s.bearer(r.Header.Get("Authorization"))
	if token == "" {
		w.Header().Set("WWW-Authenticate", `Bearer realm="mcp-box"`)
		refuse(w, http.StatusUnauthorized, "the token is missing or wrong; send Authorization: Bearer TOKEN")
	}
	return token
}

// What the open requests of one token may hold, and what each counts as besides its body.
const maxHeldByToken, perRequest = 256 << 20, 128 << 10

var errBusy = errors.New("this token has too much in open requests; let some finish")

func refuseBusy(w http.ResponseWriter) {
	w.Header().Set("Retry-After", "1")
	refuse(w, http.StatusTooManyRequests, errBusy.Error())
}

// A meter charges a request's body to its token, as it is read.
type meter struct {
	io.ReadCloser
	held    *atomic.Int64
	charged int64
}

func (m *meter) charge(bytes int) error {
	m.charged += int64(bytes)
	if m.held.Add(int64(bytes)) > maxHeldByToken {
		return errBusy
	}
	return nil
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	return n, cmp.Or(m.charge(n), err)
}
