// Package swap keeps secrets out of a sandbox that needs them. The sandbox gets
// stand-ins. Its connections to each secret's host end here, where every request
// is checked, given the real value in one place, and sent on over a connection
// whose certificate is verified. A real value in a response is turned back.
//
// A remote server is such a host too, and gets its headers and its login here.
package swap

import (
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/time/rate"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// The limits of one sandbox.
const (
	maxOpenRequests   = 256
	requestsPerSecond = 2000
	requestBurst      = 20_000
	maxHeaderBytes    = 64 << 10
	maxComplaints     = 100 // distinct ones that are shown and recorded
)

// Gate is what a Swapper needs of the sandbox's gate.
type Gate interface {
	Divert(name string, port uint16, serve func(net.Conn))
	Named(name string, port uint16) (policy.Host, bool)
	Dial(ctx context.Context, name string, port uint16) (net.Conn, error)
}

// Login holds the user's access token for a remote server.
type Login interface {
	// Token returns "" if the user has not logged in.
	Token(ctx context.Context) (string, error)
	// Rejected says that the server no longer takes a token.
	Rejected(token string)
}

// Config is one sandbox's secrets, and where they go.
type Config struct {
	Policy policy.Policy
	Values map[string]string // the real ones, by name
	Roots  []byte            // PEM certificates to trust beside this machine's
	Login  Login             // nil if there is none
	Gate   Gate
	Audit  audit.Recorder
	Mask   *mask.Masker
	Warnf  audit.Warner
}

// A Swapper serves one sandbox. Close must be called.
type Swapper struct {
	config      Config
	sites       []*site
	issuer      []byte
	disguises   map[string]disguise // by the secret's name
	usualEchoes echoes
	roots       func() *x509.CertPool
	open        chan struct{} // one for each request
	pace        *rate.Limiter

	mu         sync.Mutex
	complaints map[string]bool
}

// New makes the stand-ins, and has the gate divert the connections to their hosts.
func New(c Config) (s *Swapper, err error) {
	s = &Swapper{
		config: c, disguises: map[string]disguise{}, complaints: map[string]bool{},
		open: make(chan struct{}, maxOpenRequests), pace: rate.NewLimiter(requestsPerSecond, requestBurst),
		roots: sync.OnceValue(func() *x509.CertPool { return Roots(c.Roots) }),
	}
	for _, name := range c.Policy.Needed() {
		if _, made := s.disguises[name]; !made && Check(c.Values[name]) == nil && c.Policy.Withholds(name) {
			s.disguises[name] = disguiseOf(c.Values[name])
			s.usualEchoes = s.usualEchoes.with(s.disguises[name])
		}
	}
	for _, standIn := range c.Policy.StandIns {
		if err := Check(c.Values[standIn.Secret]); err != nil {
			return nil, fmt.Errorf("the secret %s can have no stand-in: %w; check it, or drop its --secret-for",
				standIn.Secret, err)
		}
		site := s.site(standIn.Host, standIn.Port)
		site.standIns = append(site.standIns, standIn)
	}
	if c.Policy.Remote.URL != "" {
		err = s.addRemote()
	} else if len(s.sites) > 0 {
		s.issuer, err = certify(s.sites)
	}
	return s, err
}

// Roots returns this machine's CAs, and those in some PEM text.
func Roots(more []byte) *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM(more)
	return pool
}

func (s *Swapper) site(name string, port uint16) *site {
	i := slices.IndexFunc(s.sites, func(known *site) bool { return known.name == name && known.port == port })
	if i >= 0 {
		return s.sites[i]
	}
	made := newSite(s, name, port)
	s.sites = append(s.sites, made)
	s.config.Gate.Divert(name, port, made.accept)
	return made
}

// addRemote makes no certificate: the bridge speaks plain HTTP to the gate, which alone makes the TLS.
func (s *Swapper) addRemote() error {
	p := s.config.Policy
	site := s.site(p.Remote.Name, p.Remote.Port)
	site.remote, site.added = &p.Remote, http.Header{}
	for _, h := range p.Headers {
		text := policy.Fill(h.Text, func(key string) string { return s.config.Values[key] })
		if !httpguts.ValidHeaderFieldValue(text) {
			return fmt.Errorf("a value in the header %s is not one line of text; check its secret", h.Name)
		}
		site.added.Set(h.Name, text)
		if h.IsSecret() && text == h.Text && Check(text) == nil { // it was written out
			s.usualEchoes = s.usualEchoes.with(disguiseOf(text))
		}
	}
	return nil
}

// StandIns returns what the sandbox gets in place of each secret, as KEY=VALUE.
func (s *Swapper) StandIns() (variables []string) {
	for _, standIn := range s.config.Policy.StandIns {
		variables = append(variables, standIn.Secret+"="+s.standIn(standIn.Secret))
	}
	return variables
}

func (s *Swapper) standIn(name string) string {
	value, d := s.config.Values[name], s.disguises[name]
	i := strings.LastIndex(value, d.real)
	return value[:i] + d.fake + value[i+len(d.real):]
}

// Issuer returns the CA that the sandbox has to trust, as PEM. It is empty if there is none.
func (s *Swapper) Issuer() []byte { return s.issuer }

// Close lets go of the connections that were kept for more requests.
func (s *Swapper) Close() {
	for _, site := range s.sites {
		if site.used.Load() {
			site.transport().CloseIdleConnections()
		}
	}
}

// complain shows and records each distinct text once, and returns it as the sandbox may read it.
func (s *Swapper) complain(event string, fields audit.Fields, text string) string {
	text = mask.Recorded(s.config.Mask.String(text), 1<<10)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.complaints[text] || len(s.complaints) > maxComplaints {
		return text
	}
	s.complaints[text], fields["reason"] = true, text
	if len(s.complaints) > maxComplaints {
		event, fields = audit.Warning, audit.Fields{"kind": "denials",
			"reason": fmt.Sprintf("the sandbox's requests failed in over %d ways; no more are recorded", maxComplaints)}
	}
	s.config.Warnf("%s", fields["reason"])
	_ = s.config.Audit.Record(event, fields)
	return text
}
