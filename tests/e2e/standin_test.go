package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/net/websocket"
)

const realToken = "ghp_Zq7Rk2Wm9xTb4Lc8Hd3Vn6Js1"

// tokenAPI answers only to the real token, wherever that is, and repeats it.
func tokenAPI(files string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "welcome ", realToken) })
	mux.HandleFunc("/large", func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		for chunk := make([]byte, 1<<20); n > 0; n -= 1 << 20 {
			_, _ = w.Write(chunk)
		}
	})
	mux.Handle("/socket", websocket.Server{Handler: func(conn *websocket.Conn) {
		var text string
		_ = websocket.Message.Receive(conn, &text)
		_ = websocket.Message.Send(conn, text+" "+realToken)
		_ = websocket.Message.Receive(conn, &text)
	}})
	mux.Handle("/", http.FileServer(http.Dir(files)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		if r.Header.Get("Authorization") != "Bearer "+realToken && password != realToken && r.URL.Query().Get("key") != realToken {
			w.Header().Set("WWW-Authenticate", "Basic")
			http.Error(w, "not the token", http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// withToken grants api.test and other.test, which are one mock, and a stand-in for the first.
func (b *box) withToken(place string) []string {
	port, ca := signedWeb(b.t, tokenAPI(b.dir))
	return []string{
		"--allow-host", "api.test:443=127.0.0.1:" + port, "--allow-host", "other.test:443=127.0.0.1:" + port,
		"--ca-file", b.write(b.home+"/ca.pem", ca), "--secret", "TOKEN=file:" + b.write(b.home+"/token", realToken+"\r\n"),
		"--secret-for", "TOKEN=api.test" + place,
	}
}

// welcomed checks for an answer to the real token, in which that was turned back and not merely masked.
func (r result) welcomed() result {
	r.t.Helper()
	return r.ok("welcome ghp_").lacks(realToken).lacks("masked")
}

func TestASandboxHoldsOnlyAStandIn(t *testing.T) {
	b := newBox(t)
	grants := b.withToken("")
	held := func(grants []string) string {
		decoded, _ := base64.StdEncoding.DecodeString(b.sh(`printf %s "$TOKEN" | base64`, grants...).ok().stdout)
		return string(decoded)
	}
	equal(t, "a plain secret, encoded", held(grants[:len(grants)-2]), realToken)
	first, second := held(grants), held(grants)
	if first == realToken || first == second || len(first) != len(realToken) || !strings.HasPrefix(first, "ghp_") {
		t.Errorf("the stand-ins are %s and %s", first, second)
	}

	const curl = `curl -sS -H "Authorization: Bearer $TOKEN" `
	b.sh(curl+`https://api.test/'?private=1' -w ' %{http_version}' --http1.1`, grants...).welcomed().ok(" 1.1")
	b.sh(curl+`https://api.test/ -w ' %{http_version}'`, grants...).welcomed().ok(" 2")
	b.sh(curl+`https://api.test/ -H 'Host: other.test'`, grants...).ok("names another host")
	b.sh(`curl -sS -H "X-Token: $TOKEN" "https://api.test/?key=$TOKEN"`, grants...).ok("not the token", "header=X-Token")
	b.sh(curl+`https://other.test/ -v`, grants...).ok("not the token", "issuer: CN=test CA")
	b.sh(curl+`https://api.test/`, slices.Delete(slices.Clone(grants), 4, 6)...).ok("--ca-file").lacks("welcome")

	responses := b.records("response")
	equal(t, "the records of responses", len(responses), 4)
	for _, status := range []string{"200", "401", "0"} {
		contains(t, column(responses, "[method,host,path,status]"), `["GET","api.test","/",`+status+`]`)
	}
	equal(t, "files with the token or the query", fmt.Sprint(grep(b.state(), realToken), len(grep(b.state(), `?private`))), "[] 1")
	b.run("logs", "shell").ok("GET api.test:443/ 200")
}

func TestProgramsWorkWithAStandIn(t *testing.T) {
	b := newBox(t)
	needImage(t, "python")
	git := needProgram(t, "git")
	for _, args := range [][]string{{"init", "-q"}, {"-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm", "the commit", "--allow-empty"}, {"update-server-info"}} {
		b.with("PATH=" + os.Getenv("PATH")).finish(b.program(git, args...)).ok()
	}
	grants := append(b.withToken(""), "--secret-for", "TOKEN=api.test,query=key")
	on := func(base string, words ...string) result {
		return b.run(slices.Concat([]string{"run", "shell", "--base", base}, grants, []string{"--"}, words)...)
	}
	b.sh(`git clone -q https://me:$TOKEN@api.test/.git r && git -C r log --format=%s`, grants...).prints("the commit")
	b.run(b.tool(grants, "get", "https://api.test/?key=${mcp-box:TOKEN}")...).welcomed()
	on("node", "node", "-e", `fetch("https://api.test/", {headers: {Authorization: "Bearer " + process.env.TOKEN}}).then(r => r.text()).then(console.log)`).welcomed()
	on("node", "node", "--experimental-websocket", "-e", `const s = new WebSocket("wss://api.test/socket?key=" + process.env.TOKEN);
		s.onopen = () => s.send("welcome"); s.onmessage = m => { console.log(m.data); process.exit() }`).welcomed()
	on("python", "python3", "-c", `import os, urllib.request as u
print(u.urlopen(u.Request("https://api.test/", headers={"Authorization": "Bearer " + os.environ["TOKEN"]})).read())`).welcomed()
}

func TestRealPackagesThatAskCertifiWorkWithAStandIn(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	b = b.withRealFetch()
	const program = `import certifi, httpx, os, ssl
print(httpx.get("https://api.test/", verify=ssl.create_default_context(cafile=certifi.where()), trust_env=False,
    headers={"Authorization": "Bearer " + os.environ["TOKEN"]}).text)`
	b.run(slices.Concat([]string{"run", "pypi:mcp-server-fetch"}, b.withToken(""), []string{"--exec", "--", "python3", "-c", program})...).welcomed()
}

func TestLargeBodiesWithAStandInStayFlat(t *testing.T) {
	b := newBox(t)
	p := b.connect(append([]string{"run", "shell"}, b.withToken("")...)...)
	const curl = `curl -sS -H "Authorization: Bearer $TOKEN" https://api.test/`
	contains(t, p.text("run_command", object{"command": curl}), "welcome")
	p.staysFlat(func() {
		contains(t, p.text("run_command", object{"command": "head -c 200M /dev/zero | " + curl + "large -T - | wc -c", "timeout_seconds": 120}), fmt.Sprint(200<<20))
	})
}

func TestAStandInOverPlainHTTPAndThroughAProxy(t *testing.T) {
	b := newBox(t)
	plain := web(t, tokenAPI(b.dir).ServeHTTP)
	secure, ca := signedWeb(t, tokenAPI(b.dir))
	b, _, refused := b.behindMocks(map[string]string{"api.test:443": secure, "api.test:80": plain, "api.test:8080": plain})
	curl := func(url, host string, more ...string) result {
		return b.with("T="+realToken).sh(`curl -sS -H "Authorization: Bearer $TOKEN" `+url,
			append(more, "--secret", "TOKEN=env:T", "--secret-for", "TOKEN="+host, "--ca-file", b.write("ca.pem", ca))...)
	}
	curl("https://api.test", "api.test", "--allow-host", "api.test").welcomed()
	curl("http://api.test", "api.test", "--allow-host", "api.test").prints("not the token")
	curl("http://api.test:8080", "api.test:8080", "--allow-host", "api.test:8080").ok("never sent over plain HTTP")
	curl("http://127.0.0.1:"+plain, "localhost", "--allow-host", "localhost:"+plain).welcomed()
	curl("https://api.test", "api.test", "--network", "public").fails(2, "not granted by name; add --allow-host api.test")
	equal(t, "the hosts that were dialled and have no mock", refused.String(), "")
}

func TestVerifyLooksForTheRealValue(t *testing.T) {
	b := newBox(t)
	grants := b.withToken("")
	verify := func(more ...string) result { return b.run(slices.Concat([]string{"verify", "shell"}, grants, more)...) }
	found := func(r result) gjson.Result { return r.json().Get(`checks.#(name=="real-secrets")`) }
	b.write("notes/old.txt", strings.Repeat("x", 256<<10+20)+realToken)
	contains(t, found(verify("--json")).Raw, "true", "TOKEN: in none of the sandbox's")
	contains(t, found(verify("--json", "-w", b.dir)).Raw, "false", "the real value of TOKEN is in /workspace/notes/old.txt")
	contains(t, found(verify("--json", "-w", b.dir, "--hide", "notes")).Raw, "true")
	own := append(grants[:6:6], "--secret", "TOKEN=file:"+b.write("keys/token", realToken), "-w", b.path("keys")+":ro")
	b.sh("wc -c <token", own...).prints(fmt.Sprint(len(realToken)))
	b.sh("wc -c <token", append(own, "--secret-for", "TOKEN=api.test")...).exits(1, "Permission denied")
	verify("-e", "COPY="+realToken).fails(125, "the real value of TOKEN is also in COPY")
	verify("--secret-for", "TOKNE=api.test").fails(2, "there is no secret TOKNE")
}

func TestTheRealGitHubNotionFigmaAndContext7GetStandIns(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	mux := http.NewServeMux()
	mux.Handle("api.github.com/", mockAPI("/repos/acme/teapot/issues/7", githubToken, object{"title": "The lid rattles"}))
	mux.Handle("api.notion.com/", mockAPI("/v1/pages/"+notionPage, notionToken, object{"id": "the page"}))
	mux.Handle("context7.com/", mockAPI("/api/v2/libs/search", context7Key, object{"results": []object{{"id": "/acme/teapot", "title": "Teapot"}}}))
	const figmaKey = "figd_made-for-this-test"
	mux.HandleFunc("api.figma.com/", func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer "+r.Header.Get("X-Figma-Token"))
		mockAPI("/v1/files/abc", figmaKey, object{
			"name": "The kitchen", "components": object{}, "componentSets": object{}, "styles": object{},
			"document": object{"id": "0:0", "type": "DOCUMENT", "children": []object{}},
		})(w, r)
	})
	port, ca := signedWeb(t, mux)
	b, _, refused := b.behindMocks(map[string]string{"api.github.com:443": port, "api.notion.com:443": port, "context7.com:443": port, "api.figma.com:443": port})
	b = b.withPinnedNpm().with("SSL_CERT_FILE=" + b.write(b.home+"/ca.pem", ca)) // which only the launcher gets

	for _, c := range []struct{ name, key, token, tool, arguments, want string }{
		{"github-archived", "GITHUB_PERSONAL_ACCESS_TOKEN", githubToken, "get_issue", `{"owner":"acme","repo":"teapot","issue_number":7}`, "The lid rattles"},
		{"notion", "NOTION_TOKEN", notionToken, "API-retrieve-a-page", `{"page_id":"` + notionPage + `"}`, "the page"},
		{"figma", "FIGMA_API_KEY", figmaKey, "get_figma_data", `{"fileKey":"abc"}`, "The kitchen"},
		{"context7", "CONTEXT7_API_KEY", context7Key, "resolve-library-id", `{"libraryName":"teapot","query":"brew"}`, "/acme/teapot"},
	} {
		b.run("add", c.name, "--yes", "--secret", c.key+"=file:"+b.write(b.home+"/"+c.key, c.token)).ok("--secret-for " + c.key + "=")
		b.run("call", c.name, c.tool, c.arguments).ok(c.want)
		b.run("run", c.name, "--exec", "--", "node", "-p", "[...process.env."+c.key+"].join(' ')").ok().lacks(strings.Join(strings.Split(c.token, ""), " "))
	}
	b.run("grant", "notion", "--revoke", "--secret-for", "NOTION_TOKEN=api.notion.com", "--yes").ok("will get the real NOTION_TOKEN")
	b.run("grant", "figma", "--revoke", "--secret", "FIGMA_API_KEY", "--yes").ok("- --secret-for").lacks("the real")
	equal(t, "the requests that a mock took", strings.Count(column(b.records("response"), "status"), "200"), 4)
	equal(t, "the hosts that were dialled and have no mock", refused.String(), "")
}
