// Package netaddr tells addresses on the public internet from all others.
package netaddr

import "net/netip"

const (
	unspecified   = "an unspecified address"
	loopback      = "a loopback address"
	private       = "a private address"
	shared        = "a carrier-grade NAT address"
	linkLocal     = "a link-local address"
	metadata      = "a cloud metadata address"
	multicast     = "a multicast address"
	documentation = "a documentation address"
	benchmarking  = "a benchmarking address"
	tunnel        = "a tunnel address"
	reserved      = "a reserved address"
)

// ranges follows IANA's special-purpose address registries. The first match
// wins. The few anycast services inside 192.0.0.0/24 and 2001::/23 are refused
// with their blocks: they are answered by the nearest router, not by a site.
var ranges = []struct {
	prefix netip.Prefix
	reason string
}{
	{netip.MustParsePrefix("169.254.169.254/32"), metadata}, // most clouds
	{netip.MustParsePrefix("169.254.170.2/32"), metadata},   // AWS ECS
	{netip.MustParsePrefix("168.63.129.16/32"), metadata},   // Azure; publicly numbered
	{netip.MustParsePrefix("100.100.100.200/32"), metadata}, // Alibaba
	{netip.MustParsePrefix("192.0.0.192/32"), metadata},     // Oracle
	{netip.MustParsePrefix("fd00:ec2::254/128"), metadata},  // AWS
	{netip.MustParsePrefix("fd20:ce::254/128"), metadata},   // Google

	{netip.MustParsePrefix("0.0.0.0/8"), unspecified},         // RFC 1122
	{netip.MustParsePrefix("10.0.0.0/8"), private},            // RFC 1918
	{netip.MustParsePrefix("34.118.224.0/20"), private},       // GKE's services; publicly numbered
	{netip.MustParsePrefix("100.64.0.0/10"), shared},          // RFC 6598
	{netip.MustParsePrefix("127.0.0.0/8"), loopback},          // RFC 1122
	{netip.MustParsePrefix("169.254.0.0/16"), linkLocal},      // RFC 3927
	{netip.MustParsePrefix("172.16.0.0/12"), private},         // RFC 1918
	{netip.MustParsePrefix("192.0.0.0/24"), reserved},         // RFC 6890
	{netip.MustParsePrefix("192.0.2.0/24"), documentation},    // RFC 5737
	{netip.MustParsePrefix("192.88.99.0/24"), tunnel},         // RFC 7526, 6to4 relays
	{netip.MustParsePrefix("192.168.0.0/16"), private},        // RFC 1918
	{netip.MustParsePrefix("198.18.0.0/15"), benchmarking},    // RFC 2544
	{netip.MustParsePrefix("198.51.100.0/24"), documentation}, // RFC 5737
	{netip.MustParsePrefix("203.0.113.0/24"), documentation},  // RFC 5737
	{netip.MustParsePrefix("224.0.0.0/4"), multicast},         // RFC 5771
	{netip.MustParsePrefix("240.0.0.0/4"), reserved},          // RFC 1112; broadcast too

	{netip.MustParsePrefix("::/128"), unspecified},          // RFC 4291
	{netip.MustParsePrefix("::1/128"), loopback},            // RFC 4291
	{netip.MustParsePrefix("::/96"), tunnel},                // RFC 4291, IPv4-compatible
	{netip.MustParsePrefix("64:ff9b:1::/48"), private},      // RFC 8215, local NAT64
	{netip.MustParsePrefix("2001::/32"), tunnel},            // RFC 4380, Teredo
	{netip.MustParsePrefix("2001:2::/48"), benchmarking},    // RFC 5180
	{netip.MustParsePrefix("2001::/23"), reserved},          // RFC 2928
	{netip.MustParsePrefix("2001:db8::/32"), documentation}, // RFC 3849
	{netip.MustParsePrefix("2002::/16"), tunnel},            // RFC 3056, 6to4
	{netip.MustParsePrefix("3fff::/20"), documentation},     // RFC 9637
	{netip.MustParsePrefix("fc00::/7"), private},            // RFC 4193
	{netip.MustParsePrefix("fe80::/10"), linkLocal},         // RFC 4291
	{netip.MustParsePrefix("fec0::/10"), private},           // RFC 3879, site-local
	{netip.MustParsePrefix("ff00::/8"), multicast},          // RFC 4291
}

var (
	nat64         = netip.MustParsePrefix("64:ff9b::/96") // RFC 6052
	globalUnicast = netip.MustParsePrefix("2000::/3")     // the only IPv6 space in public use
)

// NotPublic returns "" if a is an address on the public internet. Otherwise it
// returns a phrase, such as "a private address", that completes "a is ...".
//
// IPv4-mapped and NAT64 addresses are judged by the IPv4 address that they
// hold, since that is where a connection ends up. The obsolete tunnel forms
// (IPv4-compatible, 6to4, Teredo) are never public, whatever they hold, and
// neither is an address with a zone.
func NotPublic(a netip.Addr) string {
	if !a.IsValid() {
		return "an invalid address"
	}
	zoned := a.Zone() != ""
	a = a.WithZone("").Unmap() // no prefix contains a zoned or mapped address
	if nat64.Contains(a) {
		b := a.As16()
		a = netip.AddrFrom4([4]byte(b[12:]))
	}
	for _, r := range ranges {
		if r.prefix.Contains(a) {
			return r.reason
		}
	}
	switch {
	case a.Is6() && !globalUnicast.Contains(a):
		return reserved
	case zoned:
		return "an address scoped to one interface"
	}
	return ""
}
