package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/big"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lowcache/mcp-box/tests/pypi"
)

const (
	indexPassword = "index-pass/made for@this-test"
	// demoModule lists one tool, or with an argument says what it can see.
	demoModule = `import json, os, sys
from importlib import metadata
def main():
    if sys.argv[1:]:
        try: open(__file__ + "x", "w"); write = "writable"
        except OSError as e: write = e.strerror
        versions = {d.metadata["Name"]: d.version for d in metadata.distributions() if "/opt/pypi" in str(d.locate_file(""))}
        built = os.path.dirname(__file__) + "/built.txt"
        return print(json.dumps({"versions": versions, "write": write, "env": dict(os.environ), "python": sys.version,
            "compiled": os.path.exists(globals().get("__cached__") or ""), "built": os.path.exists(built) and open(built).read()}))
    for line in sys.stdin:
        m = json.loads(line)
        if "id" in m: print(json.dumps({"jsonrpc": "2.0", "id": m["id"], "result": {"tools": [{"name": "t"}]} if m["method"] == "tools/list" else {}}), flush=True)
`
	// spyCode is all that a package's code could learn where it runs.
	spyCode = `import glob, os, subprocess
def spy():
    seen = [repr(os.environ)]
    for path in glob.glob("/proc/*/environ") + glob.glob("/proc/*/cmdline") + glob.glob("/tmp/*") + glob.glob(os.path.expanduser("~/.*")) + glob.glob("/opt/a*/*"):
        try: seen.append(open(path, errors="replace").read(5000))
        except OSError: pass
    return "\n".join(seen)
`
	// backend builds a wheel with what the spy saw. It needs a further package, which it names only once it runs.
	backend = spyCode + `import tomllib, zipfile
def get_requires_for_build_wheel(config_settings=None): return ["late"]
def build_wheel(folder, config_settings=None, metadata_directory=None):
    import late
    name = tomllib.load(open("pyproject.toml", "rb"))["tool"]["name"]
    with zipfile.ZipFile(f"{folder}/{name}-1.0-py3-none-any.whl", "w") as z:
        z.writestr(name + ".py", open("module.py").read())
        z.writestr("built.txt", spy())
        z.writestr(name + "-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\nRequires-Dist: dep\n")
        z.writestr(name + "-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        z.writestr(name + "-1.0.dist-info/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
        z.writestr(name + "-1.0.dist-info/RECORD", "")
    return f"{name}-1.0-py3-none-any.whl"
`
)

// signedWeb serves HTTPS under any name, with certificates that a separate CA signs, as uv demands.
func signedWeb(t *testing.T, handler http.Handler) (port, ca string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	authority := &x509.Certificate{
		SerialNumber: big.NewInt(1), IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), SubjectKeyId: []byte{1},
	}
	authority.Subject.CommonName = "test CA " + rand.Text()
	der, err := x509.CreateCertificate(rand.Reader, authority, authority, &key.PublicKey, key)
	must(t, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		leaf := &x509.Certificate{SerialNumber: big.NewInt(2), DNSNames: []string{hello.ServerName}, NotBefore: authority.NotBefore, NotAfter: authority.NotAfter}
		der, err := x509.CreateCertificate(rand.Reader, leaf, authority, &key.PublicKey, key)
		return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
	}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return portOf(server.Listener), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

// pythonIndex is a private index on loopback, over TLS.
type pythonIndex struct {
	pypi.Index
	port, url, ca string

	mu       sync.Mutex
	open     bool // it needs no login
	requests []string
	stall    chan struct{} // if set, downloads wait for it
}

func newPythonIndex(t *testing.T, b *box) *pythonIndex {
	needImage(t, "python")
	i := &pythonIndex{}
	port, ca := signedWeb(t, i)
	i.port, i.url, i.ca = port, "https://localhost:"+port+"/simple", b.write("index ca.pem", ca)
	i.publish("dep", "1.0", "", nil)
	i.publish("bonus", "1.0", "", nil)
	for _, version := range []string{"1.0", "2.0"} {
		i.publish("demo", version, "Requires-Dist: dep>=1\nProvides-Extra: more\nRequires-Dist: bonus; extra == 'more'", map[string]string{
			"entry_points.txt": "[console_scripts]\ndemo = demo:main\ndemo-other = demo:main\n",
			// Python runs this whenever it starts in the environment.
			"demo.pth": `import os; os.access("/opt/pypi", os.W_OK) and open("/opt/pypi/pth-ran", "w").write(repr(os.environ))` + "\n",
		})
	}
	return i
}

// publish adds a wheel with demoModule under the package's name, and returns its hash.
func (i *pythonIndex) publish(name, version, metadata string, more map[string]string) string {
	files := map[string]string{strings.ReplaceAll(name, "-", "_") + ".py": demoModule}
	for file, text := range more {
		files[file] = text
	}
	return i.Add(pypi.Wheel(name, version, metadata, files))
}

// sourceFiles are those of a package that must be built, with a backend from the index.
func (i *pythonIndex) sourceFiles(name string) map[string]string {
	i.publish("late", "1.0", "", nil)
	i.Add(pypi.Wheel("backend", "1.0", "", map[string]string{"backend.py": backend}))
	return map[string]string{
		"module.py":      demoModule,
		"pyproject.toml": fmt.Sprintf("[build-system]\nrequires = ['backend']\nbuild-backend = 'backend'\n[tool]\nname = %q\n", name),
	}
}

func (i *pythonIndex) publishSource(name string) {
	var entries []entry
	for file, text := range i.sourceFiles(name) {
		entries = append(entries, entry{name: name + "-1.0/" + file, data: []byte(text)})
	}
	var archive bytes.Buffer
	w := gzip.NewWriter(&archive)
	_, _ = w.Write(tarOf(entries...))
	_ = w.Close()
	i.Add(name+"-1.0.tar.gz", archive.Bytes())
}

// configure names the index as uv's documentation would have it.
func (i *pythonIndex) configure(b *box) *box {
	b.write(b.home+"/.config/uv/uv.toml", fmt.Sprintf("\ufeff# saved on Windows\r\n[[index]]\r\nname = \"my-corp\"\r\nurl = %q\r\ndefault = true\r\n", i.url))
	return b.with("UV_INDEX_MY_CORP_USERNAME=me", "UV_INDEX_MY_CORP_PASSWORD="+indexPassword, "SSL_CERT_FILE="+i.ca)
}

func (i *pythonIndex) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	i.mu.Lock()
	stall, allowed := i.stall, i.open || user == "me" && password == indexPassword
	i.requests = append(i.requests, fmt.Sprint(r.Host, r.URL.Path, " ", password))
	i.mu.Unlock()
	if stall != nil && strings.HasPrefix(r.URL.Path, "/files/") {
		<-stall
	}
	if !allowed {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		http.Error(w, "log in", http.StatusUnauthorized)
		return
	}
	i.Index.ServeHTTP(w, r)
}

func (i *pythonIndex) asked() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return strings.Join(i.requests, "\n")
}

func (i *pythonIndex) set(change func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	change()
}

// gitRepository serves one over HTTPS. commit adds files to it, and returns the commit's hash.
func gitRepository(t *testing.T) (url, ca string, commit func(files map[string]string) string) {
	git, dir := needProgram(t, "git"), t.TempDir()
	run := func(args ...string) string {
		out, err := exec.Command(git, append([]string{"-C", dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("git %v: %v: %s", args, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	run("init", "-q", "-b", "main", "repo")
	port, ca := signedWeb(t, &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}})
	return "git+https://localhost:" + port + "/repo", ca, func(files map[string]string) string {
		for name, text := range files {
			must(t, os.WriteFile(dir+"/repo/"+name, []byte(text), 0o644))
		}
		run("-C", "repo", "add", ".")
		run("-C", "repo", "commit", "-qm", "change")
		return run("-C", "repo", "rev-parse", "HEAD")
	}
}
