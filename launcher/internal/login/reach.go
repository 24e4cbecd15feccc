package login

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/lowcache/mcp-box/launcher/internal/core/gate"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/swap"
)

// reach decides where a login may go. The server chooses every address, so it gets
// what a sandbox would: public hosts, the host of its own URL, and those that the user granted.
type reach struct{ remote policy.Remote }

// route returns a policy that allows one host and port, and the name under which it does.
func (r reach) route(host string, port uint16) (p policy.Policy, name string, err error) {
	own := (&url.URL{Host: r.remote.Authority}).Hostname()
	address, notAddress := netip.ParseAddr(host)
	if notAddress == nil {
		to := netip.AddrPortFrom(address, port)
		isGranted := slices.ContainsFunc(r.remote.ForLogin, func(h policy.Host) bool {
			return h.Address == to || isThisMachine(host) && h.Grant == policy.GrantFor(policy.Localhost, port)
		})
		if host != own && !isGranted && (!isThisMachine(host) || !isThisMachine(own)) {
			return p, "", fmt.Errorf("%s is an address that you did not name; if you trust it, add --allow-host issuer.invalid=%[1]s", to)
		}
		p.Hosts = []policy.Host{{Name: "issuer.invalid", Ports: []uint16{port}, Address: to, From: policy.Flag}}
		return p, p.Hosts[0].Name, nil
	}
	name, valid := policy.CanonicalName(host)
	if !valid {
		return p, "", fmt.Errorf("%.100q is not a host name", host)
	}
	p.Hosts = []policy.Host{{Name: "*", Ports: []uint16{port}}}
	if name == r.remote.Name || name == policy.Localhost && isThisMachine(own) {
		p.Hosts = append(p.Hosts, policy.Host{Name: name, Ports: []uint16{port}, From: policy.Flag})
	}
	p.Hosts = append(p.Hosts, r.remote.ForLogin...)
	if _, granted := p.Route(name, port); !granted {
		return p, "", fmt.Errorf("%s is a private name that you did not give; if you trust it, add %s",
			name, policy.HostFlag(policy.GrantFor(name, port)))
	}
	return p, name, nil
}

func isThisMachine(host string) bool {
	return host == policy.Localhost || host == "127.0.0.1" || host == "::1"
}

func portOf(u *url.URL) uint16 {
	if port, err := strconv.ParseUint(u.Port(), 10, 16); err == nil {
		return uint16(port)
	}
	return map[string]uint16{"http": 80, "https": 443}[u.Scheme]
}

// check refuses an address that is not to be fetched, nor opened in a browser.
func (r reach) check(u *url.URL) error {
	if u.Scheme != "https" && u.Scheme != "http" || u.User != nil {
		return fmt.Errorf("%.100q is not an http or https address", u.Redacted())
	}
	p, name, err := r.route(u.Hostname(), portOf(u))
	if route, _ := p.Route(name, portOf(u)); err == nil && u.Scheme == "http" && !route.IsLoopback() {
		return fmt.Errorf("%.100s does not use https, so a token could be read on its way there", u.Host)
	}
	return err
}

// checkPage also connects, since only that shows where a name leads.
func (r reach) checkPage(ctx context.Context, u *url.URL) error {
	if err := r.check(u); err != nil {
		return err
	}
	conn, err := r.dial(ctx, "tcp", net.JoinHostPort(u.Hostname(), fmt.Sprint(portOf(u))))
	if err != nil {
		return fmt.Errorf("%s: %w", u.Host, err)
	}
	return conn.Close()
}

func (r reach) dial(ctx context.Context, _, address string) (net.Conn, error) {
	u := &url.URL{Host: address}
	p, name, err := r.route(u.Hostname(), portOf(u))
	if err != nil {
		return nil, err
	}
	return gate.DialAs(ctx, p, *httpproxy.FromEnvironment(), name, portOf(u))
}

func (r reach) client(roots []byte) *http.Client {
	return &http.Client{
		Timeout: 30 * time.Second,
		Transport: checked{r, &http.Transport{
			DialContext: r.dial, DisableKeepAlives: true, MaxResponseHeaderBytes: 1 << 20,
			TLSClientConfig: &tls.Config{RootCAs: swap.Roots(roots), MinVersion: tls.VersionTLS12},
		}},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			next.Header.Del("Referer") // the server's URL may hold a secret
			if len(via) > 5 || via[0].Method != http.MethodGet && next.URL.Host != via[0].URL.Host {
				return errors.New("it redirects too often, or would send a secret to another host")
			}
			return nil
		},
	}
}

// checked sees every request, each redirect included.
type checked struct {
	reach
	next http.RoundTripper
}

func (c checked) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := c.check(request.URL); err != nil {
		return nil, err
	}
	return c.next.RoundTrip(request)
}
