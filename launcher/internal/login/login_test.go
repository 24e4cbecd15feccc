package login

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

func accountFor(t *testing.T, address string, hosts ...string) *Account {
	p, _, err := policy.Resolve(policy.Request{URL: address, Flags: policy.Grants{AllowHosts: hosts}})
	if err != nil {
		t.Fatal(err)
	}
	return Open("key", "mcp-box login it", p, nil)
}

// Nothing is dialled here. "public" leaves the address to the gate's own check, which refuses a private one.
func TestWhereALoginMayGo(t *testing.T) {
	for _, c := range []struct{ server, granted, address, want string }{
		{"https://mcp.test/", "", "https://issuer.test/", "public"},
		{"https://mcp.test/", "", "https://mcp.test:8443/", "named"},
		{"https://mcp.test/", "issuer.test", "https://issuer.test/", "named"},
		{"https://mcp.test/", "*.test", "https://issuer.test/", "public"},
		{"https://mcp.test/", "", "http://issuer.test/", "does not use https"},
		{"https://mcp.test/", "issuer.test", "http://issuer.test/", "does not use https"},
		{"https://mcp.test/", "", "http://localhost:8080/", "add --allow-host localhost:8080"},
		{"https://mcp.test/", "", "https://a.localhost/", "private name"},
		{"https://mcp.test/", "", "https://intranet/", "private name"},
		{"https://mcp.test/", "", "http://127.0.0.1:8080/", "did not name"},
		{"https://mcp.test/", "", "https://169.254.169.254/", "did not name"},
		{"https://mcp.test/", "", "https://[::ffff:10.0.0.1]/", "did not name"},
		{"https://mcp.test/", "", "https://0x7f.1/", "not a host name"},
		{"https://mcp.test/", "mcp.test:443=127.0.0.1:1", "http://127.0.0.1:2/", "did not name"},
		{"https://mcp.test/", "localhost:8080", "http://127.0.0.1:8080/", "named"},
		{"https://mcp.test/", "localhost:8080", "http://localhost:8081/", "private name"},
		{"https://mcp.test/", "issuer.invalid=10.0.0.1:443", "https://10.0.0.1/", "named"},
		{"http://localhost:1/", "", "http://127.0.0.1:2/", "named"},
		{"http://127.0.0.1:1/", "", "http://localhost:2/", "named"},
		{"http://localhost:1/", "", "https://10.0.0.1/", "did not name"},
		{"https://mcp.test/", "", "file:///etc/passwd", "not an http or https address"},
		{"https://mcp.test/", "", "vscode://issuer.test/", "not an http or https address"},
		{"https://mcp.test/", "", "https:-flag", "not a host name"},
	} {
		r := accountFor(t, c.server, strings.Fields(c.granted)...).reach
		u, _ := url.Parse(c.address)
		err := r.check(u)
		got := fmt.Sprint(err)
		if err == nil {
			p, name, _ := r.route(u.Hostname(), portOf(u))
			_, named := p.Named(name, portOf(u))
			got = map[bool]string{true: "named", false: "public"}[named]
		}
		if got != c.want && (err == nil || !strings.Contains(got, c.want)) {
			t.Errorf("%s with %q names %s: %s, want %s", c.server, c.granted, c.address, got, c.want)
		}
	}
}

func TestATokenIsOnlyForTheServersOwnAddress(t *testing.T) {
	server, _ := url.Parse("https://mcp.test/team/mcp?a=b")
	for resource, want := range map[string]bool{
		"https://mcp.test": true, "https://MCP.test:443/team/": true, "https://mcp.test/team/mcp": true,
		"https://mcp.test/te": false, "https://mcp.test/other": false, "https://other.test/team/mcp": false, "http://mcp.test": false,
	} {
		if covers(resource, server) != want {
			t.Errorf("%s: want %v", resource, want)
		}
	}
}

const version1 = `{"v":1,"id":"0123456789ab","resource":"https://mcp.test/mcp","issuer":"ISSUER",` +
	`"client":{"id":"me","secret":"word","in_header":true,"redirect_uri":"http://127.0.0.1:1/callback","given":false},` +
	`"token_url":"ISSUER/token","revoke_url":"","scopes":["read"],"access_token":"access-0","refresh_token":"refresh-0",` +
	`"stale_at":"2026-01-01T00:00:00Z"}`

func withVersion1(t *testing.T, issuer http.HandlerFunc) func() *Account {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	server := httptest.NewServer(issuer)
	t.Cleanup(server.Close)
	open := func() *Account { return accountFor(t, server.URL+"/mcp") }
	if err := state.Write(open().path, strings.ReplaceAll(version1, "ISSUER", server.URL)); err != nil {
		t.Fatal(err)
	}
	return open
}

func TestManyLaunchersSpendARefreshTokenOnce(t *testing.T) {
	var spent atomic.Int32
	open := withVersion1(t, func(w http.ResponseWriter, r *http.Request) {
		user, word, _ := r.BasicAuth()
		n := spent.Add(1)
		if got := fmt.Sprintln(user, word, r.FormValue("grant_type"), r.FormValue("refresh_token"), r.FormValue("resource")); got !=
			fmt.Sprintf("me word refresh_token refresh-%d https://mcp.test/mcp\n", n-1) {
			t.Errorf("refresh %d: %s", n, got)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"access-%d","refresh_token":"refresh-%[1]d","expires_in":3600}`, n)
	})
	for _, step := range []struct{ rejected, want string }{{"", "access-1"}, {"access-0", "access-1"}, {"access-1", "access-2"}} {
		var all sync.WaitGroup
		for range 8 {
			all.Go(func() {
				a := open()
				a.Rejected(step.rejected)
				if token, err := a.Token(context.Background()); token != step.want || err != nil {
					t.Errorf("after %q: %q, %v", step.rejected, token, err)
				}
			})
		}
		all.Wait()
	}
	if info, err := os.Stat(open().path); err != nil || info.Mode() != 0o600 || open().ID() != "0123456789ab" {
		t.Errorf("the file is %v, %v, of the login %s", info, err, open().ID())
	}
}

func TestOnlyTheIssuersNoEndsALogin(t *testing.T) {
	var status atomic.Int32
	open := withVersion1(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(int(status.Load()))
		_, _ = io.WriteString(w, map[int32]string{400: `{"error":"invalid_grant"}`, 503: `{"error":"busy","error_description":"refresh-0"}`}[status.Load()])
	})
	status.Store(503)
	if _, err := open().Token(context.Background()); !strings.Contains(fmt.Sprint(err), "503 busy; if that goes on, the user can run `mcp-box login it`") ||
		strings.Contains(err.Error(), "refresh-0") || open().Secrets()[1] != "refresh-0" {
		t.Errorf("a busy issuer gave %v, and left %q", err, open().Secrets())
	}
	status.Store(400)
	if token, err := open().Token(context.Background()); token != "" || err != nil || open().Secrets()[1] != "" {
		t.Errorf("a refusal gave %q, %v, and left %q", token, err, open().Secrets())
	}
}

func TestARefreshHasTheHostsOfItsLogin(t *testing.T) {
	a := withVersion1(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "access_token=access-1") })()
	s, _ := a.read()
	far := accountFor(t, "https://mcp.test/mcp")
	if _, err := far.Token(context.Background()); !strings.Contains(fmt.Sprint(err), "did not name") {
		t.Errorf("without the host: %v", err)
	}
	s.Hosts = []string{strings.Replace(s.Issuer, "http://127.0.0.1", "localhost", 1)}
	_ = far.write(s)
	if token, err := far.Token(context.Background()); token != "access-1" {
		t.Errorf("with it: %q, %v", token, err)
	}
}

func TestANewerOrDamagedFile(t *testing.T) {
	a := withVersion1(t, nil)()
	for text, want := range map[string]string{`{"v":2,"client":"new"}`: "upgrade mcp-box", `{"v":1,"access_token":"a`: "<nil>"} {
		_ = state.Write(a.path, text)
		if token, err := a.Token(context.Background()); token != "" || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %q, %v", text, token, err)
		}
	}
}
