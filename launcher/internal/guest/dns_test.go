//go:build linux

package guest

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

type oneName struct{}

func (oneName) address(name string) (netip.Addr, bool) {
	return netip.MustParseAddr("127.64.0.1"), name == "granted.test"
}

func (oneName) explain(name string, port uint16) string {
	return fmt.Sprint(name, ":", port, strings.Repeat(".", 2000))
}

func query(name string, kind dnsmessage.Type) []byte {
	packed, _ := (&dnsmessage.Message{
		Header:    dnsmessage.Header{ID: 7},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}},
	}).Pack()
	return packed
}

func TestAnswers(t *testing.T) {
	for _, c := range []struct {
		name string
		kind dnsmessage.Type
		code dnsmessage.RCode
		want string
	}{
		{"Granted.TEST.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "127, 64, 0, 1"},
		{"granted.test.", dnsmessage.TypeAAAA, dnsmessage.RCodeSuccess, ""},
		{"other.test.", dnsmessage.TypeA, dnsmessage.RCodeNameError, ""},
		{"other.test.", dnsmessage.TypeTXT, dnsmessage.RCodeNameError, ""},
		{"_81._mcp-box.other.test.", dnsmessage.TypeTXT, dnsmessage.RCodeSuccess, `other.test\x3a81`},
	} {
		var m dnsmessage.Message
		err := m.Unpack(answer(query(c.name, c.kind), oneName{}))
		if err != nil || m.ID != 7 || m.RCode != c.code || (len(m.Answers) == 1) != (c.want != "") || !strings.Contains(m.GoString(), c.want) {
			t.Errorf("%s %v: %#v, %v", c.name, c.kind, &m, err)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(query("granted.test.", dnsmessage.TypeA))
	f.Add(query("_1._mcp-box.a.", dnsmessage.TypeTXT))
	f.Add([]byte{0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0xc0, 12, 0, 1, 0, 1}) // a name that points at itself
	f.Fuzz(func(t *testing.T, query []byte) {
		reply := answer(query, oneName{})
		if reply == nil {
			return
		}
		var m dnsmessage.Message
		if err := m.Unpack(reply); err != nil || !m.Response || len(reply) > 1232 || answer(reply, oneName{}) != nil {
			t.Fatalf("a bad reply of %d bytes: %v", len(reply), err)
		}
	})
}
