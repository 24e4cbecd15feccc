package main

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/lowcache/mcp-box/internal/netaddr"
)

// network sends single requests: pages, redirects and robots.txt alike.
//
// Behind the launcher's gate every name resolves to loopback and the gate
// checks the real address, so network only asks it to explain failures.
// Anywhere else, network refuses addresses that are not public.
type network struct {
	config
	notPublic       func(netip.Addr) string // nil if addresses are not checked here
	direct, proxied *http.Transport
}

func newNetwork(cfg config) *network {
	n := &network{config: cfg}
	if !cfg.gated && !cfg.allowPrivate {
		n.notPublic = netaddr.NotPublic
	}
	// Control sees the address that is about to be connected to, so no DNS
	// answer can differ between the check and the use.
	n.direct = newTransport(&net.Dialer{Resolver: cfg.resolver, Control: func(_, address string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return n.check(target.Addr())
	}})
	// The user chose the proxy, so it may be private.
	n.proxied = newTransport(&net.Dialer{Resolver: cfg.resolver})
	n.proxied.Proxy = cfg.proxy
	return n
}

func newTransport(d *net.Dialer) *http.Transport {
	d.Timeout = time.Minute // a dial outlives the request that started it
	return &http.Transport{
		DialContext:            d.DialContext,
		ForceAttemptHTTP2:      true,
		TLSHandshakeTimeout:    time.Minute,
		MaxResponseHeaderBytes: 1 << 20,
		MaxIdleConns:           8, // each holds one of the gate's limited streams
		IdleConnTimeout:        30 * time.Second,
	}
}

// A refusal is an error that says why a host may not, or could not, be
// reached, and what the user can do about it.
type refusal string

func (r refusal) Error() string { return string(r) }

func (n *network) check(a netip.Addr) error {
	if n.notPublic == nil {
		return nil
	}
	if why := n.notPublic(a); why != "" {
		return refusal(fmt.Sprintf("%s is %s, and only public addresses are fetched; the user can allow it by starting the server with --allow-private", a.Unmap(), why))
	}
	return nil
}

func (n *network) RoundTrip(req *http.Request) (*http.Response, error) {
	transport, peer := n.direct, req.URL
	if n.proxy != nil {
		proxy, err := n.proxy(req)
		if err == nil && proxy != nil {
			transport, peer = n.proxied, proxy
			err = n.checkForProxy(req.Context(), req.URL.Hostname())
		}
		if err != nil {
			return nil, err
		}
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, n.explain(req.Context(), peer, err)
	}
	return resp, nil
}

// checkForProxy is the best that can be done when a proxy picks the address.
// A name that does not resolve here passes: often only the proxy has DNS.
func (n *network) checkForProxy(ctx context.Context, host string) error {
	if n.notPublic == nil {
		return nil
	}
	if a, err := netip.ParseAddr(host); err == nil {
		return n.check(a)
	}
	if strings.HasSuffix("."+strings.TrimSuffix(host, "."), ".localhost") {
		return n.check(netip.IPv6Loopback())
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	addrs, _ := n.resolver.LookupNetIP(ctx, "ip", host)
	for _, a := range addrs {
		if err := n.check(a); err != nil {
			return err
		}
	}
	return nil
}

// explain rewords a failure to reach peer so that it names the fix.
func (n *network) explain(ctx context.Context, peer *url.URL, err error) error {
	if r, ok := errors.AsType[refusal](err); ok {
		return r
	}
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return refusal(fmt.Sprintf("%v; if the authority is the user's own, mcp-box's --ca-file adds it", err))
	}
	if n.gated && !errors.Is(ctx.Err(), context.Canceled) {
		if why := n.askGate(ctx, peer); why != "" {
			return refusal(why)
		}
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return refusal(fmt.Sprintf("the host name %s was not found", peer.Hostname()))
	}
	return err
}

// askGate returns the gate's sentence about the last failure to reach peer,
// which it publishes as a DNS TXT record, or "".
func (n *network) askGate(ctx context.Context, peer *url.URL) string {
	host := strings.TrimSuffix(peer.Hostname(), ".")
	port := cmp.Or(peer.Port(), map[string]string{"http": "80", "https": "443"}[peer.Scheme], "1080")
	if a, err := netip.ParseAddr(host); err == nil {
		if a != netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
			return "the sandbox reaches hosts by name, not by address; the user can name this one with mcp-box's --allow-host NAME=" +
				net.JoinHostPort(host, port)
		}
		host = "localhost"
	}
	// The request's own time may be up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	parts, _ := n.resolver.LookupTXT(ctx, "_"+port+"._mcp-box."+host+".") // no record, nothing to say
	return strings.Join(parts, "")
}
