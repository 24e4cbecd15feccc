package e2e

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/tests/npm"
)

func tokenOf(name string) string { return "the-long-token-of-" + name }

// An endpoint is mcp-box serve on a port of loopback, with the tokens red and blue.
type endpoint struct {
	*peer
	url    string
	client *http.Client
}

func (b *box) listen(flags ...string) *endpoint {
	b.t.Helper()
	args := slices.Concat(serveArgs, []string{"--listen", "127.0.0.1:0"}, flags)
	for _, name := range []string{"red", "blue"} {
		args = append(args, "--token", name+"=file:"+b.write("w/"+name, "\ufeff"+tokenOf(name)+"\r\n"))
	}
	cmd := exec.CommandContext(b.t.Context(), launcher, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = b.dir, b.env, &syscall.SysProcAttr{Credential: b.as}
	e := &endpoint{peer: b.attach(cmd), client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}}
	e.awaitStderr("/mcp\n")
	e.url = regexp.MustCompile(`https?://[\d.:]+`).FindString(e.stderr.String())
	return e
}

// send returns the response, and its last message. headers are names and values.
func (e *endpoint) send(method, path, body string, headers ...string) (*http.Response, gjson.Result) {
	request, _ := http.NewRequestWithContext(e.t.Context(), method, e.url+path, strings.NewReader(body))
	headers = append([]string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream"}, headers...)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response, err := e.client.Do(request)
	if err != nil {
		e.t.Error(err)
		return &http.Response{}, gjson.Result{}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	events := strings.Split("\ndata: "+string(text), "\ndata: ")
	return response, gjson.Parse(events[len(events)-1])
}

func (e *endpoint) status(method, path, body string, headers ...string) int {
	response, _ := e.send(method, path, body, headers...) //nolint:bodyclose // send has
	return response.StatusCode
}

// session shakes hands, and returns the headers of the session.
func (e *endpoint) session(token, path string) []string {
	headers := []string{"Authorization", "Bearer " + tokenOf(token)}
	response, reply := e.send("POST", path, initialize, headers...) //nolint:bodyclose // send has
	contains(e.t, reply.Raw, `"result"`)
	headers = append(headers, "Mcp-Session-Id", response.Header.Get("Mcp-Session-Id"))
	equal(e.t, "a notification's status", e.status("POST", path, initialized, headers...), 202)
	return headers
}

func (e *endpoint) call(session []string, path, tool string, arguments object) gjson.Result {
	body := `{"jsonrpc":"2.0","id":1,"method":"tools/call",` + "\r\n" + `"params":{` + strings.Join(callParams(tool, arguments), ",") + "}}"
	_, reply := e.send("POST", path, body, session...) //nolint:bodyclose // send has
	return reply
}

func (e *endpoint) stop() {
	must(e.t, e.cmd.Process.Signal(syscall.SIGTERM))
	equal(e.t, "the exit status", e.wait(), 143)
}

// open returns a proxy that adds a token, for clients that cannot.
func (e *endpoint) open() string {
	target, _ := url.Parse(e.url)
	proxy := httptest.NewServer(&httputil.ReverseProxy{FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		if r.Out.Host = r.In.Host; r.Out.Body != nil { // or Go closes it under the proxy when an answer comes at once
			body, _ := io.ReadAll(r.Out.Body)
			r.Out.Body = io.NopCloser(bytes.NewReader(body))
		}
		r.Out.Header.Set("Authorization", "Bearer "+tokenOf("red"))
	}})
	e.t.Cleanup(func() { proxy.CloseClientConnections(); proxy.Close() })
	return proxy.URL
}

func TestHTTPAdmitsOnlyItsOwnClients(t *testing.T) {
	b := newBox(t)
	b.talkers("a")
	listen := func(words ...string) result { return b.run(slices.Concat(serveArgs, []string{"--listen"}, words)...) }
	listen("127.0.0.1:0").fails(2, "needs a token")
	listen("127.0.0.1:0", "--token", "a-token-in-the-open-by-mistake").lacks("by-mistake").fails(2, "NAME=SOURCE")
	listen("127.0.0.1:0", "--token", "me=file:"+b.write("short", "short")).fails(2, "at least 16")
	listen("0.0.0.0:0", "--token", "me=file:"+b.write("long", tokenOf("me"))).fails(2, "--tls-cert")
	listen("127.0.0.1:0", "--token", "me=file:long", "--origin", "chat.test").fails(2, "https://")

	e := b.listen("--hostname", "box.test:8811", "--origin", "https://Chat.test:443/", "--max-sessions", "4")
	red := []string{"Authorization", "Bearer " + tokenOf("red")}
	for _, c := range []struct {
		want    int
		headers []string
	}{
		{401, []string{"Authorization", ""}}, {401, []string{"Authorization", "Bearer " + tokenOf("green")}},
		{401, []string{"Authorization", tokenOf("red")}},
		{403, []string{"Host", "evil.test"}}, {200, []string{"Host", "box.test:80"}},
		{403, []string{"Origin", "https://evil.test"}}, {403, []string{"Origin", "null"}},
		{403, []string{"Origin", "http://localhost.evil.test"}},
		{200, []string{"Origin", "https://chat.test"}}, {200, []string{"Origin", "http://localhost:6274"}},
		{415, []string{"Content-Type", "text/plain"}},
	} {
		equal(t, fmt.Sprint("the status with ", c.headers), e.status("POST", "/mcp", initialize, slices.Concat(red, c.headers)...), c.want)
	}
	equal(t, "a token in the query", e.status("POST", "/mcp?access_token="+tokenOf("red"), initialize), 401)
	equal(t, "the health check", e.status("GET", "/healthz", ""), 200)
	equal(t, "an unknown server", e.status("POST", "/b/mcp", initialize, red...), 404)
	equal(t, "a stream with no session", e.status("GET", "/mcp", "", red...), 405)
	equal(t, "a request with no session", e.status("POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"ping"}`, red...), 400)
	equal(t, "a repeated key", e.status("POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"ping","Method":"x"}`, red...), 400)
	equal(t, "a huge body", e.status("POST", "/mcp", strings.Repeat(" ", 16<<20)+initialize, red...), 413)

	last := e.session("red", "/a/mcp")
	equal(t, "one session too many", e.status("POST", "/mcp", initialize, red...), 429)
	e.session("blue", "/mcp")
	equal(t, "another token in the session", e.status("DELETE", "/a/mcp", "", slices.Concat(last, []string{"Authorization", "Bearer " + tokenOf("blue")})...), 404)
	equal(t, "its own", e.status("DELETE", "/a/mcp", "", last...), 204)
	equal(t, "an ended session", e.status("POST", "/a/mcp", initialized, last...), 404)

	modern := `{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"name":"a__do","arguments":{"what":"who"},` + modernMeta + `}}`
	headers := slices.Concat(red, []string{"Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name"})
	equal(t, "a header that differs from the body", e.status("POST", "/mcp", modern, append(headers, "a__other")...), 400)
	_, reply := e.send("POST", "/mcp", modern, append(headers, "a__do")...) //nolint:bodyclose // send has
	contains(t, reply.Raw, `"id":"x"`, "a do")
	e.stop()
	equal(t, "containers left", len(b.containers()), 0)
}

func TestEachTokenHasItsOwnSandboxesStateAndRecords(t *testing.T) {
	b := newBox(t)
	b.write("w/plain", "readable")
	b.write("mcp-box.yaml", "version: 1\nservers:\n  a: {server: '"+fixtureImage(t, nil)+"', args: [talk], state: true, workspace: ./w, mounts: ['./w:/ro']}\n")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	borrowed := httptest.NewTLSServer(nil) // for its certificate, which is for loopback
	borrowed.Close()
	key, err := x509.MarshalPKCS8PrivateKey(borrowed.TLS.Certificates[0].PrivateKey)
	must(t, err)
	e := b.listen("--max-sandboxes", "1",
		"--tls-cert", b.write("cert", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: borrowed.Certificate().Raw}))),
		"--tls-key", b.write("w/key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))))
	e.client = borrowed.Client()
	text := func(session []string, arguments object) string {
		return column(e.call(session, "/a/mcp", "do", arguments).Get("result.content").Array(), "text")
	}
	red, blue, mark := e.session("red", "/a/mcp"), e.session("blue", "/a/mcp"), object{"what": "mark", "path": "$HOME/marks"}
	equal(t, "the marks", fmt.Sprint(text(red, mark), ",", text(red, mark), ",", text(blue, mark)), "x,xx,x")
	equal(t, "the counts", text(red, what("count"))+text(blue, what("count")), "11")
	contains(t, text(red, object{"what": "read", "path": "/workspace/plain"}), "readable")
	for _, name := range []string{"blue", "key"} {
		contains(t, text(red, object{"what": "read", "path": "/workspace/" + name}), "permission denied")
		contains(t, text(red, object{"what": "read", "path": "/ro/" + name}), "permission denied")
	}

	equal(t, "another session of the token", text(e.session("red", "/a/mcp"), mark), "xxx")
	equal(t, "containers, at one for each token", len(b.containers()), 2)
	contains(t, text(red, what("count")), "1 ", lostNote, "1 may run at once")
	equal(t, "the other token's count", text(blue, what("count")), "2")
	equal(t, "the tokens of the calls", strings.Count(column(b.records("call"), "token"), "blue"), 3)
	equal(t, "files that hold a token", fmt.Sprint(grep(b.state(), tokenOf("red"))), "[]")
	b.run("logs").ok("a for red", "a for blue")
	b.run("ps").ok("a for red", "a for blue")
}

func TestNoMountShowsAToken(t *testing.T) {
	b := newBox(t)
	b.write("w/plain", "readable")
	b.write("mcp-box.yaml", fmt.Sprintf(`{version: 1, servers: {folder: {server: %q, args: [talk], mounts: ["./w:/w"]},
		file: {server: %[1]q, args: [talk], mounts: ["./w/blue:/w/blue"]}}}`, fixtureImage(t, nil)))
	b.run("allow", "-f", "mcp-box.yaml").ok()
	e := b.listen()
	red := e.session("red", "/mcp")
	contains(t, e.call(red, "/mcp", "folder__do", object{"what": "read", "path": "/w/plain"}).Raw, "readable")
	contains(t, e.call(red, "/mcp", "folder__do", object{"what": "read", "path": "/w/blue"}).Raw, "permission denied")
	contains(t, e.call(red, "/mcp", "file__do", object{"what": "read", "path": "/w/blue"}).Raw, "refusing to mount")
}

func TestASilentServerDoesNotTakeEverySandbox(t *testing.T) {
	b := newBox(t)
	b.talkers("mute mute", "good")
	e := b.listen("--max-sandboxes", "3")
	together(5, func(int) {
		contains(t, e.call(e.session("red", "/mcp"), "/mcp", "good__do", what("who")).Raw, "good do")
	})
	equal(t, "starts of the silent one", strings.Count(column(b.records("start"), "server"), "mute"), 1)
}

func TestABrokenDefaultSpecBringsBackNoGrant(t *testing.T) {
	b := newBox(t)
	path := b.write(b.home+"/.config/mcp-box/mcp-box.yaml", b.talkersSpec("a"))
	e := b.listen("-f", path)
	session, lazy := e.session("red", "/a/mcp"), b.connect("run", "a", "--idle", "1s")
	contains(t, e.call(session, "/a/mcp", "do", what("who")).Raw, "a do")
	equal(t, "who answers", lazy.text("do", what("who")), "a do")
	e.status("DELETE", "/a/mcp", "", session...)
	b.write(path, strings.Replace(b.talkersSpec("a", "b"), "state: true", "deny-tools: [do]", 1))
	eventually(t, time.Minute, "the change applies", func() bool {
		return e.status("GET", "/b/mcp", "", "Authorization", "Bearer "+tokenOf("red")) == 405
	})
	b.write(path, "version: 1\nsevers:")
	e.awaitStderr("stay as they were")
	b.awaitSleep()
	contains(t, e.call(e.session("red", "/a/mcp"), "/a/mcp", "do", what("who")).Raw, "not available")
	contains(t, lazy.call("do", what("who")).Get("error.message").Str, "severs")
}

func TestIdleSessionsExpire(t *testing.T) {
	b := newBox(t)
	b.talkers("a")
	e := b.listen("--session-idle", "3s")
	session := e.session("red", "/mcp")
	contains(t, e.call(session, "/mcp", "a__do", object{"what": "nap", "ms": 5500, "say": "woke"}).Raw, "woke")
	eventually(t, time.Minute, "the session ends", func() bool { return len(b.records("end")) == 1 })
	equal(t, "containers left", len(b.containers()), 0)
	equal(t, "the status", e.status("POST", "/mcp", initialized, session...), 404)
}

func TestTheOfficialClientWorksOverHTTPInBothEras(t *testing.T) {
	b := newBox(t)
	b.talkers("old", "new modern")
	address := b.listen().open()
	for _, c := range []struct{ version, path, tool string }{
		{"", "/mcp", "old__do"}, {"", "/mcp", "new__do"}, {"", "/old/mcp", "do"}, {"", "/new/mcp", "do"},
		{"2025-11-25", "/mcp", "old__do"}, {"2025-11-25", "/mcp", "new__do"}, {"2025-11-25", "/old/mcp", "do"},
	} {
		progress := make(chan any, 1)
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
			ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				return &mcp.ElicitResult{Action: "decline"}, nil
			},
			ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { progress <- r.Params.ProgressToken },
			ToolListChangedHandler:      func(context.Context, *mcp.ToolListChangedRequest) {},
		}).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: address + c.path}, &mcp.ClientSessionOptions{ProtocolVersion: c.version})
		must(t, err)
		equal(t, fmt.Sprint(c, " is modern"), session.InitializeResult().ProtocolVersion == "2026-07-28", c.version == "" && c.path != "/old/mcp")
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: c.tool, Arguments: what("elicitation/create")})
		must(t, err)
		contains(t, marshal(result), "decline")
		_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: c.tool, Arguments: what("notify"), Meta: mcp.Meta{"progressToken": "mine"}})
		must(t, err)
		eventually(t, time.Minute, fmt.Sprint(c, " has progress"), func() bool { return len(progress) > 0 })
		equal(t, "the progress token", <-progress, any("mine"))
		tools, err := session.ListTools(t.Context(), nil)
		must(t, err)
		contains(t, marshal(tools), `"`+c.tool+`"`)
		must(t, session.Close())
	}
}

func TestConformanceIsTheSameAsWithoutTheSandbox(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	need(t, checkout != "", "the checkout")
	suite, server := npm.Conformance(t), b.mkdir("server")+"/everything"
	if out, err := exec.Command("go", "build", "-o", server, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	summary := func(url string) string {
		cmd := exec.CommandContext(t.Context(), suite[0], suite[1], "server", "--url", url, "--suite", "active")
		cmd.Dir = t.TempDir()
		out, _ := cmd.CombinedOutput()
		t.Logf("%s", out[max(0, len(out)-3000):])
		return strings.Join(regexp.MustCompile(`(?m)^[✓✗] [\w-]+: .*`).FindAllString(string(out), -1), "\n")
	}

	free := httptest.NewServer(nil)
	free.Close()
	direct := exec.CommandContext(t.Context(), server, "-stateless=false", "-http", free.Listener.Addr().String())
	must(t, direct.Start())
	t.Cleanup(func() { _ = direct.Wait() })
	eventually(t, time.Minute, "the server listens", func() bool {
		response, err := http.Head(free.URL)
		return err == nil && response.Body.Close() == nil
	})
	want := summary(free.URL + "/mcp")
	if strings.Count(want, "✓") < 25 {
		t.Fatalf("the suite did not run:\n%s", want)
	}
	b.write("mcp-box.yaml", "version: 1\nservers: {everything: {server: 'script:./server/everything'}}\n")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	equal(t, "the verdicts", summary(b.listen("--max-sandboxes", "4").open()+"/everything/mcp"), want)
}

func TestStressHTTPSessionsWithRandomKills(t *testing.T) {
	b := serialBox(t)
	servers, sessions, calls := size(4, 20), size(10, 200), size(4, 5)
	var entries []string
	for i := range servers {
		entries = append(entries, fmt.Sprint("s", i))
	}
	b.talkers(entries...)
	e := b.listen("--max-sandboxes", fmt.Sprint(size(4, 16)))
	files := func() int {
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", e.cmd.Process.Pid))
		return len(open)
	}
	before := files()
	killing, stopKilling := context.WithCancel(t.Context())
	var kills, answers, failures atomic.Int32
	go func() {
		for random := rand.New(rand.NewPCG(1, 0)); killing.Err() == nil; time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond) {
			if all := b.containers(); len(all) > 0 && docker.ContainerKill(killing, all[random.IntN(len(all))], "KILL") == nil {
				kills.Add(1)
			}
		}
	}()
	together(sessions, func(i int) {
		random, session := rand.New(rand.NewPCG(2, uint64(i))), e.session([]string{"red", "blue"}[i%2], "/mcp")
		for n := range calls {
			say := fmt.Sprint("answer ", i, " ", n)
			reply := e.call(session, "/mcp", fmt.Sprintf("s%d__do", (i+n/2)%servers), object{"what": "nap", "ms": random.IntN(600), "say": say})
			if reply.Get("result.content.0.text").Str == say {
				answers.Add(1)
			} else if failures.Add(1); !strings.HasPrefix(reply.Get("error.message").Str, "mcp-box: ") {
				t.Errorf("%s was lost: %q", say, reply.Raw)
			} else {
				t.Logf("%.150s", reply.Get("error.message").Str)
			}
		}
		equal(t, "the status of a session's end", e.status("DELETE", "/mcp", "", session...), 204)
	})
	stopKilling()
	t.Logf("%d answers and %d errors, with %d kills in %d starts; peak memory %d MiB", answers.Load(), failures.Load(), kills.Load(), b.starts(), e.peakMiB())
	if kills.Load() == 0 || answers.Load() < failures.Load() {
		t.Error("too few kills or answers to show anything")
	}
	e.client.CloseIdleConnections()
	eventually(t, 2*time.Minute, "nothing is left, while it still serves", func() bool {
		return len(b.containers()) == 0 && len(b.records("end")) == len(b.logFiles()) && files() <= before
	})
	e.stop()
	for _, folder := range []string{"live", "lazy"} {
		left, _ := os.ReadDir(b.state(folder))
		equal(t, "files left in "+folder, len(left), 0)
	}
}
