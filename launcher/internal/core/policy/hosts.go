package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Localhost is the name under which a sandbox reaches granted ports of the host.
const Localhost = "localhost"

// Host is one network grant.
type Host struct {
	Grant string   `json:"grant"` // in canonical form
	From  Source   `json:"from"`
	Name  string   `json:"-"` // a name, "*.DOMAIN" or "*"
	Ports []uint16 `json:"-"`
	// Address is set if the user gave the name one.
	Address netip.AddrPort `json:"-"`
}

func webPorts() []uint16 { return []uint16{80, 443} }

// ParseHost reads NAME, *.DOMAIN or *, each with an optional :PORT, or
// NAME[:PORT]=ADDRESS:PORT, where an IPv6 address is in brackets. Names are ASCII, so
// that one which a user approves cannot be a look-alike.
func ParseHost(text string, from Source) (Host, error) {
	fail := func(format string, args ...any) (Host, error) {
		return Host{}, fmt.Errorf("%q %s", text, fmt.Sprintf(format, args...))
	}
	if strings.Contains(text, "/") {
		return fail("is not a host; write only the name, such as api.example.com")
	}
	h := Host{From: from, Ports: webPorts()}
	name, address, aliased := strings.Cut(text, "=")
	suffix := ""
	if aliased {
		target, err := netip.ParseAddrPort(address)
		if err != nil || target.Port() == 0 || strings.Contains(name, "*") {
			return fail("is not NAME=ADDRESS:PORT; write one such as db.internal=192.0.2.7:5432")
		}
		suffix, h.Address, h.Ports = "="+target.String(), target, []uint16{target.Port()}
	} else if isAddress(text) {
		return fail("is a bare address, which a sandbox cannot dial; give it a name, as NAME=ADDRESS:PORT")
	}
	if before, after, found := strings.Cut(name, ":"); found {
		port, err := strconv.ParseUint(after, 10, 16)
		if err != nil || port == 0 {
			return fail("has a bad port; write one from 1 to 65535")
		}
		name, suffix, h.Ports = before, fmt.Sprint(":", port, suffix), []uint16{uint16(port)}
	}

	h.Name = name
	if name != "*" {
		domain, wild := strings.CutPrefix(name, "*.")
		canonical, ok := CanonicalName(domain)
		if !ok {
			return fail("is not a host name; write one such as api.example.com or *.example.com, " +
				"and an international one in its xn-- form")
		}
		h.Name = canonical
		if wild {
			h.Name = "*." + h.Name
		}
	}
	h.Grant = h.Name + suffix
	return h, nil
}

func isAddress(text string) bool {
	_, withPort := netip.ParseAddrPort(text)
	_, bare := netip.ParseAddr(strings.Trim(text, "[]"))
	return withPort == nil || bare == nil
}

// CanonicalName lower-cases a DNS name and drops its final dot. It refuses
// whatever a resolver or a proxy might read as an address, such as 0x7f.1.
func CanonicalName(name string) (string, bool) {
	name = strings.TrimSuffix(name, ".")
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if !MadeOf(label, "-_") || len(label) > 63 || label[0] == '-' {
			return "", false
		}
	}
	last := strings.ToLower(labels[len(labels)-1])
	numeric := strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x")
	return strings.ToLower(name), !numeric && len(name) <= 253
}

// HostFlag returns the flag for a grant, ready for a shell.
func HostFlag(grant string) string {
	if strings.ContainsAny(grant, "*[") {
		grant = "'" + grant + "'"
	}
	return "--allow-host " + grant
}

// GrantFor returns the narrowest grant for a name and port; port 0 is unknown.
func GrantFor(name string, port uint16) string {
	if port == 0 || slices.Contains(webPorts(), port) && name != Localhost {
		return name
	}
	return fmt.Sprintf("%s:%d", name, port)
}

// matches takes a canonical name. No wildcard covers a name of this machine or
// of its search domain, which a proxy would resolve on its own network.
func (h Host) matches(name string) bool {
	domain, wild := strings.CutPrefix(h.Name, "*")
	if !wild {
		return name == h.Name
	}
	return strings.HasSuffix(name, domain) && strings.Contains(name, ".") && !strings.HasSuffix(name, "."+Localhost)
}

// MayBePrivate is true only for an exact name that the user gave.
func (h Host) MayBePrivate() bool { return h.From != Label && !strings.HasPrefix(h.Name, "*") }

// IsLoopback reports whether the grant leads to this machine itself.
func (h Host) IsLoopback() bool {
	if h.Address.IsValid() {
		return h.Address.Addr().Unmap().IsLoopback()
	}
	return h.Name == Localhost
}

func (p Policy) hostsFor(name string) (hosts []Host) {
	all := p.Hosts
	if p.Network.Value == Public {
		all = append(slices.Clip(all), Host{Grant: "*", Name: "*", Ports: webPorts(), From: p.Network.From})
	}
	for _, h := range all {
		if h.matches(name) {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// Ports returns the granted ports of a canonical name, in order.
func (p Policy) Ports(name string) (ports []uint16) {
	for _, h := range p.hostsFor(name) {
		ports = append(ports, h.Ports...)
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// Route returns the grant that covers a canonical name and a port. The last
// exact name that the user gave wins over any other.
func (p Policy) Route(name string, port uint16) (route Host, granted bool) {
	for _, h := range p.hostsFor(name) {
		if slices.Contains(h.Ports, port) && (!granted || h.MayBePrivate()) {
			route, granted = h, true
		}
	}
	return route, granted
}

// Named is Route, for a name that the user gave exactly.
func (p Policy) Named(name string, port uint16) (Host, bool) {
	route, granted := p.Route(name, port)
	return route, granted && route.MayBePrivate()
}

// Covers reports whether some grants allow all that another does.
func Covers(grants []string, other string) bool {
	var p Policy
	for _, grant := range grants {
		if h, err := ParseHost(grant, Spec); err == nil {
			p.Hosts = append(p.Hosts, h)
		}
	}
	h, err := ParseHost(other, Spec)
	return err == nil && !slices.ContainsFunc(h.Ports, func(port uint16) bool {
		return !slices.Contains(p.Ports(h.Name), port)
	})
}
