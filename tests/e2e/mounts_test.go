package e2e

import (
	"net"
	"os"
	"strings"
	"testing"
)

func TestWorkspacesAreMountedAsNamed(t *testing.T) {
	b := newBox(t)
	for _, name := range []string{"a,b", "c,readonly", "with space", "é", `q"uote`, "co:lon", "k=v"} {
		b.sh("echo hi >f", "-w", name).ok()
		equal(t, name+"/f", b.read(name+"/f"), "hi\n")
	}
	b.sh("ls -A; touch f").prints("")
}

func TestMountsAreReadOnlyUntilGranted(t *testing.T) {
	b := newBox(t)
	b.write("data/f", "text")
	b.sh("cat /data/f").exits(1, "No such file")
	b.sh("cat /data/f /one; touch /data/g", "--mount", "data:/data", "--mount", "data/f:/one").exits(1, "texttext", "Read-only file system")
	b.sh("touch /data/g", "--mount", "data:/data:rw").ok()
	b.sh("touch h", "-w", "data:ro").exits(1, "Read-only file system")
	b.sh("touch h", "-w", "data", "--profile", "readonly").exits(1, "Read-only file system")
	b.sh("touch h", "-w", "data").ok()
	equal(t, "the files exist", b.exists("data/g") && b.exists("data/h"), true)
	b.sh("true", "-w", ".", "--mount", "data:/workspace/absent").fails(125, "create it")
}

func TestBindsAreNotRecursive(t *testing.T) {
	b := newBox(t)
	if engineKind == "rootless" {
		t.Skip("a rootless engine does not see mounts made after it started")
	}
	for _, name := range []string{"plain", "a,b"} {
		inner := b.mountTmpfs(name + "/inner")
		b.write(inner+"/f", "")
		b.sh("ls inner", "-w", name).prints("")
		b.sh("ls", "-w", inner).prints("f")
	}
}

func (b *box) mountTmpfs(name string) string {
	b.t.Helper()
	dir := b.mkdir(name)
	need(b.t, asRoot("mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", dir).Run() == nil, "root, to mount a file system")
	b.t.Cleanup(func() { _ = asRoot("umount", "--lazy", dir).Run() })
	return dir
}

func TestRefusedMounts(t *testing.T) {
	b := newBox(t)
	b.write(b.home+"/.ssh/id", "a key made for this test")
	must(t, os.Symlink(b.home+"/.ssh", b.path("innocent")))
	agent, err := net.Listen("unix", b.mkdir("agent")+"/s")
	must(t, err)
	defer agent.Close()
	b = b.with("SSH_AUTH_SOCK=" + b.path("agent/s"))
	for path, reason := range map[string]string{
		"/": "whole file system", b.home: "home folder", b.home + "/..": "home folder", "~/.ssh": "credential", "innocent": "credential",
		"/run": "sockets", "/proc/sys": "sockets", "agent": "SSH agent", "~/.local/state": "state", "~/.local/bin": "programs", "/usr": "programs",
		"~/.cursor": "client", strings.TrimSuffix(launcher, "/mcp-box"): "would be writable",
	} {
		b.sh("true", "-w", path).fails(125, "refusing to mount", reason, "--unsafe-mount")
	}
	b.sh("true", "--mount", strings.TrimPrefix(engineHost, "unix://")+":/s").fails(125, "socket")
	equal(t, "a refused workspace was created", b.exists(b.home+"/.cursor"), false)

	b.mkdir(b.home + "/.local/bin")
	b.sh("ls", "-w", "~/.local/bin:ro").ok()
	b.sh("cat id", "-w", "innocent", "--unsafe-mount").prints("a key made for this test")
	contains(t, column(b.records("warning"), "kind"), "unsafe-mount")
}

func TestProtectedPaths(t *testing.T) {
	b := newBox(t)
	b.write("w/.git/hooks/sample", "")
	b.write("w/.envrc", "")
	b.write("w/.vscode/tasks.json", "{}")
	b.write("outside/secret", "")
	must(t, os.Symlink(b.path("outside"), b.path("w/.claude")))
	// The script prints what it could change.
	const script = `for p in .git/hooks/x .git/commondir .envrc .vscode/tasks.json plain; do (echo >$p) 2>/dev/null && echo $p; done
		mv .git moved 2>/dev/null && echo moved && mv moved .git; ls .claude/ 2>/dev/null; true`
	b.sh(script, "-w", "w").prints("plain").ok(".claude is a link")
	b.sh("cd /w;"+script, "--mount", "w:/w:rw").prints("plain")
	b.sh(script, "-w", "w", "--allow-git-write").prints(".git/hooks/x\n.git/commondir\nplain\nmoved")
	if engineKind != "rootless" { // which has no bridge here
		b.sh(script, "-w", "w", "--profile", "trusted").prints(".git/hooks/x\n.git/commondir\n.envrc\n.vscode/tasks.json\nplain\nmoved")
	}

	b.write("tree/.git", "gitdir: elsewhere")
	b.sh("echo >.git", "-w", "tree").exits(1, "Read-only file system")
	b.sh("echo {} >.mcp.json", "-w", "tree").ok(".mcp.json appeared")
	contains(t, column(b.records("warning"), "kind"), "protected-path")
}
