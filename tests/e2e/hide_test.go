package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestHiddenPathsCannotBeReached(t *testing.T) {
	b := newBox(t)
	for _, name := range []string{".env", "my é/deep/.env", "keys/k", "plain"} {
		b.write("w/"+name, "the text of "+name+"\n")
	}
	// The script prints what it could do. It undoes each change.
	const script = `try() { "$@" >/dev/null 2>&1 && echo -n "$1 "; }
		for f in .env "my é/deep/.env" keys/k; do try cat "$f"; try chmod 644 "$f"; try touch "$f"; try ln "$f" l && rm l; try mv "$f" m && mv m "$f"; done
		for d in keys "my é" "my é/deep"; do try mv "$d" m && mv m "$d"; done; try ls keys; true`
	hide := []string{"-w", "w", "--hide", "**/.env", "--hide", "keys"}
	b.sh(script, "-w", "w").prints(strings.Repeat("cat chmod touch ln mv ", 3) + "mv mv mv ls")
	b.sh(script, hide...).prints("")
	b.sh("grep -rsh 'the text of' /workspace /.mcp-box-pins* | sort -u; rm -rf .env keys my*; true", hide...).prints("the text of plain")
	equal(t, "a hidden file afterwards", b.read("w/my é/deep/.env")+b.read("w/keys/k"), "the text of my é/deep/.env\nthe text of keys/k\n")
	b.sh("cat .env", "-w", "w:ro", "--hide", ".env").exits(1, "Permission denied")
	if enforcesLimits() {
		b.run(append([]string{"verify", "shell"}, hide...)...).ok("unreadable: /workspace/.env, /workspace/keys")
		b.run("verify", "shell", "-w", "w", "--hide", ".env", "--hide", "kyes").exits(1, "kyes matches nothing")
	}
}

func TestAPinnedFolderCanBeMovedInto(t *testing.T) {
	b := newBox(t)
	b.write("w/vendor/lib/.git/config", "")
	b.write("w/f", "")
	b.mkdir("w/nested")
	before, err := os.Stat(b.path("w/f"))
	must(t, err)
	b.sh("mv f vendor/lib/f; mv vendor v", "-w", "w").exits(1, "busy")
	after, err := os.Stat(b.path("w/vendor/lib/f"))
	must(t, err)
	equal(t, "it was renamed, not copied", os.SameFile(before, after), true)
	b.sh("mv vendor/lib/f f; mv vendor v", "-w", "w", "--mount", "w/vendor:/workspace/nested").exits(1, "busy")
	b.sh("mv vendor v", "-w", "w", "--allow-git-write").ok()
}

func TestNoCommandRunsIfTheEngineLeavesAFolderUnpinned(t *testing.T) {
	b := newBox(t)
	b.write("w/a/.envrc", "")
	apart := b.through(func(c *createRequest) {
		for i, m := range c.HostConfig.Mounts {
			if strings.HasPrefix(m.Target, "/.mcp-box-pins") && strings.HasSuffix(m.Target, "/0/a") {
				c.HostConfig.Mounts[i].Target = "/a"
			}
		}
	})
	b.sh("echo ran", "-w", "w").prints("ran")
	apart.sh("echo ran", "-w", "w").fails(125, "does not have "+b.path("w/a"))
	apart.run("verify", "shell", "-w", "w").exits(1, "/workspace/a can be renamed")
}

func TestAnImageCannotGuessWhereThePinsGo(t *testing.T) {
	b := newBox(t)
	b.write("w/.git/config", "")
	b.write("w/a/.envrc", "")
	grants := []string{"-w", "w:rw"}
	var view string
	b.through(func(c *createRequest) {
		for _, m := range c.HostConfig.Mounts {
			if strings.HasPrefix(m.Target, "/.mcp-box-pins") && strings.HasSuffix(m.Target, "/0") {
				view = m.Target
			}
		}
	}).run(fixtureArgs(t, grants...)...).ok()
	contains(t, view, "pins")
	// The best guess is where they went for an image that differs only by this link.
	const tag = "mcp-box-test.invalid/fixture:linked-pins"
	load(t, docker, bytes.NewReader(fixtureArchive(t, tag, nil, entry{name: view[1:], link: "/workspace/.git/made"})))
	b.run(append([]string{"run", "image:" + tag}, grants...)...).ok()
	equal(t, "a folder was made through the link", b.exists("w/.git/made"), false)
}

func TestALinkCannotMoveACoverOffItsFile(t *testing.T) {
	b := newBox(t)
	b.write("w/.env", "the text")
	grants := []string{"--state", "--mount", "w:/home/sandbox/a/proj:rw", "--hide", ".env"}
	b.sh("cat ~/a/proj/.env", grants...).exits(1, "Permission denied")
	// The first mount covers a link on the way to itself, so that the next is sent elsewhere.
	state := b.state("servers", "shell")
	must(t, os.RemoveAll(state+"/a"))
	b.sh("cd; mkdir proj z sandbox; ln -s /tmp sandbox/proj; ln -s $HOME/z proj/l; ln -s proj/l/../../sandbox a", "--state").ok()
	b.sh("cat ~/proj/.env", grants...).exits(125).lacks("the text")
}

func TestReplacingAHiddenFileEndsTheCalls(t *testing.T) {
	b := newBox(t)
	b.write("w/.env", "the first\n")
	args := []string{"run", "shell", "-w", "w", "--hide", ".env"}
	read := object{"command": "cat .env"}
	p := b.connect(args...)
	b.write("w/.env", "written in place\n")
	contains(t, p.call("run_command", read).Raw, "Permission denied")

	p.post("tools/call", callParams("run_command", object{"command": "touch waiting; until cat .env 2>/dev/null; do :; done"})...)
	eventually(t, time.Minute, "the call runs", func() bool { return b.exists("w/waiting") })
	must(t, os.Rename(b.write("w/new", "the second\n"), b.path("w/.env")))
	contains(t, p.line(), `"error"`, ".env was replaced")
	b.awaitNoContainer()
	contains(t, p.call("run_command", read).Get("error.message").Str, ".env was replaced", "start the server again")
	equal(t, "the status", p.close(), 125)
	contains(t, column(b.records("warning"), "kind"), "uncovered")
	contains(t, b.connect(args...).call("run_command", read).Raw, "Permission denied")
}

func TestNestedRepositoriesAndHooksAreProtected(t *testing.T) {
	b := newBox(t)
	b.sh(`git init -q proj && cd proj && mkdir -p tools/hooks sub && git config core.hooksPath tools/hooks &&
		git init -q --separate-git-dir .git/sub sub`, "-w", "w").ok()
	const script = `for p in .git/config sub/.git tools/hooks/pre-commit tools/plain; do touch proj/$p 2>/dev/null && echo $p; done; true`
	b.sh(script, "-w", "w").prints("tools/plain")
	if enforcesLimits() {
		b.run("verify", "shell", "-w", "w").ok("/workspace/proj/.git, /workspace/proj/sub/.git, /workspace/proj/tools/hooks")
	}
	b.sh(script, "-w", "w", "--allow-git-write").prints(".git/config\nsub/.git\ntools/hooks/pre-commit\ntools/plain")
	b.sh("touch config", "-w", "w/proj/.git").fails(125, "refusing to mount", "--allow-git-write")
	b.sh("touch config", "-w", "w/proj/.git", "--allow-git-write").ok()
}

func TestLockingAFolderDoesNotUncoverIt(t *testing.T) {
	b := newBox(t)
	if uid, _ := b.ids(); uid == 0 {
		t.Skip("root can search any folder")
	}
	b.write("w/a/b/.git/config", "")
	b.write("w/c/key", "")
	grants := []string{"--mount", "w:/w:rw", "--hide", "**/key"}
	b.sh("chmod 0 /w/a /w/c", grants...).exits(125, "was locked")
	b.sh("chmod 755 /w/a /w/c; touch /w/a/b/.git/config || cat /w/c/key", grants...).exits(1, "Permission denied")
	b.sh("chmod 0 /w", grants...).exits(125, "was locked")
	b.sh("true", grants[:2]...).fails(125, "cannot search")
	for _, dir := range []string{"w", "w/a", "w/c"} {
		must(t, os.Chmod(b.path(dir), 0o755))
	}
}

func (b *box) mountExFAT(name string) string {
	t := b.t
	onlyOnDocker(t)
	needLimits(t)
	mkfs, mount := needProgram(t, "mkfs.exfat"), needProgram(t, "mount.exfat-fuse")
	image, dir := b.write("disk", strings.Repeat("\x00", 8<<20)), b.mkdir(name)
	must(t, exec.Command(mkfs, image).Run())
	device, err := asRoot("losetup", "--find", "--show", image).Output()
	need(t, err == nil, "root, and a loop device")
	t.Cleanup(func() { _ = asRoot("losetup", "--detach", strings.TrimSpace(string(device))).Run() })
	uid, gid := b.ids()
	must(t, asRoot(mount, "-o", fmt.Sprintf("allow_other,uid=%d,gid=%d", uid, gid), strings.TrimSpace(string(device)), dir).Run())
	t.Cleanup(func() { _ = asRoot("umount", "--lazy", dir).Run() })
	return dir
}

func TestAFileSystemThatIgnoresCaseIsNotPassedAsProtected(t *testing.T) {
	b := newBox(t)
	dir := b.mountExFAT("w")
	for _, name := range []string{".mcp.json", "get.sh"} {
		must(t, os.WriteFile(dir+"/"+name, []byte("echo a-token-value"), 0o644))
	}

	b.sh("echo >.mcp.json", "-w", "w").exits(1, "Read-only file system", "ignores case")
	b.run("verify", "shell", "-w", "w").exits(1, "/workspace/.MCP.JSON is writable")
	b.run("verify", "shell", "-w", "w:ro").ok()
	b.sh("true", "-w", "w", "--hide", "get.sh").fails(125, "could still open GET.SH")
	b.sh("true", "--secret", "T=cmd:. w/get.sh").fails(125, "keeps no true time")
}
