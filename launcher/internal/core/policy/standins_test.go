package policy

import (
	"fmt"
	"strings"
	"testing"
)

func TestStandInsAreReadAndGivenAPort(t *testing.T) {
	for _, c := range []struct{ grant, hosts, want string }{
		{"K=api.test", "api.test", "api.test:443 Authorization "},
		{"K=API.test.", "api.test", "api.test:443 Authorization "},
		{"K=api.test,header=x-api-key", "api.test", "api.test:443 X-Api-Key "},
		{"K=api.test:8443,query=key", "api.test:8443", "api.test:8443  key"},
		{"K=api.test", "api.test=127.0.0.1:8443", "api.test:8443 Authorization "},
		{"K=api.test", "api.test:443=127.0.0.1:8443", "api.test:443 Authorization "},
		{"K=api.test", "api.test api.test:8443", "api.test:443 Authorization "},
		{"K=api.test", "api.test:80", "not granted by name; add --allow-host api.test"},
		{"K=api.test", "*.test", "not granted by name"},
		{"K=api.test", "*", "not granted by name"},
		{"K=localhost:3000", "localhost:3001", "add --allow-host localhost:3000"},
		{"K=*.test", "*.test", "a wildcard"},
		{"K=https://api.test", "", "is not HOST"},
		{"K=192.0.2.1", "", "is not HOST"},
		{"K=a.test=127.0.0.1:1", "", "is not HOST"},
		{"api.test", "", "write KEY=HOST"},
		{"K=api.test,body=key", "", "one place"},
		{"K=api.test,query=a,header=b", "", "one place"},
		{"K=api.test,header=a,query=b", "", "a header's name"},
		{"K=api.test,header=host", "", "sets the header Host itself"},
	} {
		p, _, err := Resolve(Request{Flags: Grants{SecretsFor: []string{c.grant}, AllowHosts: strings.Fields(c.hosts)}})
		if err == nil {
			err = p.CheckHost(p.StandIns[0])
		}
		got := fmt.Sprint(err)
		if err == nil {
			s := p.StandIns[0]
			got = fmt.Sprintf("%s:%d %s %s", s.Host, s.Port, s.Header, s.Query)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %s: %s, want %s", c.grant, c.hosts, got, c.want)
		}
	}
}

func TestARemoteServerGetsItsHostAndNothingElse(t *testing.T) {
	key := []string{"X-Key: ${K}"}
	for _, c := range []struct {
		url    string
		grants Grants
		want   string
	}{
		{"https://mcp.test/mcp", Grants{}, "[mcp.test:443 [443]]"},
		{"https://mcp.test/mcp", Grants{AllowHosts: []string{"issuer.test", "mcp.test", "*"}}, "[mcp.test [443]]"},
		{"https://mcp.test/", Grants{AllowHosts: []string{"mcp.test:443=127.0.0.1:9"}}, "[mcp.test:443=127.0.0.1:9 [443]]"},
		{"http://[::1]:8/mcp", Grants{Headers: key}, "[remote.invalid=[::1]:8 [8]]"},
		{"http://localhost:8/mcp", Grants{Headers: key}, "[localhost:8 [8]]"},
		{"http://192.0.2.1/mcp", Grants{Headers: []string{"X-Team: a"}}, "[remote.invalid=192.0.2.1:80 [80]]"},
		{"http://192.0.2.1/mcp", Grants{Headers: key}, "plain HTTP"},
		{"http://mcp.test/mcp?key=${K}", Grants{}, "plain HTTP"},
		{"http://mcp.test/", Grants{Headers: []string{"Authorization: written out"}}, "plain HTTP"},
		{"http://mcp.test/${K}", Grants{}, "plain HTTP"},
		{"https://mcp.test/mcp?key=a${K}", Grants{}, "only part of a query parameter"},
		{"https://mcp.test/", Grants{Network: "public"}, "its own host and no other"},
		{"https://mcp.test/", Grants{Network: "none"}, "its own host and no other"},
		{"https://mcp.test/", Grants{Profile: "dev"}, "its own host and no other"},
		{"https://mcp.test/", Grants{Workspace: "/srv/a"}, "no folder"},
		{"https://mcp.test/", Grants{Headers: []string{"A: b\r\nC: d"}}, "on one line"},
		{"https://me:word@mcp.test/", Grants{}, "has a password"},
		{"https://*.test/", Grants{}, "not valid"},
		{"https://mcp.test:99999/", Grants{}, "not valid"},
		{"https://${K}/", Grants{}, "http or https"},
		{"ftp://mcp.test/", Grants{}, "http or https"},
		{"", Grants{Headers: key}, "only for url: servers"},
	} {
		p, _, err := Resolve(Request{URL: c.url, Flags: c.grants})
		if err == nil {
			err = p.CheckRemote()
		}
		got := fmt.Sprint(err)
		if err == nil && len(p.Hosts) == 1 {
			got = fmt.Sprint([]any{p.Hosts[0].Grant, p.Hosts[0].Ports})
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %v: %s, want %s", c.url, c.grants.Flags(), got, c.want)
		}
	}
}

func FuzzStandInsAndURLs(f *testing.F) {
	f.Add("K=api.test:8443,header=x-key")
	f.Add("https://mcp.test:8443/${A}/mcp?key=${B}")
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := ParseStandIn(text); err == nil && s.Port != 0 && s.Port != 443 {
			if again, err := ParseStandIn(s.String()); err != nil || again != s {
				t.Errorf("%q is spelt %q, which reads as %v, %v", text, s, again, err)
			}
		}
		if p, _, err := Resolve(Request{URL: text}); err == nil && text != "" {
			if len(p.Hosts) != 1 || strings.Contains(p.Hosts[0].Name, "*") || len(p.Hosts[0].Ports) != 1 {
				t.Errorf("%q grants %v", text, p.Hosts)
			}
		}
	})
}
