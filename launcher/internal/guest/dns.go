//go:build linux

package guest

import (
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// resolver is what the DNS handler needs to know.
type resolver interface {
	// address returns the loopback address that stands for a granted name.
	address(name string) (netip.Addr, bool)
	// explain returns the gate's reason for failing name:port, if it has one.
	explain(name string, port uint16) string
}

// answer returns the reply to a DNS query, or nil if it deserves none.
func answer(query []byte, r resolver) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, Response: true, Authoritative: true,
		RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	if q, err := parser.Question(); err != nil || header.OpCode != 0 {
		reply.RCode = dnsmessage.RCodeFormatError
	} else {
		reply.Questions = []dnsmessage.Question{q}
		var body dnsmessage.ResourceBody
		body, reply.RCode = record(q, r)
		if body != nil {
			// No time to live: a name that falls out of the table must be asked for again.
			reply.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
				Body: body}}
		}
	}
	packed, _ := reply.Pack()
	return packed
}

func record(q dnsmessage.Question, r resolver) (dnsmessage.ResourceBody, dnsmessage.RCode) {
	name := strings.ToLower(strings.TrimSuffix(q.Name.String(), "."))
	switch q.Type {
	case dnsmessage.TypeA, dnsmessage.TypeAAAA:
		addr, granted := r.address(name)
		if granted && q.Type == dnsmessage.TypeA {
			return &dnsmessage.AResource{A: addr.As4()}, dnsmessage.RCodeSuccess
		} else if granted {
			return nil, dnsmessage.RCodeSuccess
		}
	case dnsmessage.TypeTXT:
		if text := explanation(name, r); len(text) > 0 {
			return &dnsmessage.TXTResource{TXT: text}, dnsmessage.RCodeSuccess
		}
	}
	return nil, dnsmessage.RCodeNameError
}

// explanation answers "_PORT._mcp-box.HOST", with which a server can learn why
// a connection failed. It is cut to fit one datagram.
func explanation(name string, r resolver) (text []string) {
	label, host, found := strings.Cut(name, "._mcp-box.")
	port, err := strconv.ParseUint(strings.TrimPrefix(label, "_"), 10, 16)
	if !found || err != nil {
		return nil
	}
	for rest := r.explain(host, uint16(port)); rest != "" && len(text) < 3; {
		n := min(len(rest), 255)
		text, rest = append(text, rest[:n]), rest[n:]
	}
	return text
}
