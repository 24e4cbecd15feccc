package catalog

import (
	"slices"
	"strings"
	"testing"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
)

func parse(t *testing.T, word string) source.Source {
	t.Helper()
	s, err := kinds.Parse(word)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestEveryEntryIsFoundByEachOfItsNamesAndProposesValidGrants(t *testing.T) {
	all := All()
	if len(all) < 60 {
		t.Errorf("there are only %d entries", len(all))
	}
	for _, e := range all {
		if e.Description == "" || e.Read == "" || !slices.Contains([]string{"called", "listed", "source"}, e.Tried) {
			t.Errorf("%s must say what it is, which version was read, and how far it was tried: %+v", e.Name, e)
		}
		for _, word := range append(e.Also, e.Server) {
			s := parse(t, word)
			if found, _ := Of(s); found.Name != e.Name {
				t.Errorf("%s leads to %q, want %s", word, found.Name, e.Name)
			}
			g := e.Propose(s, policy.Grants{})
			if _, _, err := policy.Resolve(policy.Request{Flags: g}); err != nil {
				t.Errorf("%s: %v", e.Name, err)
			}
			for _, host := range e.Telemetry {
				if policy.Covers(g.AllowHosts, host) {
					t.Errorf("%s is given its telemetry host %s", e.Name, host)
				}
			}
		}
	}
}

func TestAnyVersionMatchesButNoOtherPackage(t *testing.T) {
	for word, want := range map[string]string{
		"npm:@playwright/mcp@0.0.1": "playwright", "pypi:mcp_server_time==1.0": "time", "image:mcp/notion:latest": "notion",
		"npm:@other/mcp": "", "npm:mcp-server-time": "", "image:other.example/mcp/notion": "",
	} {
		if e, _ := Of(parse(t, word)); e.Name != want {
			t.Errorf("%s leads to %q, want %q", word, e.Name, want)
		}
	}
}

func TestTheUsersGrantsTakePrecedence(t *testing.T) {
	e := Entry{Server: "npm:a", Hosts: []string{"a.example"}, Project: "rw", State: true, Env: map[string]string{"K": "theirs"}}
	for _, tc := range []struct {
		given policy.Grants
		want  string
	}{
		{policy.Grants{}, "--project rw --allow-host a.example --state --env K=theirs"},
		{policy.Grants{Network: "none", Workspace: "/w", Env: []string{"K=mine"}}, "--workspace /w --network none --state --env K=mine"},
		{policy.Grants{Profile: "readonly"}, "--profile readonly --project ro --env K=theirs"},
	} {
		got, want := e.Propose(parse(t, "npm:a"), tc.given).Flags(), strings.Fields(tc.want)
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("got %q, want %s", got, tc.want)
		}
	}
}

func TestASecretIsSentOnlyToHostsThatItsEntryGrants(t *testing.T) {
	for _, e := range All() {
		for key, v := range e.Secrets {
			kind, place, placed := strings.Cut(v.Sent, ":")
			if _, err := policy.ParseStandIn(key + "=a.test," + kind + "=" + place); placed && err != nil {
				t.Errorf("%s: %v", e.Name, err)
			}
			for _, host := range v.Hosts {
				if !policy.Covers(e.Hosts, host) {
					t.Errorf("%s sends %s to %s, which it is not granted", e.Name, key, host)
				}
			}
		}
	}
}
