package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
)

// addressName is what a sandbox calls a remote server whose URL has a bare address.
const addressName = "remote.invalid"

// Remote is the far end of a url: server.
type Remote struct {
	URL       string // as it was given, with any ${KEY}
	Secure    bool
	Authority string // the URL's host and port
	Name      string // what the sandbox dials
	Port      uint16
	// ForLogin are the URL's host and all that the user named. Only a login reaches the latter.
	ForLogin []Host

	grant string
}

// ParseRemote reads a remote server's URL. No error shows it, since it may hold a token.
func ParseRemote(text string) (Remote, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || strings.ContainsAny(text, " #"):
		return Remote{}, errors.New("url: needs an http or https address; write one such as url:https://mcp.example.com/mcp")
	case u.User != nil:
		return Remote{}, errors.New("the URL has a password, which a spec and the log would show; " +
			"use --header 'Authorization: Basic ${KEY}' and --secret KEY=file:PATH")
	}
	r := Remote{URL: text, Secure: u.Scheme == "https", Authority: u.Host}
	r.grant = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[bool]string{true: "443", false: "80"}[r.Secure]))
	if _, err := netip.ParseAddr(u.Hostname()); err == nil {
		r.grant = addressName + "=" + r.grant
	}
	host, err := ParseHost(r.grant, Flag)
	if err != nil || strings.HasPrefix(host.Name, "*") || strings.Contains(u.Host, "=") {
		return Remote{}, errors.New("the URL's host or port is not valid; write an international name in its xn-- form")
	}
	r.Name, r.Port = host.Name, host.Ports[0]
	return r, nil
}

// addRemote grants the URL's host, and makes a stand-in of each secret in its query.
func (r *resolver) addRemote(text string) (err error) {
	if text == "" {
		return nil
	}
	if r.Remote, err = ParseRemote(text); err != nil {
		return err
	}
	_, query, _ := strings.Cut(text, "?")
	for parameter := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(parameter, "=")
		keys := Keys(parameter)
		if len(keys) == 0 {
			continue
		} else if value != "${"+keys[0]+"}" {
			return fmt.Errorf("${%s} is only part of a query parameter; make the whole value the secret", keys[0])
		}
		r.StandIns = append(r.StandIns, StandIn{keys[0], r.Remote.Name, r.Remote.Port, "", name, Default})
	}
	return r.addHost(r.Remote.grant, Default)
}

// narrowToRemote leaves the bridge no host but its server's.
func (r *resolver) narrowToRemote() {
	if r.Remote.URL == "" {
		return
	}
	route, granted := r.Named(r.Remote.Name, r.Remote.Port)
	r.Remote.ForLogin, r.Hosts = r.Hosts, []Host{}
	if granted {
		route.Ports = []uint16{r.Remote.Port}
		r.Hosts = []Host{route}
	}
}

// SendsSecrets reports whether the grants put a secret in the requests to a remote server.
func (p Policy) SendsSecrets() bool {
	return p.Needed() != nil || slices.ContainsFunc(p.Headers, Header.IsSecret)
}

// CheckRemote refuses the grants that do not fit the kind of server.
func (p Policy) CheckRemote() error {
	switch {
	case p.Remote.URL == "" && len(p.Headers) > 0:
		return errors.New("--header is only for url: servers; for any other, see --secret-for")
	case p.Remote.URL == "":
	case p.Network.Value != None || len(p.Hosts) == 0:
		return errors.New("a url: server reaches its own host and no other; drop --network and --profile")
	case len(p.Mounts) > 0 || p.Project.Value != "" || p.State.Value:
		return errors.New("a url: server runs elsewhere, and can use no folder of yours; drop that grant")
	case p.SendsSecrets() && !p.Remote.Secure && !p.Hosts[0].IsLoopback():
		return errors.New("a secret is never sent over plain HTTP, except to this machine; use an https URL")
	}
	return nil
}

// A Header is one that the gate adds to each request to a remote server.
type Header struct {
	Name string `json:"name"`
	Text string `json:"-"` // which may give a secret away
	From Source `json:"from"`
}

// IsSecret judges a header by its name.
func (h Header) IsSecret() bool { return slices.ContainsFunc(mask.Words(h.Name), mask.IsSecretWord) }

// HasAuthorization reports whether a header takes the place of a login.
func (p Policy) HasAuthorization() bool {
	return slices.ContainsFunc(p.Headers, func(h Header) bool { return h.Name == "Authorization" })
}

// ParseHeader reads NAME: TEXT.
func ParseHeader(text string) (h Header, err error) {
	name, value, _ := strings.Cut(text, ":")
	if h.Text = strings.TrimSpace(value); h.Text == "" || !httpguts.ValidHeaderFieldValue(h.Text) {
		return h, errors.New("write NAME: TEXT on one line, in single quotes if it has a ${KEY}")
	}
	h.Name, err = headerName(strings.TrimSpace(name))
	return h, err
}

func (r *resolver) addHeader(text string, from Source) error {
	h, err := ParseHeader(text)
	h.From = from
	r.Headers = append(slices.DeleteFunc(r.Headers, func(old Header) bool { return old.Name == h.Name }), h)
	return err
}

// Keys returns the name in each ${KEY} of a text.
func Keys(text string) (keys []string) {
	for _, piece := range strings.Split(text, "${")[1:] {
		key, _, _ := strings.Cut(piece, "}")
		keys = append(keys, key)
	}
	return keys
}

// Fill replaces each ${KEY} of a text. What it puts in is not looked at again.
func Fill(text string, value func(key string) string) string {
	pieces := strings.Split(text, "${")
	for i, piece := range pieces[1:] {
		key, rest, _ := strings.Cut(piece, "}")
		pieces[i+1] = value(key) + rest
	}
	return strings.Join(pieces, "")
}

// Needed returns the names of the variables that stand-ins, the URL and the headers are made from.
func (p Policy) Needed() (names []string) {
	for _, s := range p.StandIns {
		names = append(names, s.Secret)
	}
	for _, h := range p.Headers {
		names = append(names, Keys(h.Text)...)
	}
	return append(names, Keys(p.Remote.URL)...)
}
