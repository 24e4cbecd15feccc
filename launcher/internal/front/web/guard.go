package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

// A Token is a secret that a client shows, and the name that the audit log knows its bearer by.
type Token struct{ Name, Value string }

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

// knowsHost keeps out a web page whose own name was made to lead here.
func (s *Server) knowsHost(header string) bool {
	host, _, err := net.SplitHostPort(header)
	if err != nil {
		host = strings.Trim(header, "[]")
	}
	return isLoopback(host) || s.Certificate != nil && s.Certificate.Leaf.VerifyHostname(host) == nil ||
		slices.ContainsFunc(s.Hosts, func(name string) bool { return strings.EqualFold(name, host) })
}

func (s *Server) knowsOrigin(origin string) bool {
	u, err := url.Parse(origin)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && isLoopback(u.Hostname()) || slices.Contains(s.Origins, origin)
}

// bearer returns the name of the token in a header, or "". Its time does not depend on how near that is to one.
func (s *Server) bearer(header string) (name string) {
	scheme, value, _ := strings.Cut(header, " ")
	shown := sha256.Sum256([]byte(strings.TrimSpace(value)))
	for _, token := range s.Tokens {
		if sum := sha256.Sum256([]byte(token.Value)); subtle.ConstantTimeCompare(sum[:], shown[:]) == 1 && strings.EqualFold(scheme, "Bearer") {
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
		refuse(w, http.StatusForbidden, fmt.Sprintf("this server does not answer to %q; name it with --hostname", safetext.Cut(r.Host, 100)))
		return ""
	case len(origins) > 1 || len(origins) == 1 && !s.knowsOrigin(origins[0]):
		refuse(w, http.StatusForbidden, fmt.Sprintf("pages from %q may not use this server; name it with --origin", safetext.Cut(origins[0], 100)))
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
	if token = s.bearer(r.Header.Get("Authorization")); token == "" {
		w.Header().Set("WWW-Authenticate", `Bearer realm="mcp-box"`)
		refuse(w, http.StatusUnauthorized, "the token is missing or wrong; send Authorization: Bearer TOKEN")
	}
	return token
}
