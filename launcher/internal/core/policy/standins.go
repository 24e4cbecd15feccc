package policy

import (
	"errors"
	"fmt"
	"net/textproto"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A StandIn keeps a secret from the sandbox, and names the one place in the
// requests to one host where the gate puts it. Either Header or Query is set.
type StandIn struct {
	Secret string `json:"secret"`
	Host   string `json:"host"`
	Port   uint16 `json:"port"`
	Header string `json:"header,omitempty"`
	Query  string `json:"query,omitempty"`
	From   Source `json:"from"`
}

// ParseStandIn reads KEY=HOST[:PORT][,header=NAME|,query=NAME]. Port is 0 if none is given.
func ParseStandIn(text string) (s StandIn, err error) {
	key, rest, found := strings.Cut(text, "=")
	if !found || CheckName(key) != nil {
		return s, errors.New("write KEY=HOST, where KEY is the name of a secret")
	} else if key == "header" || key == "query" {
		return s, fmt.Errorf("%s= has been parted from its KEY=HOST; put the whole grant in quotes", key)
	}
	target, place, placed := strings.Cut(rest, ",")
	host, err := ParseHost(target, Flag)
	switch {
	case strings.Contains(target, "*"):
		return s, fmt.Errorf("a wildcard would give %s to hosts that no one chose; name each host", key)
	case err != nil || host.Address.IsValid(): // The text is not shown: it may be the secret itself.
		return s, fmt.Errorf("what follows %s= is not HOST or HOST:PORT; write one such as api.example.com", key)
	}
	s = StandIn{Secret: key, Host: host.Name}
	if len(host.Ports) == 1 {
		s.Port = host.Ports[0]
	}
	switch kind, name, _ := strings.Cut(place, "="); {
	case !placed:
		s.Header = "Authorization"
	case kind == "header":
		s.Header, err = headerName(name)
	case kind == "query" && MadeOf(name, "_.-~[]$"):
		s.Query = name
	default:
		err = errors.New("a secret goes in one place; after the host write ,header=NAME or ,query=NAME")
	}
	return s, err
}

// headerName refuses the headers that say where a request goes or how it is framed, which are the gate's.
func headerName(name string) (string, error) {
	if !httpguts.ValidHeaderFieldName(name) {
		return "", errors.New("a header's name has only letters, digits and -; write one such as X-Api-Key")
	}
	name = textproto.CanonicalMIMEHeaderKey(name)
	if slices.Contains([]string{"Host", "Connection", "Upgrade", "Te", "Trailer", "Transfer-Encoding",
		"Content-Length", "Accept-Encoding"}, name) {
		return "", fmt.Errorf("the gate sets the header %s itself; name another", name)
	}
	return name, nil
}

// Target is the host as --allow-host takes it.
func (s StandIn) Target() string {
	if s.Port == 80 {
		return s.Host + ":80"
	}
	return GrantFor(s.Host, s.Port)
}

// String is the grant as --secret-for takes it.
func (s StandIn) String() string {
	text := s.Secret + "=" + s.Target()
	if s.Query != "" {
		return text + ",query=" + s.Query
	} else if s.Header != "Authorization" {
		return text + ",header=" + s.Header
	}
	return text
}

func (r *resolver) addStandIn(text string, from Source) error {
	s, err := ParseStandIn(text)
	s.From = from
	r.StandIns = append(r.StandIns, s)
	return err
}

// placeStandIns gives a host with no port 443, or the only port that it was granted unless that is 80.
func (r *resolver) placeStandIns() {
	for i, s := range r.StandIns {
		if s.Port != 0 {
			continue
		}
		ports := slices.DeleteFunc(r.Ports(s.Host), func(port uint16) bool {
			_, named := r.Named(s.Host, port)
			return !named || port == 80
		})
		r.StandIns[i].Port = 443
		if len(ports) == 1 {
			r.StandIns[i].Port = ports[0]
		}
	}
}

// CheckHost says why a stand-in leads nowhere, if it does.
func (p Policy) CheckHost(s StandIn) error {
	if _, named := p.Named(s.Host, s.Port); !named {
		return fmt.Errorf("%s is for %s, which is not granted by name; add %s", s.Secret, s.Target(), HostFlag(s.Target()))
	}
	return nil
}

// Withholds reports whether a granted variable's value stays outside the sandbox.
// The bridge to a remote server gets only what the path of its URL holds.
func (p Policy) Withholds(name string) bool {
	if slices.ContainsFunc(p.StandIns, func(s StandIn) bool { return s.Secret == name }) {
		return true
	}
	return p.Remote.URL != "" && !slices.Contains(Keys(p.Remote.URL), name)
}
