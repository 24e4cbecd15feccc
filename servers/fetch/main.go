// Command fetch is an MCP server that reads web pages as Markdown.
package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// config is everything that flags and the environment decide.
type config struct {
	userAgent    string // "" for the defaults
	ignoreRobots bool
	allowPrivate bool
	gated        bool // the launcher's gate stands between the server and the network
	timeout      time.Duration
	proxy        func(*http.Request) (*url.URL, error) // nil for none
	resolver     *net.Resolver
}

func main() {
	if isConverter() {
		converterMain()
		return
	}
	cfg := config{gated: isGated(os.Getenv("MCP_BOX_NETWORK")), proxy: http.ProxyFromEnvironment, resolver: net.DefaultResolver}
	flag.StringVar(&cfg.userAgent, "user-agent", "", "the User-Agent `text` to send")
	flag.BoolVar(&cfg.ignoreRobots, "ignore-robots-txt", false, "fetch pages that robots.txt forbids")
	flag.BoolVar(&cfg.allowPrivate, "allow-private", false, "connect to loopback, private and other non-public addresses")
	proxy := flag.String("proxy-url", "", "send every request through the proxy at this `URL`")
	timeout := flag.Float64("timeout", 30, "time limit in `seconds` for downloading a page")
	version := flag.Bool("version", false, "print the version")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: fetch [flags]\n\nServes the fetch tool and prompt over stdio.")
		flag.PrintDefaults()
	}
	flag.Parse()
	if *version {
		fmt.Println(serve.Version)
		return
	}
	if err := cfg.finish(*proxy, *timeout, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "fetch:", err)
		os.Exit(2)
	}
	serve.Main(newFetcher(cfg).server())
}

// isGated takes a mode that it does not know for an open network, where the
// server checks addresses itself.
func isGated(mode string) bool { return mode == "none" || mode == "hosts" || mode == "public" }

func (cfg *config) finish(proxy string, timeout float64, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q; see --help", args[0])
	}
	if !httpguts.ValidHeaderFieldValue(cfg.userAgent) {
		return errors.New("--user-agent must be one line without control characters")
	}
	if !(timeout >= 0.1 && timeout <= 3600) {
		return errors.New("--timeout must be from 0.1 to 3600 seconds")
	}
	cfg.timeout = time.Duration(timeout * float64(time.Second))
	if proxy != "" {
		u, err := url.Parse(proxy)
		if err != nil || u.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme) {
			// The value is not repeated: it may hold a password.
			return errors.New("--proxy-url must be like http://HOST:PORT (or https, socks5, socks5h)")
		}
		cfg.proxy = http.ProxyURL(u)
	}
	return nil
}
