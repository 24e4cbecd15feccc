package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/tests/pypi"
)

// report runs a server that has demoModule's main, and returns what it sees.
func (b *box) report(program string, server ...string) gjson.Result {
	b.t.Helper()
	return b.run(append(append([]string{"run"}, server...), "--exec", "--", program, "report")...).ok().json()
}

func versions(seen gjson.Result) string {
	return seen.Get(`versions.@pretty:{"sortKeys":true}.@ugly`).Raw
}

func (b *box) environments() string {
	var kinds []string
	entries, _ := os.ReadDir(b.state("pypi"))
	for _, e := range entries {
		kind, _, _ := strings.Cut(e.Name(), "-")
		kinds = append(kinds, kind)
	}
	return strings.Join(kinds, " ")
}

// prunable counts the trees that prune would remove. It must not run, since the engine is shared.
func (b *box) prunable(spec string) int {
	b.t.Helper()
	return strings.Count(b.run("prune", "--dry-run", "--json", "-f", spec).ok().stdout, "/tree-")
}

func TestPythonPackageIsInstalledOnceAndKeepsTheLoginOut(t *testing.T) {
	b := newBox(t)
	i := newPythonIndex(t, b)
	b = i.configure(b)
	b.run("run", "pypi:demo", "--dry-run").ok("/opt/pypi/bin/demo")
	equal(t, "requests of a dry run", i.asked(), "")
	together(3, func(int) {
		equal(t, "the packages", versions(b.report("demo", "pypi:demo")), `{"demo":"2.0","dep":"1.0"}`)
	})
	equal(t, "the store", b.environments(), "name tree")
	ran, _ := filepath.Glob(b.state("pypi", "*", "pth-ran"))
	equal(t, "installs in which a wheel's .pth file ran", len(ran), 0)
	equal(t, "files that hold the password", fmt.Sprint(grep(b.state(), indexPassword)), "[]")

	before := i.asked()
	seen := b.report("demo", "uvx:demo")
	equal(t, "what the server sees", seen.Get("[write,compiled,env.MCP_BOX_NETWORK]").Raw, `["Read-only file system",true,"none"]`)
	equal(t, "the server has the password", strings.Contains(seen.Raw, "UV_INDEX"), false)
	equal(t, "the tools", b.connect("run", "pypi:demo").tools(), "t")
	equal(t, "requests of later starts", i.asked(), before)
	b.run("verify", "pypi:demo").ok("/opt/pypi (ro)")
}

func TestPythonRequirementForms(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	i := newPythonIndex(t, b)
	b = i.configure(b)
	i.publish("two", "1.0", "", map[string]string{"entry_points.txt": "[console_scripts]\nfirst = two:main\nsecond = two:main\n"})
	equal(t, "an extra and a range", versions(b.report("demo", "pypi:Demo[more]>=1,<2")), `{"bonus":"1.0","demo":"1.0","dep":"1.0"}`)
	equal(t, "a version and --with", versions(b.report("first", "pypi:demo@1.0", "--with", "two")), `{"demo":"1.0","dep":"1.0","two":"1.0"}`)
	b.run("run", "pypi:two").fails(125, "several programs (first, second)", "--program")
	b.run("run", "pypi:two", "--program", "secnd").fails(125, `did you mean "second"`)
	equal(t, "the tools", b.connect("run", "pypi:two", "--program", "second").tools(), "t")

	spec := b.write("mcp-box.yaml", "version: 1\nservers: {demo: {server: 'pypi:demo@1.0', with: [two]}, later: {server: 'pypi:dep'}}")
	b.run("allow", "-f", spec).ok("--with two")
	equal(t, "the versions", b.run("list", "-f", spec, "--json").json().Get(`servers.#(spec)#.version`).Raw, `["1.0",""]`)
	b.run("build", "--missing", "demo", "-f", spec).ok("  1.0")
	equal(t, "trees to prune, beside the spec's and the running one", b.prunable(spec), 1)
}

func TestPipsSettingsAndNetrcAreUsed(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	private, public := newPythonIndex(t, b), &pypi.Index{}
	public.Add(pypi.Wheel("demo", "9.0", "", nil)) // the first index that has a name keeps it
	public.Add(pypi.Wheel("common", "1.0", "", nil))
	sawLogin := &syncBuffer{}
	port := web(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(sawLogin, r.Header.Get("Authorization"))
		public.ServeHTTP(w, r)
	})
	b.write(b.home+"/.config/pip/pip.conf", fmt.Sprintf("\ufeff; saved on Windows\r\n[global]\r\ncert = %s\r\nindex_url: http://127.0.0.1:%s/simple\r\n[install]\r\nextra-index-url =\r\n    %s\r\n", private.ca, port, private.url))
	b.write(b.home+"/.netrc", fmt.Sprintf("machine other.test login x password y\nmachine localhost\n  login me\n  password %q\ndefault login a password b\n", indexPassword))
	equal(t, "the packages", versions(b.report("demo", "pypi:demo", "--with", "common")), `{"common":"1.0","demo":"2.0","dep":"1.0"}`)
	equal(t, "what the other index saw of a login", sawLogin.String(), "")

	withPassword := strings.Replace(private.url, "//", "//"+url.UserPassword("me", indexPassword).String()+"@", 1)
	serialBox(t).with("PIP_INDEX_URL="+withPassword, "PIP_CERT="+private.ca).run("build", "pypi:demo").ok("2.0")
}

func TestTheDefaultIndexAndItsFileHostAreReached(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	i := newPythonIndex(t, b)
	i.set(func() { i.open, i.FilesAt = true, "https://files.example.test" })
	i.publish("pip", "1.0", "", nil)
	through, asked := proxy(t, i.port) // which takes every name to the test's index
	b = b.with("HTTPS_PROXY="+through, "SSL_CERT_FILE="+i.ca)
	b.run("build", "pypi:demo").ok("2.0")
	contains(t, asked.String(), "CONNECT files.example.test:443")

	// Any other index names no host for itself.
	b = b.with("UV_DEFAULT_INDEX=" + i.url)
	b.run("build", "pypi:dep").fails(125, "gate refused files.example.test", "--allow-host")
	b.run("build", "pypi:dep", "--allow-host", "files.example.test").ok("1.0")
}

func TestFailedPythonInstallsLeaveNothing(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	i := newPythonIndex(t, b)
	b = i.configure(b)
	i.publishSource("unbuilt")
	i.publish("future", "1.0", "Requires-Python: >=4", nil)
	i.publish("spoilt", "1.0", "", nil)
	i.Spoil(pypi.Wheel("spoilt", "1.0", "", nil))
	b.run("build", "pypi:absent").fails(125, "cannot install absent", "check its name")
	b.run("build", "pypi:demo[absent]").fails(125, "extra named `absent`")
	b.run("build", "pypi:unbuilt").fails(125, "no wheel", "--install-scripts")
	b.run("build", "pypi:future").fails(125, "another Python", "--base")
	b.run("build", "pypi:spoilt").fails(125, "not the one that its hash names")
	b.with("UV_INDEX_MY_CORP_PASSWORD=not-the-password").run("build", "pypi:demo").fails(125, "needs a login, or refused it")
	equal(t, "the store", b.environments(), "")

	stall := make(chan struct{})
	i.set(func() { i.stall = stall })
	p := b.open("build", "pypi:demo")
	p.awaitStderr("still installing demo")
	must(t, p.cmd.Process.Signal(syscall.SIGKILL))
	p.wait()
	b.awaitNoContainer()
	equal(t, "the store after SIGKILL", b.environments(), "partial")
	equal(t, "files that hold the password", fmt.Sprint(grep(b.state(), indexPassword)), "[]")
	close(stall)
	b.report("demo", "pypi:demo")
	equal(t, "the store", b.environments(), "name tree")
}

func TestBuildsUseAPrivateIndexWithoutItsLogin(t *testing.T) {
	b := newBox(t)
	i := newPythonIndex(t, b)
	b = i.configure(b)
	i.publishSource("unbuilt")
	seen := b.report("unbuilt", "pypi:unbuilt", "--install-scripts")
	equal(t, "the packages", versions(seen), `{"dep":"1.0","unbuilt":"1.0"}`)
	contains(t, seen.Get("built").Str, "MCP_BOX_NETWORK=none", "[[index]]")
	contains(t, i.asked(), "/simple/late/ "+indexPassword)
	equal(t, "files that hold the password", fmt.Sprint(grep(b.state(), indexPassword)), "[]")
	equal(t, "the store", b.environments(), "name tree")

	// Resolving may build versions that are then not chosen, so a lock never takes that tree for its own.
	spec := b.write("mcp-box.yaml", "version: 1\nservers: {u: {server: 'pypi:unbuilt', install-scripts: true}}")
	b.run("allow", "-f", spec).ok()
	b.run("lock", "-f", spec).ok().lacks("installing")
	b.run("build", "--missing", "-f", spec).ok("installing")
}

func TestAGitSourceIsPinnedToItsCommit(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	i := newPythonIndex(t, b)
	b = i.configure(b)
	repository, ca, commit := gitRepository(t)
	first := commit(i.sourceFiles("fromgit"))
	b.run("run", "pypi:"+repository).fails(2, "must be built", "--install-scripts")

	b.write("git.pem", ca)
	spec := b.write("mcp-box.yaml", "version: 1\nservers: {g: {server: 'pypi:"+repository+"@main', install-scripts: true, ca-file: git.pem}}")
	b.run("allow", "-f", spec).ok()
	b.run("lock", "-f", spec).ok()
	equal(t, "the pin", gjson.Get(b.read("mcp-box.lock"), "servers.g.pypi.fromgit.git").Str, repository+"@"+first)

	commit(map[string]string{"module.py": "raise SystemExit('a later commit')"})
	other := i.configure(serialBox(t))
	other.run("allow", "-f", spec).ok(first)
	equal(t, "the tools", other.connect("run", "g", "-f", spec).tools(), "t")
	other.run("lock", "-f", spec, "--update", "--check").exits(125, "a later commit")
}

func TestSecondMachineGetsTheLockedEnvironment(t *testing.T) {
	first := newBox(t)
	onlyOnDocker(t)
	i := newPythonIndex(t, first)
	first = i.configure(first)
	spec := first.write("mcp-box.yaml", "version: 1\nservers: {demo: {server: 'pypi:demo'}}")
	first.run("allow", "-f", spec).ok()
	first.run("lock", "-f", spec).ok()
	lock := first.read("mcp-box.lock")
	contains(t, gjson.Get(lock, "servers.demo.pypi.dep.hashes.0").Str, "sha256:")
	equal(t, "the lock names the index", strings.Contains(lock, "localhost"), false)

	i.publish("dep", "1.1", "", nil)
	second := i.configure(serialBox(t))
	second.run("allow", "-f", spec).ok(`Python package "dep"`)
	equal(t, "the packages", versions(second.report("demo", "demo", "-f", spec)), `{"demo":"2.0","dep":"1.0"}`)
	second.run("run", "demo", "-f", spec, "--with", "bonus").fails(2, "pins what demo runs")
	second.run("lock", "-f", spec, "--check").ok("up to date")
	second.run("lock", "-f", spec, "--check", "--update").exits(1, `+          "version": "1.1"`)

	i.publish("dep", "1.0", "Summary: replaced", nil)
	third := i.configure(serialBox(t))
	third.run("allow", "-f", spec).ok()
	third.run("build", "-f", spec).fails(125, "Hash mismatch")
}

func TestTheRealFetchServerWorksFromAnIndex(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	need(t, strict, "conda-forge, which only make test uses")
	b = b.withRealFetch()
	port, ca := signedWeb(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<html><body><h1>A real page</h1><p>Fetched from a sandbox.</p></body></html>")
	}))
	b.run("build", "pypi:mcp-server-fetch").ok(pypi.FetchVersion)

	page := object{"url": "https://localhost:" + port + "/page"}
	p := b.connect("run", "pypi:mcp-server-fetch", "--allow-host", "localhost:"+port, "--ca-file", b.write("ca.pem", ca))
	contains(t, p.text("fetch", page), "A real page", "Fetched from a sandbox.")
	equal(t, "a call with no grant fails", b.connect("run", "pypi:mcp-server-fetch").call("fetch", page).Get("result.isError").Bool(), true)
}
