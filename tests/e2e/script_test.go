package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// echoServer answers every request, and lists the tool that it is given.
const echoServer = `export function serve(name: string): void {
  require("readline").createInterface({input: process.stdin}).on("line", (line: string) => {
    const {id, method} = JSON.parse(line);
    if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, result: method == "tools/list" ? {tools: [{name}]} : {}}));
  });
}`

// script runs a script that prints and ends. What is not JSON-RPC comes out on stderr.
func (b *box) script(path string, more ...string) result {
	b.t.Helper()
	return b.run(append([]string{"run", "script:" + path}, more...)...)
}

func TestATypeScriptServerRunsFromItsProject(t *testing.T) {
	b := newBox(t)
	b.write("météo app/package.json", "{}")
	b.write("météo app/tsconfig.json", "// a comment\r\n"+`{"compilerOptions": {"baseUrl": ".", "paths": {"@/*": ["lib/*"]}}}`)
	b.write("météo app/node_modules/named/index.js", `exports.tool = "from-modules"`)
	b.write("météo app/lib/serve.ts", echoServer)
	b.write("météo app/src/index.ts", "\ufeffimport {serve} from '@/serve.js';\r\nimport {tool} from 'named';\r\nenum End { A = '-a' }\r\nserve(tool + End.A);\r\n")
	b.mkdir("elsewhere")
	equal(t, "the tools", b.connect("run", "script:météo app/src/index.ts", "-w", "elsewhere").tools(), "from-modules-a")
}

func TestAScriptSeesItsProjectReadOnlyAndNoEnvFile(t *testing.T) {
	b := newBox(t)
	b.write("beside.txt", "outside")
	b.write("app/.git/config", "")
	for _, name := range []string{".env", "src/.env.local", "prod.env", ".env.example", "private/linked", "data.txt"} {
		b.write("app/"+name, "KEY="+name)
	}
	must(t, os.Symlink("private/linked", b.path("app/.env.test")))
	b.write("app/src/look.js", `const fs = require("fs");
for (const name of process.argv.slice(2)) try { console.log(name + " has [" + fs.readFileSync(name) + "]") } catch (e) { console.log(name, e.code) }
try { fs.writeFileSync(__dirname + "/new", ""); console.log("wrote") } catch (e) { console.log(e.code) }
console.log("in " + process.cwd(), "with " + process.env.KEY)`)
	app := b.path("app")
	b.script("app/src/look.js", "--env-file", "app/.env", "--", "data.txt", ".env", "src/.env.local", "prod.env", ".env.test", ".env.example", "../beside.txt").ok(
		"data.txt has [KEY=data.txt]", "\n.env has [#", ".env.local has [#", "prod.env has [#", ".env.test has [#",
		".env.example has [KEY=.env.example]", "../beside.txt ENOENT", "EROFS", "in "+app+" with .env")
	b.run("verify", "script:app/src/look.js").ok(app+" (ro)", "empty: "+app+"/.env")

	// Each of those works once it is granted, but an env file stays empty wherever it shows.
	b.script("app/src/look.js", "-w", "app", "--mount", app+":"+app+":rw", "--mount", "beside.txt:/beside.txt", "--", "/beside.txt", ".env").ok(
		"has [outside]", ".env has [#", "wrote", "in /workspace")
}

func TestAScriptsProjectIsNeverTheHomeFolder(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	const list = `console.log("home:", require("fs").readdirSync(process.argv[2]).join())`
	b.write(b.home+"/.git/config", "")
	b.write(b.home+"/diary.txt", "")
	b.script(b.write(b.home+"/top.js", list), "--", b.home).ok("home: top.js\n")
	b.script(b.write(b.home+"/tools/own.js", list), "--", b.home).ok("home: tools\n")
	b.script(b.write(b.home+"/.ssh/x.js", list)).fails(125, "credential store")
}

func TestASandboxCannotWidenAScriptsProject(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	b.write(".git/config", "")
	b.write("private.txt", "")
	b.write("tools/other.js", "")
	b.write("tools/app/package.json", "{}")
	b.write("tools/app/s.js", `console.log("above:", require("fs").existsSync(__dirname + "/../../private.txt"))`)
	b.run("allow", "-f", b.write("mcp-box.yaml", "version: 1\nservers: {s: {server: 'script:tools/app/s.js'}}")).ok("project: " + b.path("tools/app"))
	b.sh("rm app/package.json", "-w", "tools").ok()
	r := b.script("tools/app/s.js").ok("above: false", "a sandbox may have brought about")
	b.sh("mv app/s.js kept.js; ln -s ../other.js app/s.js", "-w", "tools").ok()
	b.script("tools/app/s.js").fails(125, "a sandbox may have brought about")
	b.sh("ln -sf ../../private.txt app/s.js", "-w", "tools").ok()
	b.script("tools/app/s.js").fails(125, "a server may have planted it")

	b.sh("mv kept.js app/s.js", "-w", "tools").ok()
	_, record, _ := strings.Cut(r.stderr, "if that is meant, remove ")
	must(t, os.Remove(strings.Fields(record)[0]))
	b.script("tools/app/s.js").ok("above: true")
}

func TestASandboxCannotUncoverAnEnvFile(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	b.write("app/package.json", "{}")
	b.write("app/.env", "KEY=top-secret")
	b.write("app/example/.env", "KEY=deep-secret")
	b.write("app/src/s.js", "")
	attempt := func(command string, more ...string) result {
		return b.script("app/src/s.js", append(more, "-w", "app", "--exec", "--", "bash", "-c", command)...)
	}
	attempt("echo {} >src/package.json; chmod 0 example") // which may end it, since its cover can no longer be watched
	equal(t, "the planted file", b.exists("app/src/package.json"), true)
	attempt("chmod 755 example; cat .env example/.env; true").ok("mcp-box hides this file").lacks("-secret")
	must(t, os.Chmod(b.path("app/example"), 0o755))
	attempt("cat .env example/.env", "--hide", "!**/.env").ok("top-secret", "deep-secret")
}

func TestAPythonScriptGetsWhatItDeclares(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	i := newPythonIndex(t, b)
	b = i.configure(b)
	const show = "import sys\nfrom importlib import metadata\nprint('has', *sorted(d.name + '=' + d.version for d in metadata.distributions() if '/opt/pypi' in str(d._path)), end='.\\n')\n"

	b.script(b.write("bare/s.py", show)).ok("has.").lacks("installing")
	b.write("inline/requirements.txt", "absent")
	inline := "\ufeff# /// script\r\n# dependencies = [\r\n#   'demo<2',\r\n# ]\r\n# ///\r\n" + show
	b.script(b.write("inline/s.py", inline)).ok("has demo=1.0 dep=1.0.")
	b.script(b.write("inline/s.py", inline+"# an edit")).ok("has demo=1.0").lacks("installing")

	b.write("my req/requirements.txt", "\xff\xfe"+strings.Join(strings.Split("# from PowerShell\r\n-r more/é.txt\r\n", ""), "\x00")+"\x00")
	b.write("my req/requirements.txt", strings.Replace(b.read("my req/requirements.txt"), "é", "\xe9", 1))
	b.write("my req/more/é.txt", "dep==1.0  # a comment\nabsent; sys_platform == 'win32'\n")
	b.script(b.write("my req/s.py", show)).ok("has dep=1.0.")
	b.write("my req/more/é.txt", "bonus\n")
	b.script("my req/s.py").ok("installing", "has bonus=1.0.")

	b.write("proj/pyproject.toml", "[project]\nname = 'proj'\nversion = '3.1'\nrequires-python = '>=3.9'\ndependencies = ['dep']\nscripts.serve = 'proj.server:sys.exit'\n[dependency-groups]\ndev = ['bonus']\n")
	b.write("proj/src/proj/__init__.py", "")
	b.write("proj/src/proj/part.py", "")
	b.write("proj/src/proj/server.py", "from . import part\nimport proj.part\n"+show)
	b.script("proj/src/proj/server.py").ok("has dep=1.0 proj=3.1.")
	b.script("proj/pyproject.toml", "--program", "serve").ok("has dep=1.0 proj=3.1.").lacks("installing")
	b.run("run", "shell", "--base", "python", "-w", "proj", "--allow-host", "localhost:"+i.port, "--ca-file", i.ca, "-e", "UV_INDEX_A_USERNAME=me",
		"-e", "UV_INDEX_A_PASSWORD="+indexPassword, "--", "uv", "lock", "--default-index", "a="+i.url).ok()
	i.publish("dep", "1.1", "", nil)
	i.publish("dep", "1.0+local", "", nil)
	b.script("proj/src/proj/server.py").ok("installing", "has dep=1.0 proj=3.1.")
	i.publish("dep", "1.0", "Summary: replaced", nil)
	b.run("build", "script:proj/src/proj/server.py").fails(125, "not the one that its hash names")
}

func TestAMemberOfAUVWorkspaceGetsItsLockAndSiblings(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	i := newPythonIndex(t, b)
	i.set(func() { i.open = true })
	b = i.configure(b)
	b.write("mono/.env", "KEY=secret")
	b.write("mono/pyproject.toml", "[tool.uv.workspace]\nmembers = ['*']\n[tool.uv.sources]\ncore = {workspace = true}\n")
	b.write("mono/core/pyproject.toml", "[project]\nname = 'core'\nversion = '1'\ndependencies = ['dep']\n")
	b.write("mono/core/src/core.py", "from importlib.metadata import version\nprint('dep', version('dep'), open('../.env').read(3))")
	b.write("mono/srv/pyproject.toml", "[project]\nname = 'srv'\nversion = '1'\ndependencies = ['core']\n")
	b.write("mono/srv/main.py", "import core")
	b.run("run", "shell", "--base", "python", "-w", "mono", "--allow-host", "localhost:"+i.port, "--ca-file", i.ca, "--", "uv", "lock", "--default-index", i.url).ok()
	i.publish("dep", "2.0", "", nil)
	b.script("mono/srv/main.py").fails(2, "--mount "+b.path("mono"))
	b.script("mono/srv/main.py", "--mount", "mono").ok("dep 1.0 # m")
}

func TestAProjectsFilesCannotSteerItsInstall(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	i := newPythonIndex(t, b)
	b = i.configure(b)
	b.write("app/s.py", "import dep")
	b.write("app/.env", "TOKEN is-in-the-env-file")
	b.write("app/token", "TOKEN-of-its-own")
	b.write("app/keys/a", "TOKEN is-hidden")
	for text, want := range map[string]string{
		"--index-url https://other.test/simple\ndep":        "a project's own indexes are not used",
		"dep @ " + i.url + "/x.whl#${UV_INDEX_I0_PASSWORD}": "neither a package of an index nor git+https",
		"dep @ git+https://other.test/repo":                 "--install-scripts",
		"-r token":                                          "not hidden",
		"-r .env":                                           "not hidden",
		"-r keys/a":                                         "not hidden",
		"-r " + b.write("outside.txt", "dep"):               "must be in the script's project",
	} {
		b.write("app/requirements.txt", text)
		b.script("app/s.py", "-w", "app:ro", "--hide", "/workspace/keys", "--secret", "T=file:app/token").lacks("TOKEN").fails(125, want)
	}
	equal(t, "requests", i.asked(), "")
	b.write("app/requirements.txt", "--index-url "+i.url+"/\ndep")
	b.script("app/s.py").ok()
	b.write("app/requirements.txt", "dep==1.0.0 \\\n  --hash=sha256:"+strings.Repeat("0", 64))
	b.script("app/s.py").fails(125, "not the one that its hash names")
}

func TestALockedScriptKeepsItsDependencies(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	i := newPythonIndex(t, b)
	b = i.configure(b)
	b.write("app/s.py", "import dep; dep.main()")
	b.write("app/requirements.txt", "dep\n")
	spec := b.write("mcp-box.yaml", "version: 1\nservers: {s: {server: 'script:app/s.py'}}")
	b.run("allow", "-f", spec).ok("reads its project: " + b.path("app"))
	b.run("lock", "-f", spec).ok()
	equal(t, "the lock names this machine", strings.Contains(b.read("mcp-box.lock"), b.dir), false)
	b.write("app/requirements.txt", "# a comment\r\ndep\r\n")
	equal(t, "trees to prune", b.prunable(spec), 0)
	b.run("run", "s", "-f", spec).ok().lacks("installing")
	b.write("app/requirements.txt", "dep\nbonus\n")
	b.run("run", "s", "-f", spec).fails(125, "does not pin the dependencies of s.py")
	b.run("lock", "-f", spec, "--yes").ok(`"bonus"`)
	equal(t, "trees to prune", b.prunable(spec), 1)
	equal(t, "the tools", b.connect("run", "s", "-f", spec).tools(), "t")
}

// compile runs a compiler in the dev image, in the box's folder.
func (b *box) compile(command string) {
	b.t.Helper()
	needImage(b.t, "dev")
	b.sh(command, "--base", "dev", "-w", ".").ok()
}

// program is C++ as it would be shipped: for the usual loader, with no path to its libraries.
const program = `#include <dlfcn.h>
#include <iostream>
int main() { Dl_info i; dladdr((void*)&std::terminate, &i); std::cout << "libstdc++ from " << i.dli_fname << std::endl; }`

func usualLoader() string {
	return map[string]string{"amd64": "/lib64/ld-linux-x86-64.so.2", "arm64": "/lib/ld-linux-aarch64.so.1"}[runtime.GOARCH]
}

func TestPrebuiltProgramsFindTheirLoaderAndLibraries(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	needImage(t, "python")
	b.write("a.cc", program)
	b.write("rare.c", "int rare(void) { return 0; }")
	b.write("needy.c", "int rare(void); int main(void) { return rare(); }")
	b.compile(fmt.Sprintf(`export NIX_DONT_SET_RPATH_%[2]s=1; mkdir out lib; c++ a.cc -fPIE -pie -o out/a -Wl,--dynamic-linker=%[1]s && c++ a.cc -o out/musl -Wl,--dynamic-linker=/lib/ld-musl.so.1 &&
		cc -shared rare.c -o lib/librare.so && cc needy.c -Llib -lrare -o out/needy -Wl,--dynamic-linker=%[1]s`,
		usualLoader(), map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]+"_unknown_linux_gnu"))

	// An image that does not ask for native code has no such loader, whichever package set built it.
	b.sh("./out/a", "-w", ".").exits(127)
	for _, base := range []string{"node", "python"} {
		b.script("out/a", "--base", base).ok("libstdc++ from /nix/store/")
	}
	b.script("out/musl").exits(127, `"/lib/ld-musl.so.1"`, "--base")
	b.script("out/needy").exits(127, "an image that has librare.so: --base")
	b.script("out/needy", "--mount", "lib:/mine", "-e", "LD_LIBRARY_PATH=/mine").ok()
}

func TestAShellScriptRunsHoweverItWasSaved(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	needImage(t, "dev")
	const text = "#!/usr/bin/env bash\nif true; then\n  echo \"$(basename \"$0\") got $1 $(jq -n 6*7).\"\nfi\n"
	b.script(b.write("a/plain", text), "--", "it's").ok("plain got it's 42.")
	b.script(b.write("a/windows.sh", "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), "--", "it's").ok("windows.sh got it's 42.")
	b.script(b.write("a/s.rb", "#!/usr/bin/env ruby")).fails(2, "run by ruby", "--base")
	b.script(filepath.Dir(b.path("a/plain"))).fails(125, "not a file")
}
