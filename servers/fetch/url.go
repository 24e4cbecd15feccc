package main

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/idna"

	"github.com/lowcache/mcp-box/servers/fetch/markdown"
	"github.com/lowcache/mcp-box/servers/internal/serve"
)

const maxURL = 16 << 10

// oneSlash matches the start of a URL that lost a slash, which browsers and the reference server accept.
var oneSlash = regexp.MustCompile(`(?i)^(https?):/([^/])`)

func parseURL(s string) (*url.URL, error) {
	if len(s) > maxURL {
		return nil, fmt.Errorf("the URL is longer than %d bytes", maxURL)
	}
	s = strings.TrimSpace(s)
	if strings.ContainsAny(s, "\r\n") {
		return nil, fmt.Errorf("invalid URL %q: it has a line break", s)
	}
	u, err := markdown.Resolve(new(url.URL), oneSlash.ReplaceAllString(s, "$1://$2"))
	if err == nil {
		err = normalizeURL(u)
	} else {
		err = errors.Unwrap(err)
	}
	if err != nil {
		return nil, fmt.Errorf("invalid URL %q: %w", s, err)
	}
	return u, nil
}

// shownURL returns a URL that a site chose, for a note or an error.
func shownURL(u *url.URL) string {
	const maxShown = 2000
	s := u.Redacted()
	if len(s) > maxShown {
		return serve.Head(s, maxShown) + " [the rest is cut]"
	}
	return s
}

// numericHost matches what the C library, and so a proxy, may take for an IPv4
// address: 2130706433, 0x7f.1, 127.1.
var numericHost = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)\.?$`)

// normalizeURL checks that u can be fetched, and edits it into the one form
// that is sent, checked against robots.txt and used as a cache key.
func normalizeURL(u *url.URL) error {
	if u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("a URL must start with http:// or https://")
	}
	host, port := strings.ToLower(u.Hostname()), u.Port()
	if strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII }) {
		var err error
		if host, err = idna.Lookup.ToASCII(host); err != nil {
			return err
		}
	}
	addr, err := netip.ParseAddr(host)
	switch {
	case host == "":
		return errors.New("the host is missing")
	case addr.Is6():
		host = "[" + host + "]"
	case err != nil && (numericHost.MatchString(host) || strings.Contains(host, ":")):
		return errors.New("the host is neither a name nor an address in the usual form")
	}
	if port != "" {
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 {
			return errors.New("the port must be from 1 to 65535")
		}
		host += ":" + strconv.FormatUint(n, 10)
	}
	*u = *u.ResolveReference(u) // removes "." and ".." from the path
	u.Host, u.Fragment, u.RawFragment = host, "", ""
	u.RawQuery = escapeUnsafe(u.RawQuery) // net/url sends a query as typed
	return nil
}

// escapeUnsafe percent-encodes the bytes that a request line cannot hold.
func escapeUnsafe(s string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		if c <= ' ' || c >= 0x7f || c == '"' || c == '<' || c == '>' {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
