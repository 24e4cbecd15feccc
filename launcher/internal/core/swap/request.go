package swap

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// The verdicts on a request.
const (
	revoked   policy.Verdict = "revoked"
	otherHost policy.Verdict = "other-host"
	notAPath  policy.Verdict = "not-a-path"
	inClear   policy.Verdict = "in-clear"
)

// decide is asked of every request, since one connection carries many.
func (s *site) decide(r *http.Request) policy.Decision {
	_, named := s.config.Gate.Named(s.name, s.port)
	switch {
	case !named:
		return policy.Refuse(revoked, "it is no longer granted")
	case !s.isOwn(r.Host) || r.URL.Host != "" && !s.isOwn(r.URL.Host):
		return policy.Refuse(otherHost, fmt.Sprintf("it names another host, %.100q", r.URL.Host+r.Host))
	case r.Method == http.MethodConnect || r.URL.Opaque != "" || r.URL.Path != "" && r.URL.Path[0] != '/':
		return policy.Refuse(notAPath, "it does not ask for a path")
	case !s.isPrivate(r) && (s.remote == nil || s.config.Policy.SendsSecrets()):
		return policy.Refuse(inClear, "a secret is never sent over plain HTTP, except to this machine; use https")
	}
	return policy.Allow()
}

// isPrivate reports whether no one on the way could read a request.
func (s *site) isPrivate(r *http.Request) bool {
	route, _ := s.config.Gate.Named(s.name, s.port)
	return s.scheme(r) == "https" || route.IsLoopback()
}

// scheme is how a request goes on.
func (s *site) scheme(r *http.Request) string {
	if s.remote == nil && r.TLS != nil || s.remote != nil && s.remote.Secure {
		return "https"
	}
	return "http"
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case s.open <- struct{}{}:
		defer func() { <-s.open }()
	default:
		s.refuse(fmt.Sprintf("%d are open already", maxOpenRequests))
		panic(http.ErrAbortHandler) // a reset; any answer would wait, uncounted, for a sandbox that does not read
	}
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex() // a host may answer before it has read all
	x := &exchange{site: s, in: r, echoes: s.usualEchoes}
	if decision := s.decide(r); decision.Refused() {
		answer(w, http.StatusForbidden, s.refuse(decision.Reason))
	} else if s.pace.Wait(r.Context()) == nil {
		(&httputil.ReverseProxy{Rewrite: x.address, Transport: x, ErrorHandler: x.fail, ErrorLog: silent}).ServeHTTP(w, r)
	}
	if !x.upgraded { // Both can wait for the sandbox, so they are done while the request still counts.
		_, _ = control.Flush(), r.Body.Close()
	}
}

// answer is the gate's own response, which the header tells from the host's.
func answer(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Mcp-Box-Gate", "1")
	http.Error(w, "mcp-box: "+text, status)
}

// An exchange is one request on its way through, and its response on the way back.
type exchange struct {
	*site
	in       *http.Request
	echoes   echoes   // the usual ones, and those of this request's Basic or login
	sent     []string // the names of the secrets
	token    string   // the login's, if that was sent
	upgraded bool
}

// address leaves the host no way to answer in a form that the gate could not read.
func (x *exchange) address(p *httputil.ProxyRequest) {
	out := p.Out
	// This is the name that is verified. It also chooses the pool of connections, so it has one spelling.
	name := strings.ToLower(strings.TrimSuffix((&url.URL{Host: p.In.Host}).Hostname(), "."))
	out.URL.Scheme, out.URL.Host, out.URL.User = x.scheme(p.In), net.JoinHostPort(name, fmt.Sprint(x.port)), nil
	out.URL.RawQuery = p.In.URL.RawQuery // from which the proxy has dropped what it cannot parse
	if !strings.EqualFold(out.Header.Get("Upgrade"), "websocket") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	out.Header.Del("Sec-WebSocket-Extensions")
	if strings.Contains(out.Header.Get("Accept-Encoding"), "gzip") && out.Header.Get("Range") == "" {
		out.Header.Set("Accept-Encoding", "gzip")
	} else if out.Header["Accept-Encoding"] != nil {
		out.Header.Set("Accept-Encoding", "identity")
	}
}

// RoundTrip implements http.RoundTripper.
func (x *exchange) RoundTrip(out *http.Request) (*http.Response, error) {
	// The proxy's own context would have it pass on a 1xx response unread.
	out = out.Clone(x.in.Context())
	x.swapIn(out)
	if err := x.addRemotes(out); err != nil {
		return nil, err
	}
	fields := audit.Fields{
		"host": x.name, "port": x.port, "method": x.recorded(out.Method, 32), "path": x.recorded(out.URL.EscapedPath(), 512),
		"secrets": append([]string{}, slices.Compact(x.sent)...),
	}
	if err := x.config.Audit.Record(audit.Request, maps.Clone(fields)); err != nil {
		return nil, err
	}
	response, err := x.transport().RoundTrip(out)
	fields["status"] = 0
	if err == nil {
		fields["status"] = response.StatusCode
	}
	_ = x.config.Audit.Record(audit.Response, fields)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusUnauthorized && x.token != "" {
		x.config.Login.Rejected(x.token)
	}
	if err := x.turnBack(response); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}

func (x *exchange) recorded(text string, limit int) string {
	return mask.Recorded(x.config.Mask.String(text), limit)
}

func (x *exchange) fail(w http.ResponseWriter, _ *http.Request, err error) {
	text := fmt.Sprintf("the sandbox's gate got no usable answer from %s: %s", x.site, x.echoes.inText(err.Error()))
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		text += "; if a CA of your own signed its certificate, name that with --ca-file"
	case errors.As(err, new(tls.RecordHeaderError)):
		text += "; that port does not speak TLS, so try http://"
	case errors.Is(err, io.EOF) && x.remote != nil && !x.remote.Secure:
		text += "; if that port speaks TLS, use https://"
	}
	if !errors.Is(err, context.Canceled) && !errors.As(err, new(unreachable)) {
		text = x.complain(audit.Warning, audit.Fields{"kind": "network", "host": x.name, "port": x.port}, text)
	}
	answer(w, http.StatusBadGateway, text)
}
