package nix_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
)

var bothModules = []string{"nixos", "homeManager"}

// needLib skips even under `make test`: an offline machine has no copy of nixpkgs.
func needLib(t *testing.T) {
	t.Helper()
	if os.Getenv("MCP_BOX_TEST_NIXPKGS_LIB") == "" {
		t.Skip("MCP_BOX_TEST_NIXPKGS_LIB does not name nixpkgs' lib folder")
	}
	needFlake(t)
}

// onModules is onExpr with the attributes of testdata/modules.nix in scope.
func onModules(expr string, args ...string) *exec.Cmd {
	return onExpr(`with import (root + "/tests/nix/testdata/modules.nix") { inherit pkgs; }; `+expr, args...)
}

func enabled(options string) string {
	return `{ programs.mcp-box = { enable = true; ` + options + ` }; }`
}

func install(module, configuration string) *exec.Cmd {
	return onModules("installedBy."+module+" "+configuration, "build", "--no-link", "--json")
}

func TestModulesWriteTheSpec(t *testing.T) {
	needLib(t)
	for _, module := range bothModules {
		t.Run(module, func(t *testing.T) {
			dir := build(t, install(module, `(root + "/tests/nix/testdata/every-option.nix")`)).Outputs.Out
			servers := decode[struct{ Servers map[string]map[string]any }](t, readFile(t, dir+"/mcp-box/mcp-box.yaml")).Servers

			if want := decode[map[string]any](t, readFile(t, "testdata/every-option.json")); !reflect.DeepEqual(servers["Every.option"], want) {
				t.Errorf("got %v\nwant %v", servers["Every.option"], want)
			}
			if want := map[string]any{"server": "shell"}; !reflect.DeepEqual(servers["shell"], want) {
				t.Errorf("a server with nothing set is %v", servers["shell"])
			}

			if got := fmt.Sprint(servers["known"]); got != "map[allow-hosts:[localhost:5432] args:[${mcp-box:DATABASE_URL}] server:npm:@modelcontextprotocol/server-postgres]" {
				t.Errorf("a server from the catalog is %s", got)
			}

			if got := fmt.Sprint(servers["far"]["headers"]); got != "[Authorization: Bearer ${TOKEN}]" {
				t.Errorf("the headers of a remote server are %s", got)
			}

			preload := readFile(t, dir+"/preload")
			for line, want := range map[string]bool{
				"load mcp-box-guest:": true, "load mcp-box-shell:": true, "load mcp-box-node:": true, "load mcp-box-sqlite:": false,
				"load mcp-box-python:": true, "load mcp-box-dev:": true, "load mcp-box-browser:": false, "fetch py\n": module == "homeManager",
				"load mcp-box-remote:": true, "fetch My_jq-": true, "fetch Every.option": module == "homeManager",
			} {
				if strings.Contains(preload, line) != want {
					t.Errorf("want %q to be in the preload script: %v\n%s", line, want, preload)
				}
			}
		})
	}
}

// startEngine returns the socket of a throw-away engine with no images.
func startEngine(t *testing.T, kind string) string {
	t.Helper()
	for _, program := range []string{"docker", kind} {
		if _, err := exec.LookPath(program); err != nil {
			skip(t, "the "+program+" program is not installed")
		}
	}
	dir, err := os.MkdirTemp("/tmp", "mcp-box-modules-") // short enough for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		must(t, exec.Command("../../scripts/engine.sh", "stop", dir))
		must(t, exec.Command("bash", "-c", `source ../../scripts/lib.sh && as_root rm -rf --one-file-system "$1"`, "bash", dir))
	})
	must(t, exec.Command("../../scripts/engine.sh", "start", dir, kind))
	return dir + "/docker.sock"
}

func TestModuleCommandsRunServers(t *testing.T) {
	needLib(t)
	dir := build(t, install("nixos", enabled(`host = "`+startEngine(t, "docker")+`";
		servers.answer = { package = pkgs.jq; args = [ "-n" "6 * 7" ]; };
		servers.local.server = "script:${builtins.toFile "s.js" "console.log(7 * 7)"}";
		servers.work = { base = "node"; server = "shell"; workspace = "~/work"; secrets.WORD = "cmd:echo open sesame"; };`))).Outputs.Out

	// As a client or systemd starts them: with no variable that names the engine or the flake.
	home := t.TempDir()
	start := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(dir, program), args...)
		cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
		return cmd
	}
	if out := must(t, start("preload")); !strings.Contains(out, "Loaded image: mcp-box-shell:") {
		t.Errorf("the unit did not load the system's own image: %s", out)
	}
	must(t, start("bin/mcp-box-work", "--", "bash", "-c", `echo "$WORD" >said`))
	if said := readFile(t, home+"/work/said"); said != "open sesame\n" {
		t.Errorf("the secret arrived as %q", said)
	}
	if out, err := start("bin/mcp-box-local").CombinedOutput(); err != nil || !strings.Contains(string(out), "49") {
		t.Errorf("the script in the store gave %q, %v", out, err)
	}
	// What is not JSON-RPC goes to stderr.
	if out, err := start("bin/mcp-box-answer").CombinedOutput(); err != nil || !strings.Contains(string(out), "42") {
		t.Errorf("the package's server gave %q, %v", out, err)
	}
}

func TestTheServiceOffersTheServersOverHTTP(t *testing.T) {
	needLib(t)
	for module, unit := range map[string]string{
		"nixos": "systemd.services.mcp-box-serve.serviceConfig", "homeManager": "systemd.user.services.mcp-box-serve.Service",
	} {
		home := t.TempDir()
		if err := os.WriteFile(home+"/a token", []byte("sixteen-characters\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		configuration := enabled(`servers = { shell = { }; sqlite = { }; }; serve = { enable = true; listen = "127.0.0.1:0";
			servers = [ "sqlite" ]; tokenFiles.me = "~/a token"; maxSessions = 2; idle = "1m"; ` +
			map[string]string{"nixos": `user = "someone";`}[module] + ` };`)
		script := build(t, onModules(`pkgs.runCommand "start" { } "ln -s ${(`+module+` `+configuration+`).config.`+unit+`.ExecStart} $out"`,
			"build", "--no-link", "--json")).Outputs.Out
		service := exec.CommandContext(t.Context(), script)
		service.Env = []string{"HOME=" + home, "DOCKER_HOST=" + os.Getenv("DOCKER_HOST")}
		stderr, _ := service.StderrPipe()
		if err := service.Start(); err != nil {
			t.Fatal(err)
		}
		said, _ := bufio.NewReader(stderr).ReadString('\n')
		_, url, _ := strings.Cut(strings.TrimSuffix(said, "/mcp\n"), "serving at ")
		for path, want := range map[string]string{"/sqlite/mcp": `"serverInfo"`, "/shell/mcp": "no such endpoint"} {
			got := must(t, exec.Command("curl", "-s", "--noproxy", "*", url+path, "-H", "Authorization: Bearer sixteen-characters", "--json",
				`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`))
			if !strings.Contains(got, want) {
				t.Errorf("%s: %s gave %s after %s", module, path, got, said)
			}
		}
		_, _ = service.Process.Signal(syscall.SIGTERM), service.Wait()
		if code := service.ProcessState.ExitCode(); code != 143 {
			t.Errorf("%s: it exited with %d, which the unit takes for a failure", module, code)
		}
	}
}

func TestNixOSModuleSuitsEachEngine(t *testing.T) {
	needLib(t)
	type outcome struct {
		Docker, SystemUnit bool
		UserUnitFor        string
	}
	const people = "!@system"
	for settings, want := range map[string]outcome{
		``:                                      {Docker: true, SystemUnit: true},
		`virtualisation.docker.enable = false;`: {},

		`virtualisation.docker.rootless.enable = true;`:                           {UserUnitFor: people},
		`virtualisation.podman.enable = true;`:                                    {UserUnitFor: people},
		`virtualisation.podman = { enable = true; dockerCompat = true; };`:        {UserUnitFor: people},
		`virtualisation.podman = { enable = true; dockerSocket.enable = true; };`: {SystemUnit: true},
		`virtualisation = { podman.enable = true; docker.enable = true; };`:       {Docker: true, SystemUnit: true},
		`virtualisation.podman.enable = true; programs.mcp-box.preload = false;`:  {},

		`virtualisation.podman.enable = true; programs.mcp-box.host = "unix:///run/podman/podman.sock";`:   {SystemUnit: true},
		`virtualisation.docker.rootless.enable = true; programs.mcp-box.host = "/run/user/7/docker.sock";`: {UserUnitFor: "7"},
		`virtualisation.docker.enable = false; programs.mcp-box.host = "unix:///run/user/7/docker.sock";`:  {UserUnitFor: "7"},
	} {
		got := decode[outcome](t, must(t, onModules(`with (nixos { imports = [ `+enabled(`servers.shell = { };`)+` ]; `+settings+` }).config; {
			docker = virtualisation.docker.enable;
			systemUnit = systemd.services ? mcp-box-preload;
			userUnitFor = systemd.user.services.mcp-box-preload.unitConfig.ConditionUser or "";
		}`, "eval", "--json")))
		if got != want {
			t.Errorf("{ %s } gives %+v, want %+v", settings, got, want)
		}
	}
}

func TestUserUnitsLoadImagesIntoPodman(t *testing.T) {
	needLib(t)
	home, runtimeDir := t.TempDir(), t.TempDir()
	must(t, exec.Command("mkdir", runtimeDir+"/podman"))
	must(t, exec.Command("ln", "-s", startEngine(t, "podman"), runtimeDir+"/podman/podman.sock"))
	// As on a machine with no Docker of its own, whether or not this one has.
	docker := `docker-client = pkgs.runCommand "docker" { } ''
		mkdir -p $out/bin
		printf '%s\n' '#!/bin/sh' 'test -n "$DOCKER_HOST" && exec docker "$@"' >$out/bin/docker
		chmod +x $out/bin/docker'';`
	shell := enabled(`servers.shell = { };`)

	for i, installed := range []string{
		`installedBy.nixos { imports = [ ` + shell + ` ]; virtualisation.podman.enable = true; }`,
		`installedBy.homeManager ` + shell,
	} {
		dir := build(t, onExpr(`with import (root + "/tests/nix/testdata/modules.nix") { pkgs = pkgs // { `+docker+` }; }; `+installed,
			"build", "--no-link", "--json")).Outputs.Out
		preload := exec.Command(dir + "/preload")
		preload.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "XDG_RUNTIME_DIR=" + runtimeDir}
		if out := must(t, preload); strings.Contains(out, "Loaded image") != (i == 0) {
			t.Errorf("only the first unit should load images; unit %d printed %q", i+1, out)
		}
		command := exec.Command(dir+"/bin/mcp-box-shell", "--", "echo", "served")
		command.Env = []string{"HOME=" + home, "DOCKER_HOST=unix://" + runtimeDir + "/podman/podman.sock"}
		if out := must(t, command); out != "served\n" {
			t.Errorf("the command printed %q", out)
		}
	}
}

func TestModulesRejectBadValues(t *testing.T) {
	needLib(t)
	for options, want := range map[string]string{
		`servers.a.network = "host";`:                       "servers.a.network",
		`servers.a.allow-hosts = [ ];`:                      "does not exist",
		`servers.a.workspace = "./data";`:                   "starts with / or ~/",
		`servers.a.workspace = /srv/data;`:                  "servers.a.workspace",
		`servers.a.mounts = [ "srv" ];`:                     "HOST[:PATH]",
		`servers.a.catalog = "absent";`:                     "servers.a.catalog",
		`servers.a.memory = 512;`:                           "size such as",
		`servers.a.server = "script:./server.py";`:          "starts with / or ~/",
		`servers.a = { package = pkgs.jq; base = "dev"; };`: "takes no `base`",
		`servers.a.idle = "10";`:                            "time such as",
		`servers.shell = { }; serve.enable = true;`:         "needs a token",
		`servers.shell = { }; serve = { enable = true; tlsKey = "${root + "/VERSION"}"; };`: "outside the Nix store",
		`servers.a.cpus = 0;`:                                   "servers.a.cpus",
		`servers.a.user = "alice";`:                             "UID[:GID]",
		`servers.a.secrets.T = "hunter2";`:                      "env:VAR",
		`servers.a.secrets.T = root + "/VERSION";`:              "outside the Nix store",
		`servers.a.secrets.T = "file:${root + "/VERSION"}";`:    "outside the Nix store",
		`servers.a.envFiles = [ (root + "/VERSION") ];`:         "outside the Nix store",
		`servers."a b" = { };`:                                  `the name "a b"`,
		`servers.a = { server = "shell"; package = pkgs.jq; };`: "not both",
	} {
		for _, module := range bothModules {
			t.Run(module+" "+options, func(t *testing.T) {
				wantFailure(t, onModules(`(`+module+` `+enabled(options)+`).config.programs.mcp-box.servers`, "eval", "--json"), want)
			})
		}
	}
}

func TestTheLauncherChecksTheSpecAtBuildTime(t *testing.T) {
	needLib(t)
	for options, want := range map[string]string{
		`servers.shell = { profile = "internet-off"; network = "public"; };`:   "internet-off",
		`servers.shell = { }; lockFile = builtins.toFile "lock" "not a lock";`: "mcp-box.lock",
	} {
		if _, err := run(install("nixos", enabled(options))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("{ %s }: want a failed build with %q, got %v", options, want, err)
		}
	}
}

func TestModuleSettings(t *testing.T) {
	needLib(t)
	for expr, want := range map[string]string{
		`(nixos ` + enabled(`preload = false; servers.shell = { };`) + `).config.systemd.services`: "{}",
		`(nixos { }).config.environment`:                          `{"etc":{},"systemPackages":[]}`,
		`(homeManager ` + enabled(``) + `).config.xdg.configFile`: "{}",
		// Every option has a description.
		`map (o: o.name) (lib.filter (o: lib.hasPrefix "programs.mcp-box" o.name && o.description == null)
			(lib.optionAttrSetToDocList (nixos { }).options))`: "[]",
	} {
		if got := strings.TrimSpace(must(t, onModules(expr, "eval", "--json"))); got != want {
			t.Errorf("%s is %s, want %s", expr, got, want)
		}
	}
}

func TestHomeManagerFillsProgramsMCP(t *testing.T) {
	needLib(t)
	if os.Getenv("MCP_BOX_TEST_HOME_MANAGER") == "" {
		t.Skip("MCP_BOX_TEST_HOME_MANAGER does not name a copy of Home Manager")
	}
	dir := build(t, install("homeManager", enabled(`servers.notes.server = "sqlite";`))).Outputs.Out
	servers := decode[struct {
		MCPServers map[string]struct{ Command string }
	}](t, readFile(t, dir+"/mcp/mcp.json")).MCPServers

	want, err := filepath.EvalSymlinks(dir + "/bin/mcp-box-notes")
	if err != nil || len(servers) != 1 || servers["notes"].Command != want {
		t.Errorf("the servers are %v; want only notes, as %s (%v)", servers, want, err)
	}
}
