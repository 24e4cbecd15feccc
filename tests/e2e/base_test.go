package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestTheDevBaseEditsTestsAndCommitsTwoProjects(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	needImage(t, "dev")
	b.write("js/package.json", `{"scripts": {"test": "node --test"}}`)
	b.write("js/sum.js", "module.exports = (a, b) => a - b")
	b.write("js/sum.test.js", `require("node:test")("sum", () => require("assert").equal(require("./sum")(2, 3), 5))`)
	b.write("py/pyproject.toml", "[project]\nname = 'py'\nversion = '1'\n")
	b.write("py/.gitignore", ".venv\n__pycache__\n*.so\n")
	b.write("py/Makefile", "test: libsum.so\n\tuv run python -m unittest\nlibsum.so: sum.c\n\t$(CC) -shared -o $@ $<\n")
	b.write("py/sum.c", "int sum(int a, int b) { return a - b; }")
	b.write("py/test_sum.py", "import ctypes, unittest\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(ctypes.CDLL('./libsum.so').sum(2, 3), 5)\n")

	p := b.connect("run", "shell", "--base", "dev", "-w", ".", "--allow-git-write")
	for folder, test := range map[string]string{"js": "npm test", "py": "make -B test"} {
		run := func(command string) string { return p.text("run_command", object{"command": command, "cwd": folder}) }
		equal(t, folder+" passes before the edit", strings.HasSuffix(run(test), "Exit Code: 0"), false)
		contains(t, run("sed -i 's/a - b/a + b/' sum.[cj]* && "+test), "Exit Code: 0")
		contains(t, run("git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -m Add"), "Exit Code: 0")
		equal(t, "the commit is on the host", b.exists(folder+"/.git/COMMIT_EDITMSG"), true)
	}
	equal(t, "what the server was denied", len(b.records("denied")), 0)
}

// The fixture's image has no shell, no C library and no certificates.
func TestEveryBundledServerRunsOnAnEmptyBase(t *testing.T) {
	b := newBox(t)
	base := fixtureImage(t, object{"WorkingDir": "/", "Env": []string{"OF_BASE=yes"}})
	b.write("w/a.txt", "a needle")
	on := func(server string, more ...string) *peer {
		return b.connect(append([]string{"run", server, "--base", base}, more...)...)
	}
	contains(t, on("shell", "-w", "w").text("run_command", object{"command": "echo $OF_BASE $PWD /fix* $(<a.txt)"}), "yes /workspace /fixture a needle")
	contains(t, on("filesystem", "-w", "w").text("search_content", object{"path": "/workspace", "pattern": "ne+dle"}), "a.txt")
	contains(t, on("sqlite", "-w", "w").text("read_query", object{"query": "select 6 * 7"}), "42")
	port := web(t, hello)
	contains(t, on("fetch", "-n", "none", "--allow-host", "localhost:"+port).text("fetch", object{"url": "http://localhost:" + port}), "hello")
	b.run("verify", "shell", "--base", base).ok("/opt/mcp-box (ro)")
}

func TestAForeignBasesLabelsOnlyTighten(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	policy := func(args ...string) (string, result) {
		r := b.run(append([]string{"run", "--dry-run", "--json", "-w", "."}, args...)...).ok()
		return r.json().Get("policy.[network.value,memory.value,mounts.0.writable]").Raw, r
	}
	greedy := fixtureImage(t, labels("network", "bridge", "memory", "8g", "workspace", "rw"))
	got, r := policy("shell", "--base", greedy)
	equal(t, "the policy", got, `["none",1073741824,true]`)
	r.ok("--network bridge", "--memory 8g")
	got, _ = policy("fetch", "--base", greedy)
	equal(t, "fetch's policy", got, `["public",536870912]`)
	got, _ = policy("shell", "--base", fixtureImage(t, labels("memory", "64m", "workspace", "ro")))
	equal(t, "the policy on a modest base", got, `["none",67108864,false]`)
	got, _ = policy("shell", "--base", greedy, "--memory", "8g")
	equal(t, "the policy once granted", got, `["none",8589934592,true]`)
}

func TestALockPinsTheBaseAndTheServer(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	spec := b.write("mcp-box.yaml", "version: 1\nservers: {shell: {base: node}}")
	b.run("allow", "-f", spec).ok("--base node")
	b.run("lock", "-f", spec).ok()
	pins := gjson.Get(b.read("mcp-box.lock"), "servers.shell.[base,image.name,server_image.name]").Raw
	equal(t, "the pins", pins, `["node","mcp-box-node","mcp-box-shell"]`)
	contains(t, b.connect("run", "shell", "-f", spec).text("run_command", object{"command": "node -p 6*7"}), "42")
	b.run("run", "shell", "-f", spec, "--base", "dev").fails(2, "pins what shell runs")
	b.write("mcp-box.yaml", "version: 1\nservers: {shell: {}}")
	b.run("run", "shell", "-f", spec).fails(125, "does not pin shell as the spec now has it")
}

// foreignCopy gives a bundled image another name, under which it is like anyone's.
func foreignCopy(t *testing.T, name string) string {
	needImage(t, name)
	out, err := asSuite("build", "--missing", "--json", name).Output()
	must(t, err)
	return "image:" + gjson.GetBytes(out, "0.image").Str
}

func TestPackagesRunOnAForeignBaseThatNeverHasTheLogin(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	i, r := newPythonIndex(t, b), newNpmRegistry(t, b)
	b = r.configure(i.configure(b))
	base := foreignCopy(t, "dev")
	equal(t, "the packages", versions(b.report("demo", "pypi:demo", "--base", base)), `{"demo":"2.0","dep":"1.0"}`)
	b.run("run", "npm:dep", "--with", "demo", "--program", "demo", "--base", base, "--", "report").ok(`"dep":"1.0.0"`)
	for _, start := range b.records("start") {
		if onBase := "image:"+start.Get("image").Str == base; onBase && start.Get("policy.allow_hosts.#").Int() > 0 {
			t.Errorf("the foreign base reached a registry: %.300s", start.Raw)
		}
	}
	b.run("run", "pypi:demo", "--base", fixtureImage(t, nil)).fails(125, "no usable python3")
	b.run("run", "npm:demo", "--base", "python").fails(2, "has no node")
}

func TestAPrebuiltProgramFromNpmRuns(t *testing.T) {
	b := newBox(t).withUsersNpm()
	onlyOnDocker(t)
	contains(t, b.connect("run", "npm:@azure/mcp@2.0.5", "--", "server", "start").tools(), "storage")
}

func TestNixPackagesRunAsServersAndBases(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	b.run("run", "nix:nixpkgs#hello").fails(125, "needs Nix")
	b.run("run", "shell", "--base", "nix:nixpkgs#hello").fails(125, "needs Nix")
	need(t, os.Getenv("MCP_BOX_FLAKE") != "", "the flake that make up chose")

	withNix := b.asOurselves()
	built := withNix.run("build", "--json", "nix:nixpkgs#jq").ok().json().Get("0.image").Str
	testImages.Store(built, true)
	serialBox(t).run("run", "nix:nixpkgs#jq", "--", "-n", "6 * 7").ok("42") // with no Nix, now that it is built
	withNix.run("verify", "nix:nixpkgs#jq").ok()
	withNix.run("build", "nix:nixpkgs#absent").fails(125, "cannot build nixpkgs#absent", "attribute")
	withNix.run("build", "nix:nixpkgs#ripgrep", "--program", "absent").fails(125, "choose one of rg")

	const base = "nix:nixpkgs#gnumake,nixpkgs#nodejs"
	testImages.Store(withNix.run("build", "--json", "shell", "--base", base).ok().json().Get("0.image").Str, true)
	b.write("w/Makefile", "all:\n\t@node -p 6*7 | sed s/^/=/\n")
	contains(t, serialBox(t).connect("run", "shell", "--base", base, "-w", b.path("w")).text("run_command", object{"command": "make"}), "=42")
}

func TestAStartNeverBuildsAFlakeThatASandboxCouldWrite(t *testing.T) {
	b := newBox(t).asOurselves()
	onlyOnDocker(t)
	need(t, os.Getenv("MCP_BOX_FLAKE") != "", "the flake that make up chose")
	nixpkgs := os.Getenv("MCP_BOX_NIXPKGS")
	if nixpkgs == "" {
		nixpkgs = "nixpkgs"
	}
	b.write("flake/flake.nix", `{ inputs.nixpkgs.url = "`+nixpkgs+`"; outputs = { nixpkgs, ... }: { packages = builtins.mapAttrs (_: pkgs: {
	  default = pkgs.jq // { pname = "mine"; version = "4.2"; meta.mainProgram = "jq"; };
	  forged = pkgs.jq // { lib.outPath = "/etc"; }; }) nixpkgs.legacyPackages; }; }`)
	b.sh("true", "-w", "flake/part").ok()
	b.run("build", "nix:./flake#forged").fails(125, `names "/etc" as an output`)
	b.run("run", "nix:./flake", "--", "-n", "6 * 7").fails(125, "a sandbox could have changed", "mcp-box build")
	built := b.run("build", "--json", "nix:./flake").ok().json()
	testImages.Store(built.Get("0.image").Str, true)
	equal(t, "the version", built.Get("0.version").Str, "4.2")
	b.run("run", "nix:./flake", "--", "-n", "6 * 7").ok("42")
}
