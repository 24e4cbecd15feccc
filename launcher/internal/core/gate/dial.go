package gate

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/lowcache/mcp-box/internal/netaddr"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

const dialTimeout = 20 * time.Second

// dialer is the gate's view of the host's network.
type dialer struct {
	resolver *net.Resolver
	proxy    func(*url.URL) (*url.URL, error)
	local    func() []netip.Prefix
}

func hostDialer(config httpproxy.Config) dialer {
	proxy := config.ProxyFunc()
	// The library takes a setting that it cannot parse for no setting, which would go round the proxy.
	withoutExceptions := httpproxy.Config{HTTPSProxy: config.HTTPSProxy}
	parsed, _ := withoutExceptions.ProxyFunc()(&url.URL{Scheme: "https", Host: "host.invalid"})
	if config.HTTPSProxy != "" && parsed == nil {
		proxy = func(*url.URL) (*url.URL, error) {
			return nil, errors.New("HTTPS_PROXY is not a URL; mend it, with %-escapes in any password, or unset it")
		}
	}
	return dialer{net.DefaultResolver, proxy, localNetworks}
}

func localNetworks() (networks []netip.Prefix) {
	addresses, _ := net.InterfaceAddrs()
	for _, a := range addresses {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			networks = append(networks, prefix)
		}
	}
	return networks
}

// The verdicts on an address.
const (
	notPublic  policy.Verdict = "not-public"
	ownNetwork policy.Verdict = "own-network"
)

// decideAddress allows only public addresses. It also refuses the host's own
// networks, which with IPv6, or on a server, have addresses that look public.
func decideAddress(addr netip.Addr, local []netip.Prefix) policy.Decision {
	if reason := netaddr.NotPublic(addr); reason != "" {
		return policy.Refuse(notPublic, "it resolves to "+reason)
	}
	for _, network := range local {
		if network.Contains(addr.Unmap()) {
			return policy.Refuse(ownNetwork, "it resolves to an address on this machine's own network")
		}
	}
	return policy.Allow()
}

func (d dialer) dial(ctx context.Context, route policy.Host, name string, port uint16) (conn net.Conn, proxied bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	address := net.JoinHostPort(name, strconv.Itoa(int(port)))
	proxy, err := d.proxy(&url.URL{Scheme: "https", Host: address})
	if route.Address.IsValid() {
		address = route.Address.String()
		if proxy != nil { // NO_PROXY may name either
			proxy, err = d.proxy(&url.URL{Scheme: "https", Host: address})
		}
	}
	if err != nil {
		return nil, false, err
	} else if proxy != nil {
		conn, err = d.tunnel(ctx, proxy, address)
		return conn, true, err
	}

	direct := net.Dialer{Resolver: d.resolver}
	if !route.MayBePrivate() {
		// Control sees each address just before it is dialled, so no DNS answer can slip past.
		direct.Control = func(_, address string, _ syscall.RawConn) error {
			to, err := netip.ParseAddrPort(address)
			if err != nil {
				return err
			}
			if decision := decideAddress(to.Addr(), d.local()); decision.Refused() {
				return refusal{decision.Reason, policy.GrantFor(name, port)}
			}
			return nil
		}
	}
	conn, err = direct.DialContext(ctx, "tcp", address)
	return conn, false, withoutAddresses(err)
}

// DialAs connects as a sandbox with this policy could, for the launcher's own requests on a server's behalf.
func DialAs(ctx context.Context, p policy.Policy, proxy httpproxy.Config, name string, port uint16) (net.Conn, error) {
	route, granted := p.Route(name, port)
	if !granted {
		return nil, notGranted(name, port)
	}
	conn, _, err := hostDialer(proxy).dial(ctx, route, name, port)
	return conn, err
}

// withoutAddresses drops the host's addresses and resolver from an error, which the sandbox gets to read.
func withoutAddresses(err error) error {
	if why, ok := errors.AsType[refusal](err); ok {
		return why
	} else if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return errors.New("no such host")
	} else if ok {
		return errors.New("the host's resolver failed")
	} else if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

// tunnel opens a connection through the user's proxy, which picks the address.
func (d dialer) tunnel(ctx context.Context, proxy *url.URL, address string) (net.Conn, error) {
	defaultPort, known := map[string]string{"http": "80", "https": "443"}[proxy.Scheme]
	if !known {
		return nil, fmt.Errorf("HTTPS_PROXY has the scheme %s; use an http or https proxy", proxy.Scheme)
	}
	proxyAddress := net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), defaultPort))
	conn, err := (&net.Dialer{Resolver: d.resolver}).DialContext(ctx, "tcp", proxyAddress)
	if err != nil {
		return nil, fmt.Errorf("the proxy in HTTPS_PROXY: %w", withoutAddresses(err))
	}
	if proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: proxy.Hostname(), MinVersion: tls.VersionTLS12})
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = handshake(conn, proxy, address)
	timedOut := !stop()
	if timedOut || err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("the proxy in HTTPS_PROXY: %w", cmp.Or(ctx.Err(), withoutAddresses(err)))
	}
	return conn, nil
}

func handshake(conn net.Conn, proxy *url.URL, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address,
		Header: http.Header{}}
	if u := proxy.User; u != nil {
		password, _ := u.Password()
		request.Header.Set("Proxy-Authorization",
			"Basic "+base64.StdEncoding.EncodeToString([]byte(u.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(byteByByte{io.LimitReader(conn, 64<<10)}), request)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return err
}

// byteByByte keeps bufio from reading past the proxy's answer, into a greeting from the far end.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:1]) }
