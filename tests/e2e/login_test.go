package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/tests/npm"
)

// An issuer guards a remote server. It takes each refresh token once, and ends the login if it sees one again.
type issuer struct {
	url, page string // page is its login page
	metadata  string // where it says that its server's is

	mu         sync.Mutex
	generation int
	valid      bool // the access token of this generation
	challenge  string
	events     []string
}

func (i *issuer) set(change func()) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	change()
	return strings.Join(i.events, " ")
}

func (i *issuer) token(kind string) string {
	return fmt.Sprintf("%s-0a1B2c3D4e-%d", kind, i.generation)
}

func newIssuer(t *testing.T) *issuer {
	needImage(t, "remote")
	i, server := &issuer{}, streamable(farServer(""), false)
	i.url = "http://127.0.0.1:" + web(t, func(w http.ResponseWriter, r *http.Request) {
		passes := false
		i.set(func() { passes = i.serve(w, r) })
		if passes {
			server.ServeHTTP(w, r)
		}
	})
	i.page, i.metadata = i.url+"/authorize", i.url+"/metadata"
	return i
}

func (i *issuer) serve(w http.ResponseWriter, r *http.Request) (passes bool) {
	answer := func(status int, body object) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, marshal(body))
	}
	switch r.URL.Path {
	case "/mcp":
		if i.valid && r.Header.Get("Authorization") == "Bearer "+i.token("access") {
			return true
		}
		w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+i.metadata+`"`)
		w.WriteHeader(http.StatusUnauthorized)
	case "/metadata":
		answer(200, object{"resource": i.url + "/mcp", "authorization_servers": []string{i.url}, "scopes_supported": []string{"read"}})
	case "/.well-known/oauth-authorization-server":
		answer(200, object{
			"issuer": i.url, "authorization_endpoint": i.page, "token_endpoint": i.url + "/token", "revocation_endpoint": i.url + "/revoke",
			"registration_endpoint": i.url + "/register", "code_challenge_methods_supported": []string{"S256"},
		})
	case "/register":
		i.events = append(i.events, "register")
		answer(201, object{"client_id": "registered"})
	case "/authorize":
		i.challenge, i.events = r.FormValue("code_challenge"), append(i.events, r.FormValue("client_id")+":"+r.FormValue("scope"))
		back := url.Values{"code": {"the-code"}, "state": {r.FormValue("state")}, "iss": {i.url}}
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+back.Encode(), http.StatusFound)
	case "/token":
		sum := sha256.Sum256([]byte(r.FormValue("code_verifier")))
		i.valid = r.FormValue("resource") == i.url+"/mcp" &&
			(base64.RawURLEncoding.EncodeToString(sum[:]) == i.challenge || r.FormValue("refresh_token") == i.token("refresh"))
		i.generation, i.events = i.generation+1, append(i.events, r.FormValue("grant_type"))
		if !i.valid {
			answer(400, object{"error": "invalid_grant"})
			return false
		}
		answer(200, object{"access_token": i.token("access"), "refresh_token": i.token("refresh"), "token_type": "Bearer", "expires_in": 3600})
	case "/revoke":
		i.events = append(i.events, fmt.Sprint("revoke:", r.FormValue("token") == i.token("refresh")))
	default:
		http.NotFound(w, r)
	}
	return false
}

// asFixture returns a script that runs the suite as one of its small programs, on this machine.
func (b *box) asFixture(words string) string {
	self, err := os.ReadFile("/proc/self/exe")
	must(b.t, err)
	program := b.home + "/bin/fixture"
	script := b.write(b.home+"/bin/"+strings.Fields(words)[0], "#!/bin/sh\nexec "+program+" "+words+` "$@"`)
	if !b.exists(program) {
		b.write(program, string(self))
	}
	must(b.t, errors.Join(os.Chmod(program, 0o755), os.Chmod(script, 0o755)))
	return script
}

func TestALoginReachesRunningServersAndSurvivesExpiry(t *testing.T) {
	b := serialBox(t) // a program cannot be run while another test's child holds it open for writing
	i := newIssuer(t)
	b = b.with("BROWSER=" + b.asFixture("browse"))
	b.run("add", "url:"+i.url+"/mcp", "--name", "far", "--yes").ok("needs a login: run mcp-box login far,")
	b.run("call", "far", "greet").fails(125, "can run `mcp-box login far`")
	equal(t, "the login", b.run("login", "far", "--json").ok().json().Get("[scopes,refreshable].@ugly").Raw, `[["read"],true]`)

	peers := []*peer{b.connect("run", "far"), b.connect("run", "far"), b.connect("run", "far")}
	greet := func(n int) { equal(t, "the greeting", peers[n].text("greet", object{"who": "you"}), "hello you") }
	together(len(peers), greet)
	i.set(func() { i.valid = false })
	together(len(peers), greet)
	equal(t, "what the issuer saw", i.set(func() {}), "register registered:read authorization_code refresh_token")

	i.set(func() { i.valid, i.generation, i.events = false, 100, nil })
	contains(t, peers[0].call("greet", nil).Get("error.message").Str, "`mcp-box login far`")
	b.run("login", "far", "--scope", "write").ok()
	greet(0)

	holders := grep(b.home+"/.local", "0a1B2c3D4e")
	if info, err := os.Stat(strings.Join(holders, "")); err != nil || info.Mode() != 0o600 {
		t.Fatalf("the tokens are in %v: %v", holders, err)
	}
	b.sh("true", "--unsafe-mount", "--mount", filepath.Dir(holders[0])).fails(125, "both hidden and mounted")
	b.sh("ls "+b.state()+"; cat "+holders[0], "--unsafe-mount", "--mount", b.state()).exits(1, "audit").lacks("0a1B2c3D4e")
	contains(t, b.run("verify", "far").stdout, "the login: in none of the sandbox's")
	b.write("mcp-box.yaml", "version: 1\nservers: {far: {server: 'url:"+i.url+"/mcp'}}\n")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	b.run("tools", "far", "-f", "mcp-box.yaml").fails(125, "mcp-box login far -f "+b.path("mcp-box.yaml"))

	b.run("logout", "far").ok("logged out")
	contains(t, peers[1].call("greet", nil).Get("error.message").Str, "`mcp-box login far`")
	equal(t, "what the issuer saw next", i.set(func() {}), "refresh_token registered:read write authorization_code revoke:true")
	equal(t, "files with a token", len(grep(b.home+"/.local", "0a1B2c3D4e")), 0)
}

func TestALoginThatIsMissingHoldsUpNeitherServeNorLock(t *testing.T) {
	b := serialBox(t)
	i := newIssuer(t)
	b = b.with("BROWSER=" + b.asFixture("browse"))
	b.run("add", "url:"+i.url+"/mcp", "--name", "far", "--yes").ok()
	b.run("lock").exits(125, "cannot lock far", "mcp-box login far").lacks("revision").lacks("were listed")

	p := b.connect("serve")
	equal(t, "the tools before the login", p.tools(), "")
	p.awaitStderr("mcp-box login far")
	b.run("login", "far").ok()
	contains(t, p.line(), "list_changed")
	eventually(t, time.Minute, "the tools", func() bool { return strings.Contains(p.tools(), "far__greet") })
	p.close()

	b.run("lock").ok("wrote")
	b.run("logout", "far").ok()
	b.run("lock").ok("far keeps the pin that it has", "up to date")
	b.run("lock", "--check").exits(125, "mcp-box login far")
}

func TestARemoteServersKeyStaysOutOfTheSpec(t *testing.T) {
	b := newBox(t)
	needImage(t, "remote")
	server := streamable(farServer(""), false)
	address := "url:http://localhost:" + web(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") != realToken {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		server.ServeHTTP(w, r)
	})
	add := func(b *box, args ...string) result {
		return b.run(append([]string{"add", "--name", "far", "--yes"}, args...)...)
	}
	add(b, address, "--header", "X-Api-Key: "+realToken).exits(2, "single quotes").lacks(realToken)
	add(b, address+"?api_key="+realToken).exits(2, "single quotes").lacks(realToken)
	keyed := []string{address, "--header", "X-Api-Key: ${T}", "--secret", "T=env:T"}
	add(b.with("T=another-token"), keyed...).exits(125, "check the key in its X-Api-Key header")
	add(b, keyed...).ok("it was not tried")
	b.with("T= "+realToken+" ").run("call", "far", "greet", `{"who":"you"}`).prints("hello you")
	b.run("grant", "far", "--revoke", "--secret", "T", "--yes").fails(2, "revoke that --header too")
	b.run("grant", "far", "--revoke", "--secret", "T", "--header", "X-Api-Key", "--yes").ok()
	b.run("check").ok()
}

func TestALoginOnAnotherMachineWithAGivenClient(t *testing.T) {
	b := newBox(t)
	i := newIssuer(t)
	p := b.open("login", "url:"+i.url+"/mcp", "--client-id", "mine", "--no-browser")
	p.awaitStderr("paste the address")
	request, _ := http.NewRequest(http.MethodGet, regexp.MustCompile(`http://\S+`).FindString(p.stderr.String()), nil)
	response, err := http.DefaultTransport.RoundTrip(request)
	must(t, err)
	back := response.Header.Get("Location")
	forged, err := http.Get(strings.Replace(back, "state=", "state=x", 1))
	must(t, err)
	equal(t, "the status for an answer of someone else's", forged.StatusCode, http.StatusBadRequest)
	p.send(request.URL.String())
	p.awaitStderr("not the address that this login ended at")
	p.send(back)
	equal(t, "the status", p.wait(), 0)
	equal(t, "what the issuer saw", i.set(func() {}), "mine:read authorization_code")
	b.run("call", "url:"+i.url+"/mcp", "greet", `{"who":"you"}`).prints("hello you")
}

func TestALoginGoesOnlyWhereItMay(t *testing.T) {
	b := newBox(t)
	i := newIssuer(t)
	login := func(args ...string) result { return b.run(append([]string{"login", "--no-browser"}, args...)...) }
	i.set(func() { i.page = "file://localhost/bin/sh" })
	login("url:"+i.url+"/mcp").fails(125, "not an http or https address")

	// A server that is not on this machine names one of its ports.
	asked := &syncBuffer{}
	local := web(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(asked, r.URL.Path); http.NotFound(w, r) })
	far := append(b.atMCPTest(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "http://localhost:"+local+"/admin", http.StatusFound)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="https://mcp.test/moved"`)
		w.WriteHeader(http.StatusUnauthorized)
	})), "url:https://mcp.test/mcp")
	login(far...).fails(125, "add --allow-host localhost:"+local)
	equal(t, "what the local port was asked", asked.String(), "")
	login(append(far, "--allow-host", "localhost:"+local)...).exits(125)
	equal(t, "what it was asked once it was named", asked.String(), "/admin")
}

func TestImportConvertsRemoteServers(t *testing.T) {
	b := newBox(t)
	i, server := newIssuer(t), streamable(farServer(""), false)
	keyed := "http://localhost:" + web(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") == realToken {
			server.ServeHTTP(w, r)
		}
	})
	file := b.write(b.home+"/.cursor/mcp.json", marshal(object{"mcpServers": object{
		"keyed":   object{"command": "npx", "args": []string{"-y", "mcp-remote", keyed, "--header", "X-Api-Key:${KEY}"}, "env": object{"KEY": realToken}},
		"guarded": object{"command": "npx", "args": []string{"mcp-remote@latest", i.url + "/mcp"}},
		"own":     object{"type": "http", "url": keyed, "headers": object{"X-Api-Key": realToken}},
	}}))
	b.run("import", "--write").ok("works, 2 tools", "mcp-box login guarded", "add --remote", "kept outside the sandbox").lacks(realToken)
	equal(t, "the client's own entry", gjson.Get(b.read(file), "mcpServers.own.url").Str, keyed)
	b.run("import", "--write", "--remote").ok("1 converted").lacks(realToken)
	for _, name := range []string{"keyed", "own"} {
		equal(t, "a call", b.startEntry(b.entryIn(file, "mcpServers."+name)).text("greet", object{"who": name}), "hello "+name)
	}
	equal(t, "the client's file holds the token", strings.Contains(b.read(file), realToken), false)
}

// conform is a client for the conformance suite, and its user, who runs each login that an error names.
func conform(launcher, address string) error {
	given := gjson.Parse(os.Getenv("MCP_CONFORMANCE_CONTEXT"))
	var flags []string
	if os.Getenv("MCP_CONFORMANCE_SCENARIO") == "auth/basic-cimd" {
		flags = []string{"--client-id", "https://conformance-test.local/client-metadata.json"}
	} else if given.Get("client_secret").Exists() {
		_ = os.Setenv("SECRET", given.Get("client_secret").Str)
		flags = []string{"--client-id", given.Get("client_id").Str, "--client-secret", "env:SECRET"}
	}
	for logins := 0; ; logins++ {
		err := useEveryTool(exec.Command(launcher, "run", "url:"+address))
		advice := regexp.MustCompile("`mcp-box login \\S+(?: --scope '(.*)')?`").FindStringSubmatch(fmt.Sprint(err))
		if advice == nil || logins == 2 {
			return err
		}
		login := exec.Command(launcher, append([]string{"login", "url:" + address}, flags...)...)
		if advice[1] != "" {
			login.Args = append(login.Args, "--scope", advice[1])
		}
		if out, err := login.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
}

func useEveryTool(server *exec.Cmd) error {
	ctx := context.Background()
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: object{}}, nil
		},
	})
	session, err := client.Connect(ctx, &mcp.CommandTransport{Command: server, TerminateDuration: time.Minute},
		&mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
	if err != nil {
		return err
	}
	defer session.Close()
	for tool, err := range session.Tools(ctx, nil) {
		if err == nil {
			_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: tool.Name, Arguments: object{"a": 1, "b": 2}})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestConformanceOfTheBridgeAndLogin(t *testing.T) {
	b := serialBox(t) // one scenario times a reconnection
	onlyOnDocker(t)
	need(t, checkout != "", "the checkout")
	needImage(t, "remote")
	suite := npm.Conformance(t)
	b = b.asOurselves().with("BROWSER=" + b.asFixture("browse"))
	client := b.asFixture("conform " + launcher)
	list, _, _ := strings.Cut(b.finish(b.program(suite[0], suite[1], "list", "--client")).ok().stdout, "\nServer")
	var passed int
	var failed []string
	for _, scenario := range regexp.MustCompile(`(?m)^ +- (\S+)`).FindAllStringSubmatch(list, -1) {
		var out bytes.Buffer
		// A scenario may get the port of an earlier one, and must not get its login.
		cmd := b.with("XDG_STATE_HOME="+t.TempDir()).program(suite[0], suite[1], "client", "--command", client, "--scenario", scenario[1], "--timeout", "120000")
		cmd.Stdout, cmd.Stderr = &out, &out
		if cmd.Run() == nil {
			passed++
		} else {
			failed = append(failed, scenario[1])
			t.Logf("%s: %s", scenario[1], out.Bytes()[max(0, out.Len()-1500):])
		}
	}
	slices.Sort(failed)
	equal(t, "the verdicts", fmt.Sprint(passed, failed),
		"22 [auth/2025-03-26-oauth-metadata-backcompat auth/client-credentials-basic auth/client-credentials-jwt auth/cross-app-access-complete-flow]")
}
