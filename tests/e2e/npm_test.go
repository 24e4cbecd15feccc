package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

const (
	registryToken = "registry-token-made-for-this-test"
	// demoServer lists one tool, or with an argument says what it can see.
	demoServer = `#!/usr/bin/env node
const fs = require("fs");
if (process.argv[2]) {
  const built = __dirname + "/built", home = fs.readdirSync(process.env.HOME);
  let write = "writable"; try { fs.writeFileSync(__dirname + "/x", "") } catch (e) { write = e.code }
  console.log(JSON.stringify({dep: require("dep/package.json").version, built: fs.existsSync(built) && fs.readFileSync(built, "utf8"), write, home, env: process.env}));
} else require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method} = JSON.parse(line);
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, result: method == "tools/list" ? {tools: [{name: "t"}]} : {}}));
});`
)

// npmRegistry is a private registry on loopback, over TLS.
type npmRegistry struct {
	url string

	mu        sync.Mutex
	versions  map[string]object // by package
	files     map[string][]byte
	downloads int
	stall     chan struct{} // if set, downloads wait for it
	npmrc     string
}

func newNpmRegistry(t *testing.T, b *box) *npmRegistry {
	r := &npmRegistry{versions: map[string]object{}, files: map[string][]byte{}}
	port, certificate := secureWeb(t, r)
	r.url = "https://localhost:" + port
	r.npmrc = fmt.Sprintf("\ufeff; saved on Windows\r\nregistry = %s/\r\n//localhost:%s/:_authToken=${TOKEN}\r\ncafile=%s\r\n", r.url, port, b.write("npm ca.pem", certificate))
	r.publish("dep", "1.0.0", nil)
	r.publish("demo", "1.0.0", object{
		"bin": object{"demo": "main.js"}, "dependencies": object{"dep": "^1.0.0"}, "hasInstallScript": true,
		"scripts": object{"postinstall": "(env; cat ~/.npmrc /proc/*/environ; true) >built 2>&1"},
	})
	return r
}

func (r *npmRegistry) configure(b *box) *box {
	b.write(b.home+"/.npmrc", r.npmrc)
	return b.with("TOKEN=" + registryToken)
}

// publish returns the version's "dist", which a test may spoil.
func (r *npmRegistry) publish(name, version string, more object) object {
	r.mu.Lock()
	defer r.mu.Unlock()
	manifest := object{"name": name, "version": version}
	for key, value := range more {
		manifest[key] = value
	}
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	_, _ = w.Write(tarOf(entry{name: "package/package.json", data: []byte(marshal(manifest))}, entry{name: "package/main.js", data: []byte(demoServer)}))
	_ = w.Close()
	path, sum := fmt.Sprintf("/%s/-/%[1]s-%s.tgz", name, version), sha512.Sum512(file.Bytes())
	dist := object{"tarball": r.url + path, "integrity": "sha512-" + base64.StdEncoding.EncodeToString(sum[:])}
	if r.files[path], manifest["dist"] = file.Bytes(), dist; r.versions[name] == nil {
		r.versions[name] = object{}
	}
	r.versions[name][version] = manifest
	return dist
}

func (r *npmRegistry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	file, stall, name := r.files[request.URL.Path], r.stall, request.URL.Path[1:]
	if file != nil {
		r.downloads++
	} else if stall = nil; r.versions[name] != nil {
		file = []byte(marshal(object{"name": name, "dist-tags": object{}, "versions": r.versions[name]}))
	}
	r.mu.Unlock()
	if stall != nil {
		<-stall
	}
	switch {
	case request.Header.Get("Authorization") != "Bearer "+registryToken:
		http.Error(w, "{}", http.StatusUnauthorized)
	case file == nil:
		http.Error(w, "{}", http.StatusNotFound)
	default:
		_, _ = w.Write(file)
	}
}

func (r *npmRegistry) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.downloads
}

func (b *box) packages() (kinds []string) {
	entries, _ := os.ReadDir(b.state("npm"))
	for _, e := range entries {
		kind, _, _ := strings.Cut(e.Name(), "-")
		kinds = append(kinds, kind)
	}
	return kinds
}

func TestAWaitLastsWhileAnInstallWrites(t *testing.T) {
	b := newBox(t)
	start := time.Now().Add(-time.Hour)
	hasTime := func() bool { return b.timeLeft(start, time.Minute) > 0 }
	b.write(b.state("audit/a/log.jsonl"), "")
	equal(t, "time left, with only a log written", hasTime(), false)

	file := b.write(b.state("npm/partial-a/.cache/file"), "")
	equal(t, "time left during an install", hasTime(), true)

	for path := file; path != b.state(); path = filepath.Dir(path) {
		must(t, os.Chtimes(path, start, start))
	}
	must(t, os.Chtimes(file, start, time.Now().Add(time.Hour)))
	equal(t, "time left once it has stalled", hasTime(), false)
}

func TestPackageIsInstalledOnceAndKeepsTokensOut(t *testing.T) {
	b := newBox(t)
	r := newNpmRegistry(t, b)
	b = r.configure(b)
	together(3, func(int) { b.run("run", "npm:demo", "--exec", "--", "demo", "report").ok(`"dep":"1.0.0"`) })
	equal(t, "downloads for two packages", r.count(), 2)

	must(t, os.Remove(b.home+"/.npmrc")) // later starts need no registry
	seen := b.run("run", "npm:demo", "--exec", "--", "demo", "report").ok().lacks("installing").lacks(registryToken).json()
	equal(t, "what the server sees", seen.Get("[built,write,home,env.MCP_BOX_NETWORK]").Raw, `[false,"EROFS",[],"none"]`)
	equal(t, "the tools", b.connect("run", "npm:demo").tools(), "t")

	b = r.configure(b)
	seen = b.run("run", "npm:demo", "--install-scripts", "--exec", "--", "demo", "report").ok().json()
	contains(t, seen.Get("built").Str, "MCP_BOX_NETWORK=none")
	equal(t, "files that hold the token", fmt.Sprint(grep(b.state(), registryToken)), "[]")
}

func TestFailedInstallsLeaveNothing(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	r := newNpmRegistry(t, b)
	b = r.configure(b)
	r.publish("spoilt", "1.0.0", nil)["integrity"] = "sha512-" + base64.StdEncoding.EncodeToString(make([]byte, 64))
	r.publish("elsewhere", "1.0.0", nil)["tarball"] = "https://other.test/elsewhere.tgz"
	b.run("build", "npm:absent").fails(125, "cannot install absent", "404")
	b.run("build", "npm:demo@2").fails(125, "No matching version")
	b.run("build", "npm:spoilt").fails(125, "EINTEGRITY")
	b.run("build", "npm:elsewhere").fails(125, "gate refused other.test")
	b.with("TOKEN=not-the-token").run("build", "npm:demo").fails(125, "E401")
	equal(t, "the cache", fmt.Sprint(b.packages()), "[]")

	stall := make(chan struct{})
	r.mu.Lock()
	r.stall = stall
	r.mu.Unlock()
	for signal, left := range map[syscall.Signal]int{syscall.SIGINT: 0, syscall.SIGKILL: 1} {
		before, p := r.count(), b.open("build", "npm:demo")
		for patience := b.patience(time.Minute); r.count() == before; time.Sleep(20 * time.Millisecond) {
			if patience.Err() != nil {
				t.Fatalf("no download started: %s", p.stderr)
			}
		}
		must(t, p.cmd.Process.Signal(signal))
		p.wait()
		b.awaitNoContainer()
		equal(t, "the cache after "+signal.String(), strings.Join(b.packages(), ""), strings.Repeat("partial", left))
	}
	close(stall)
	b.run("run", "npm:demo", "--exec", "--", "demo", "report").ok(`"dep":"1.0.0"`)
	equal(t, "the cache", fmt.Sprint(b.packages()), "[name tree]")
}

func TestSecondMachineGetsTheLockedTree(t *testing.T) {
	first := newBox(t)
	onlyOnDocker(t)
	r := newNpmRegistry(t, first)
	first = r.configure(first)
	spec := first.write("mcp-box.yaml", "version: 1\nservers: {demo: {server: 'npm:demo'}}")
	first.run("allow", "-f", spec).ok()
	first.run("lock", "-f", spec).ok()
	lock := first.read("mcp-box.lock")
	contains(t, gjson.Get(lock, "servers.demo.npm.node_modules/dep.integrity").Str, "sha512-")
	equal(t, "the lock names the registry", strings.Contains(lock, "localhost"), false)

	r.publish("dep", "1.1.0", nil)
	second := r.configure(serialBox(t))
	second.run("allow", "-f", spec).ok()
	second.run("run", "demo", "-f", spec, "--exec", "--", "demo", "report").ok(`"dep":"1.0.0"`)
	second.run("lock", "-f", spec, "--check").ok("up to date")
	second.run("lock", "-f", spec, "--check", "--update").exits(1, `+          "version": "1.1.0"`)

	// The same version with other contents is refused.
	r.publish("dep", "1.0.0", object{"description": "replaced"})
	third := r.configure(serialBox(t))
	third.run("allow", "-f", spec).ok()
	third.run("build", "-f", spec).fails(125, "EINTEGRITY")
}

// withUsersNpm gives the box the registry that this machine's npm uses.
func (b *box) withUsersNpm() *box {
	b.t.Helper()
	need(b.t, strict, "the npm registry, which only make test uses")
	for _, key := range []string{"registry", "cafile"} {
		value, err := exec.Command(needProgram(b.t, "npm"), "config", "get", key).Output()
		must(b.t, err)
		b = b.with("npm_config_" + key + "=" + strings.TrimSpace(string(value)))
	}
	for _, name := range []string{"NODE_EXTRA_CA_CERTS", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"} {
		b = b.with(name + "=" + os.Getenv(name))
	}
	return b
}

func pinnedPackage(t *testing.T, modules, name string) string {
	manifest, err := os.ReadFile(filepath.Join(modules, name, "package.json"))
	must(t, err)
	return "npm:" + name + "@" + gjson.GetBytes(manifest, "version").Str
}

func TestTheReferenceFilesystemServerWorksFromNpm(t *testing.T) {
	b := newBox(t).withUsersNpm()
	onlyOnDocker(t)
	b.write("w/notes.txt", "a real call")
	b.write("w/.env", "hidden")
	b.write("w/vendor/lib/.git/config", "")
	p := b.connect("run", "npm:@modelcontextprotocol/server-filesystem@2026.8.31", "-w", "w", "--hide", ".env", "--", "/workspace")
	p.text("move_file", object{"source": "/workspace/notes.txt", "destination": "/workspace/vendor/notes.txt"})
	equal(t, "the file", p.text("read_text_file", object{"path": "/workspace/vendor/notes.txt"}), "a real call")
	contains(t, p.call("read_text_file", object{"path": "/workspace/.env"}).Raw, "EACCES")
}
