package netaddr

import (
	"net/netip"
	"testing"
)

const ones = "ffff:ffff:ffff:ffff:ffff:ffff" // the low 96 bits

// TestBoundaries checks each range's first and last address, and the
// addresses just outside it.
func TestBoundaries(t *testing.T) {
	for _, tt := range []struct{ source, first, last, below, inside, above string }{
		{"RFC 1122", "0.0.0.0", "0.255.255.255", "", unspecified, ""},
		{"RFC 1918", "10.0.0.0", "10.255.255.255", "", private, ""},
		{"RFC 6598", "100.64.0.0", "100.127.255.255", "", shared, ""},
		{"RFC 1122", "127.0.0.0", "127.255.255.255", "", loopback, ""},
		{"RFC 3927", "169.254.0.0", "169.254.255.255", "", linkLocal, ""},
		{"RFC 1918", "172.16.0.0", "172.31.255.255", "", private, ""},
		{"RFC 6890", "192.0.0.0", "192.0.0.255", "", reserved, ""},
		{"RFC 5737", "192.0.2.0", "192.0.2.255", "", documentation, ""},
		{"RFC 7526", "192.88.99.0", "192.88.99.255", "", tunnel, ""},
		{"RFC 1918", "192.168.0.0", "192.168.255.255", "", private, ""},
		{"GKE", "34.118.224.0", "34.118.239.255", "", private, ""},
		{"RFC 2544", "198.18.0.0", "198.19.255.255", "", benchmarking, ""},
		{"RFC 5737", "198.51.100.0", "198.51.100.255", "", documentation, ""},
		{"RFC 5737", "203.0.113.0", "203.0.113.255", "", documentation, ""},
		{"RFC 5771", "224.0.0.0", "239.255.255.255", "", multicast, reserved},
		{"RFC 1112", "240.0.0.0", "255.255.255.255", multicast, reserved, ""},

		{"most clouds", "169.254.169.254", "169.254.169.254", linkLocal, metadata, linkLocal},
		{"AWS ECS", "169.254.170.2", "169.254.170.2", linkLocal, metadata, linkLocal},
		{"Azure", "168.63.129.16", "168.63.129.16", "", metadata, ""},
		{"Alibaba", "100.100.100.200", "100.100.100.200", shared, metadata, shared},
		{"Oracle", "192.0.0.192", "192.0.0.192", reserved, metadata, reserved},
		{"AWS", "fd00:ec2::254", "fd00:ec2::254", private, metadata, private},
		{"Google", "fd20:ce::254", "fd20:ce::254", private, metadata, private},

		{"RFC 4291", "::1", "::1", unspecified, loopback, tunnel},
		{"RFC 4291", "::2", "::255.255.255.255", loopback, tunnel, reserved},
		{"RFC 8215", "64:ff9b:1::", "64:ff9b:1:ffff:ffff:ffff:ffff:ffff", reserved, private, reserved},
		{"RFC 4291", "2000::", "2000:ffff:" + ones, reserved, "", tunnel},
		{"RFC 4380", "2001::", "2001:0:" + ones, "", tunnel, reserved},
		{"RFC 5180", "2001:2::", "2001:2:0:ffff:ffff:ffff:ffff:ffff", reserved, benchmarking, reserved},
		{"RFC 2928", "2001:1::", "2001:1ff:" + ones, tunnel, reserved, ""},
		{"RFC 3849", "2001:db8::", "2001:db8:" + ones, "", documentation, ""},
		{"RFC 3056", "2002::", "2002:ffff:" + ones, "", tunnel, ""},
		{"RFC 9637", "3fff::", "3fff:fff:" + ones, "", documentation, ""},
		{"RFC 4291", "4000::", "fbff:ffff:" + ones, "", reserved, private},
		{"RFC 4193", "fc00::", "fdff:ffff:" + ones, reserved, private, reserved},
		{"RFC 4291", "fe80::", "febf:ffff:" + ones, reserved, linkLocal, private},
		{"RFC 3879", "fec0::", "feff:ffff:" + ones, linkLocal, private, multicast},
		{"RFC 4291", "ff00::", "ffff:ffff:" + ones, private, multicast, ""},
	} {
		check := func(a netip.Addr, want string) {
			if !a.IsValid() {
				return // past the end of the address space
			}
			forms := []netip.Addr{a}
			if a.Is4() { // RFC 4291 and RFC 6052
				forms = append(forms, netip.MustParseAddr("::ffff:"+a.String()), netip.MustParseAddr("64:ff9b::"+a.String()))
			}
			for _, a := range forms {
				if got := NotPublic(a); got != want {
					t.Errorf("%s: NotPublic(%s) = %q, want %q", tt.source, a, got, want)
				}
			}
		}
		first, last := netip.MustParseAddr(tt.first), netip.MustParseAddr(tt.last)
		check(first.Prev(), tt.below)
		check(first, tt.inside)
		check(last, tt.inside)
		check(last.Next(), tt.above)
	}
}

func TestOtherForms(t *testing.T) {
	for addr, want := range map[string]string{
		"8.8.8.8":              "",
		"2606:4700::1111":      "",
		"2606:4700::1111%eth0": "an address scoped to one interface", // RFC 4007
		"fe80::1%eth0":         linkLocal,
		"::1%lo":               loopback,
		"::ffff:10.0.0.1%eth0": private,
		"::8.8.8.8":            tunnel,
		"2002:808:808::1":      tunnel,
		"::ffff:0:8.8.8.8":     reserved, // RFC 2765, IPv4-translated
		"64:ff9b::1:808:808":   reserved, // just past the NAT64 prefix
		"100::1":               reserved, // RFC 6666, discard
		"100:0:0:1::1":         reserved, // RFC 9780, dummy
		"5f00::1":              reserved, // RFC 9602, segment routing
	} {
		if got := NotPublic(netip.MustParseAddr(addr)); got != want {
			t.Errorf("NotPublic(%s) = %q, want %q", addr, got, want)
		}
	}
	if NotPublic(netip.Addr{}) == "" {
		t.Error("the zero address is public")
	}
}
