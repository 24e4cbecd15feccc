package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func owner(t *testing.T, path string) string {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Uid)
}

// eachCaller runs f as an ordinary user and, if we are root, as root.
func eachCaller(t *testing.T, f func(t *testing.T, b *box)) {
	t.Parallel()
	t.Run("user", func(t *testing.T) { f(t, serialBox(t)) })
	if caller != nil && engineKind != "rootless" {
		t.Run("root", func(t *testing.T) {
			b := serialBox(t)
			b.as = nil
			must(t, os.Chown(b.dir, 0, 0))
			f(t, b)
		})
	}
}

func TestWalls(t *testing.T) {
	eachCaller(t, func(t *testing.T, b *box) {
		b.sh("touch /etc/naughty").exits(1, "Read-only file system")
		b.sh("curl -sS https://example.com").exits(6, "Could not resolve host")
		b.run("run", "shell", "--", "sudo", "-l").exits(127, "sudo: command not found")
		b.run("run", "shell", "--", "/etc").exits(126)

		uid, gid := b.ids()
		inside := fmt.Sprintf("%d:%d", uid, gid)
		if engineKind == "rootless" {
			inside = "0:0"
		}
		r := b.sh(`echo $(id -u):$(id -g); whoami >&2; touch made ~/file /tmp/file`, "-w", ".").prints(inside)
		equal(t, "the new file's owner", owner(t, b.path("made")), fmt.Sprint(uid))
		equal(t, "a warning for root", strings.Contains(r.stderr, "running as root"), uid == 0)
		// 7 is a refused connection: the name resolved.
		b.sh("curl -sS http://localhost:1").exits(7)
	})
}

func TestSudoCallerOwnsTheFiles(t *testing.T) {
	b := newBox(t)
	if caller == nil || engineKind == "rootless" {
		t.Skip("only root can stand in for sudo, on a rootful engine")
	}
	b.as = nil
	b.with("SUDO_UID=5151", "SUDO_GID=5252").sh("id -u; id -g; touch f", "-w", "new/dir").prints("5151\n5252").lacks("running as root")
	for _, path := range []string{"new", "new/dir", "new/dir/f"} {
		equal(t, "the owner of "+path, owner(t, b.path(path)), "5151")
	}
	b.sh("id -u; id -g", "--user", "77:88").prints("77\n88")
}

func TestShellImageHasItsTools(t *testing.T) {
	b := newBox(t)
	b.sh(`set -e; for p in bash ls rg fd git curl jq sqlite3 tar gzip grep sed awk find; do $p --version >/dev/null 2>&1 || $p -W version; done
		test -s /etc/ssl/certs/ca-certificates.crt`).ok()
}

func TestTmpRunsProgramsOnlyUnderDev(t *testing.T) {
	b := newBox(t)
	const script = "printf '#!/bin/sh\necho ran' >/tmp/p; chmod +x /tmp/p; /tmp/p"
	b.sh(script).exits(126, "Permission denied")
	b.sh(script, "--profile", "dev").prints("ran")
}

func TestTerminalIsAUsableShell(t *testing.T) {
	b := newBox(t)
	cmd := b.command("run", "shell", "--", "bash")
	terminal, err := pty.StartWithAttrs(cmd, &pty.Winsize{Rows: 31, Cols: 97}, &syscall.SysProcAttr{Setsid: true, Setctty: true, Credential: b.as})
	must(t, err)
	defer terminal.Close()
	screen := &syncBuffer{}
	go func() { _, _ = io.Copy(screen, terminal) }()
	expect := func(keys, phrase string) {
		t.Helper()
		_, _ = io.WriteString(terminal, keys)
		eventually(t, 30*time.Second, phrase, func() bool { return strings.Contains(screen.String(), phrase) })
	}
	expect("", "bash-")
	expect("stty size\n", "31 97")
	must(t, pty.Setsize(terminal, &pty.Winsize{Rows: 40, Cols: 120}))
	expect("until stty size | grep 40; do sleep 0.1; done\n", "40 120")
	expect("bash -c 'echo $((6*7))nd; exec sleep 1000'\n", "42nd")
	expect("\x03", "^C")
	expect("echo status $?\n", "status 130")
	expect("exit 7\n", "exit")
	_ = cmd.Wait()
	equal(t, "the exit status", cmd.ProcessState.ExitCode(), 7)
}

func TestOfficialClientCallsATool(t *testing.T) {
	b := newBox(t)
	for _, revision := range []string{"2024-11-05", "2025-11-25", "2026-07-28"} {
		client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
		// An emulated engine can take longer to remove a container than the client's usual 5 s.
		transport := &mcp.CommandTransport{Command: b.command("run", "shell"), TerminateDuration: time.Minute}
		session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
		must(t, err)
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "run_command", Arguments: object{"command": "echo $((6*7))"}})
		must(t, err)
		contains(t, result.Content[0].(*mcp.TextContent).Text, "42")
		must(t, session.Close())
	}
	equal(t, "the outcomes", column(b.records("result"), "outcome"), "ok ok ok")
}

func TestEngineAppliesTheLabels(t *testing.T) {
	b := newBox(t)
	needLimits(t)
	b.connect("run", "shell", "--cpus", "0.5", "-e", "PLAIN=not-in-inspect")
	raw := b.inspected()
	for path, want := range map[string]string{
		"HostConfig.ReadonlyRootfs": "true", "HostConfig.Privileged": "false", "HostConfig.LogConfig.Type": "none", "HostConfig.AutoRemove": "true",
		"HostConfig.Memory": "1073741824", "HostConfig.MemorySwap": "1073741824", "HostConfig.PidsLimit": "512", "HostConfig.NetworkMode": "none", "LogPath": "",
	} {
		equal(t, path, raw.Get(path).String(), want)
	}
	equal(t, "the variable in the engine's view", strings.Contains(raw.Raw, "not-in-inspect"), false)

	report := b.run("inspect", "shell", "--json").ok().json()
	for path, want := range map[string]string{
		"policy.memory.from": "label", "policy.cpus.from": "flag", "policy.user.from": "default", "image": imageIDs["shell"],
		"applied.memory": "1073741824", "applied.read_only_root": "true", "applied.state": "running",
	} {
		equal(t, path, report.Get(path).String(), want)
	}
	b.run("inspect", report.Get("id").Str[:6]).ok("POLICY", "APPLIED", "label")
}

func TestForeignLabelsOnlyTighten(t *testing.T) {
	b := newBox(t)
	policy := func(server string, grants ...string) (result, string) {
		r := b.run(append([]string{"run", server, "--dry-run", "--json"}, grants...)...).ok()
		return r, r.json().Get(`policy.[network.value,allow_hosts.#,memory.value,pids.value,mounts.0.writable]`).Raw
	}
	_, got := policy(fixtureImage(t, nil), "-w", ".")
	equal(t, "the policy without labels", got, `["none",0,536870912,256,true]`)

	greedy := fixtureImage(t, labels("network", "bridge", "allow-hosts", `["api.example.com"]`, "memory", "8g", "pids", "64", "workspace", "ro"))
	r, got := policy(greedy, "-w", ".")
	equal(t, "the policy under foreign labels", got, `["none",0,536870912,64,false]`)
	contains(t, r.stderr, "--network bridge", "--allow-host api.example.com", "--memory 8g")
	r, got = policy(greedy, "--allow-host", "api.example.com", "--memory", "8g", "-w", ".:rw")
	equal(t, "the policy once granted", got, `["none",1,8589934592,64,true]`)
	r.lacks("--allow-host api").lacks("--memory 8g")

	b.run("run", fixtureImage(t, labels("read-only-root", "false"))).fails(125, "below the floor")
	b.run("run", fixtureImage(t, labels("schema", "2", "future", "x"))).fails(125, "upgrade mcp-box")
}

func TestDryRunLineWorksAndStartsNothing(t *testing.T) {
	b := newBox(t)
	b.run("run", "shell", "-w", "missing", "--dry-run", "--secret", "K=cmd:touch ran").ok("docker run", "label", "secret")
	equal(t, "something was made", b.exists("missing") || b.exists("ran") || len(b.logFiles()) > 0, false)

	onlyOnDocker(t)
	cli := needProgram(t, "docker")
	b.write("a,b/f", "seen")
	var line []string
	for _, word := range b.run("run", "shell", "-w", "a,b", "--dry-run", "--json", "--", "bash", "-c", "cat f; touch /x").json().Get("docker_run").Array() {
		line = append(line, word.Str)
	}
	b.finish(b.program(cli, line[1:]...)).exits(1, "seen", "Read-only file system")
	// Each image also serves under a plain docker run.
	b.attach(b.program(cli, "run", "--rm", "-i", "--network", "none", imageIDs["shell"])).handshake()
}
