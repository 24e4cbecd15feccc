package main

import (
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/lowcache/mcp-box/internal/netaddr"
	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

// TestAddressRule connects to nothing.
func TestAddressRule(t *testing.T) {
	for mode, checks := range map[string]bool{"": true, "bridge": true, "unheard-of": true, "none": false, "hosts": false, "public": false} {
		n := newNetwork(config{gated: isGated(mode)})
		for _, addr := range []string{
			"127.0.0.1", "127.64.0.1", "10.0.0.1", "169.254.169.254", "168.63.129.16", "0.0.0.0", "100.64.0.1",
			"::1", "fe80::1%eth0", "fd00::1", "::ffff:192.168.0.1",
		} {
			a := netip.MustParseAddr(addr)
			if err := n.check(a); (err != nil) != checks {
				t.Errorf("mode %q, %s: %v", mode, addr, err)
			}
			if err := newNetwork(config{allowPrivate: true}).check(a); err != nil {
				t.Errorf("--allow-private, %s: %v", addr, err)
			}
		}
		if err := n.check(netip.MustParseAddr("8.8.8.8")); err != nil {
			t.Errorf("mode %q: %v", mode, err)
		}
	}
}

func TestLoopbackNeedsAGrant(t *testing.T) {
	s := newSite(t, routes{"/": plain("inside")})
	dns := (&zone{a: map[string][]string{"site.test": {"127.0.0.1"}}}).resolver()
	urls := []string{s.URL, "http://site.test:" + s.port(), "http://[::ffff:127.0.0.1]:" + s.port()}
	for _, ignoreRobots := range []bool{false, true} {
		c := connect(t, config{resolver: dns, ignoreRobots: ignoreRobots})
		for _, u := range urls {
			servetest.Contains(t, c.Fail("fetch", args{"url": u}), "127.0.0.1 is a loopback address", "--allow-private")
		}
		servetest.Contains(t, promptText(t, c, s.URL), "a loopback address")
	}
	s.wantRequests(t)
	for _, cfg := range []config{{resolver: dns, allowPrivate: true}, {resolver: dns, gated: true}} {
		c := connect(t, cfg)
		for _, u := range urls {
			servetest.Contains(t, c.OK("fetch", args{"url": u}), "inside")
		}
	}
}

// TestEveryHopIsChecked has a site on 127.0.0.1, which it counts as public,
// and another on the same port of 127.0.0.2.
func TestEveryHopIsChecked(t *testing.T) {
	for name, tt := range map[string]struct {
		answers []string
		routes  func(inner string) routes
	}{
		"redirect": {[]string{"127.0.0.1"}, func(inner string) routes { return routes{"/": redirect(inner)} }},
		"robots.txt redirect": {[]string{"127.0.0.1"}, func(inner string) routes {
			return routes{"/robots.txt": redirect(inner), "/": plain("inside")}
		}},
		"second DNS answer": {[]string{"127.0.0.1", "127.0.0.2"}, func(string) routes { return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			outerRoutes := routes{}
			outer, inner := unstartedSite(t, outerRoutes), unstartedSite(t, routes{"/": plain("inside")})
			l, err := net.Listen("tcp", "127.0.0.2:"+outer.port())
			if err != nil {
				t.Skipf("needs a second loopback address: %v", err)
			}
			inner.Listener.Close()
			inner.Listener = l
			inner.Start()
			for path, h := range tt.routes(inner.URL + "/") {
				outerRoutes[path] = h
			}
			outer.Config.SetKeepAlivesEnabled(false)
			outer.Start()
			page := args{"url": "http://site.test:" + outer.port()}
			dns := func() *net.Resolver { return (&zone{a: map[string][]string{"site.test": tt.answers}}).resolver() }

			f := testFetcher(t, config{resolver: dns()})
			f.network.notPublic = func(a netip.Addr) string {
				if a.String() == "127.0.0.1" {
					return ""
				}
				return netaddr.NotPublic(a)
			}
			servetest.Contains(t, servetest.Connect(t, f.server(), servetest.Modern).Fail("fetch", page), "127.0.0.2 is a loopback address")
			inner.wantRequests(t)
			servetest.Contains(t, connect(t, config{resolver: dns(), allowPrivate: true}).OK("fetch", page), "inside")
		})
	}
}

func TestGateExplainsFailures(t *testing.T) {
	// Like the gate when it refuses at dial time, this accepts and hangs up.
	gate := unstartedSite(t, nil)
	gate.Config.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	gate.Start()
	s := newSite(t, routes{"/away": redirect("https://denied.test/")})
	dns := (&zone{
		a: map[string][]string{"lan.test": {"127.0.0.1"}, "site.test": {"127.0.0.1"}},
		txt: map[string][]string{
			"_443._mcp-box.denied.test":               {"denied.test is not granted; ", "add --allow-host denied.test"},
			"_80._mcp-box.xn--bcher-kva.test":         {"add --allow-host xn--bcher-kva.test"},
			"_" + gate.port() + "._mcp-box.lan.test":  {"lan.test is private; add --allow-host lan.test"},
			"_" + gate.port() + "._mcp-box.localhost": {"add --allow-host localhost"},
		},
	}).resolver()
	for _, ignoreRobots := range []bool{false, true} {
		c := connect(t, config{gated: true, resolver: dns, ignoreRobots: ignoreRobots})
		for u, want := range map[string]string{
			"https://Denied.test./a":                 "denied.test is not granted; add --allow-host denied.test",
			"http://bücher.test":                     "--allow-host xn--bcher-kva.test",
			"http://lan.test:" + gate.port():         "lan.test is private",
			gate.URL:                                 "--allow-host localhost",
			"http://site.test:" + s.port() + "/away": "redirected to https://denied.test/: denied.test is not granted",
			"http://silent.test":                     "silent.test was not found",
		} {
			got := c.Fail("fetch", args{"url": u})
			servetest.Contains(t, got, want)
			lacks(t, got, "robots")
		}
	}
	// Without a gate, such a record would be a stranger's words.
	lacks(t, connect(t, config{resolver: dns}).Fail("fetch", args{"url": "https://denied.test"}), "--allow-host")

	bare := &url.URL{Scheme: "https", Host: "[2001:db8::1]"}
	servetest.Contains(t, newNetwork(config{gated: true, resolver: dns}).askGate(t.Context(), bare), "--allow-host NAME=[2001:db8::1]:443")
}

func TestProxy(t *testing.T) {
	// The proxy answers by itself and connects to nothing.
	proxy := newSite(t, routes{"/": func(w http.ResponseWriter, r *http.Request) { plain("proxied "+r.Host)(w, r) }})
	cfg := config{ignoreRobots: true, resolver: (&zone{a: map[string][]string{"lan.test": {"127.0.0.1"}}}).resolver()}
	if err := cfg.finish(proxy.URL, 20, nil); err != nil {
		t.Fatal(err)
	}
	private := []string{"lan.test:" + proxy.port(), "127.0.0.1:" + proxy.port(), "app.localhost:" + proxy.port()}
	c := connect(t, cfg)
	for _, host := range private {
		servetest.Contains(t, c.Fail("fetch", args{"url": "http://" + host + "/"}), "a loopback address")
	}
	proxy.wantRequests(t)
	servetest.Contains(t, c.OK("fetch", args{"url": "http://elsewhere.test/"}), "proxied elsewhere.test")
	cfg.allowPrivate = true
	c = connect(t, cfg)
	for _, host := range private {
		servetest.Contains(t, c.OK("fetch", args{"url": "http://" + host + "/"}), "proxied "+host)
	}
}

func TestTLS(t *testing.T) {
	s := unstartedSite(t, routes{"/": func(w http.ResponseWriter, r *http.Request) { plain(r.Proto)(w, r) }})
	s.EnableHTTP2, s.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	s.StartTLS()
	for _, trusted := range []bool{false, true} {
		f := testFetcher(t, config{allowPrivate: true})
		tls := s.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		f.network.direct.TLSClientConfig = tls
		c := servetest.Connect(t, f.server(), servetest.Modern)
		if trusted {
			servetest.Contains(t, c.OK("fetch", args{"url": s.URL}), "HTTP/2")
		} else {
			tls.RootCAs = x509.NewCertPool()
			servetest.Contains(t, c.Fail("fetch", args{"url": s.URL}), "unknown authority", "--ca-file")
		}
	}
}

func TestParseURL(t *testing.T) {
	for in, want := range map[string]string{
		" HTTPS://Example.TEST/a b?q=é x#top\n": "https://example.test/a%20b?q=%C3%A9%20x",
		"http://bücher.test:080/a/../b%2Fc":     "http://xn--bcher-kva.test:80/b%2Fc",
		"http://u:p@my_host.test":               "http://u:p@my_host.test",
		"http://[2001:DB8::1]:8080/":            "http://[2001:db8::1]:8080/",
	} {
		if u, err := parseURL(in); err != nil || u.String() != want {
			t.Errorf("parseURL(%q) = %v, %v; want %s", in, u, err, want)
		}
	}
	for _, in := range []string{
		"", "example.test", "file:///a", "ftp://example.test", "http:///a", "http:a", "http://a:99999", "http://a:0", "http://a b",
		"http://a/\r\nX: y", "http://2130706433", "http://0x7f.1", "http://127.1", "http://127.0.0.1.", "http://a/" + strings.Repeat("a", maxURL),
	} {
		if u, err := parseURL(in); err == nil {
			t.Errorf("parseURL(%.50q) = %v", in, u)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("http://u:p@bücher.test:80/a/../b?q= #f")
	f.Add("https://[::1%25lo]/")
	f.Fuzz(func(t *testing.T, s string) {
		u, err := parseURL(s)
		if err != nil {
			return
		}
		// The request is made from the text, which must name the same host.
		if sent, err := url.Parse(u.String()); err == nil && (sent.Host != u.Host || sent.Scheme != u.Scheme) {
			t.Errorf("%q was checked as %q and sent to %q", s, u.Host, sent.Host)
		}
	})
}
