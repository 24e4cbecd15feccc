//go:build platforms

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Each of these needs the platform that scripts/test-platforms.sh runs it on.

func TestAppArmorConfinesTheSandbox(t *testing.T) {
	newBox(t).sh("cat /proc/self/attr/current /sys/fs/cgroup/cgroup.controllers").ok("docker-default (enforce)", "memory")
}

func TestPodmansOwnMountsStayOut(t *testing.T) {
	b := newBox(t)
	out, err := exec.Command("podman", "run", "--rm", "--network=none", "--entrypoint=ls", imageIDs["shell"], "/run/secrets").CombinedOutput()
	contains(t, fmt.Sprint(string(out), err), "key\n")
	b.sh("ls -A /run/secrets").prints("")
}

func TestDoctorSaysHowToStartPodman(t *testing.T) {
	b := newBox(t)
	b.env = slices.DeleteFunc(b.env, func(e string) bool { return strings.HasPrefix(e, "DOCKER_HOST=") })
	b.run("doctor").ok("rootless Podman")
	// The machine also has Docker, whose socket this user may not use.
	b.with("XDG_RUNTIME_DIR="+b.mkdir("off")).run("doctor").exits(1, "systemctl --user enable --now podman.socket")
	b.run("doctor", "-H", "/run/podman/podman.sock").exits(1, "podman.socket").lacks("usermod")
}

func selinuxType(t *testing.T, path string) string {
	label := make([]byte, 256)
	n, err := unix.Getxattr(path, "security.selinux", label)
	must(t, err)
	return strings.Split(string(label[:n]), ":")[2]
}

// unlabelled moves the box to a folder of the real home, which no container may read.
func (b *box) unlabelled() *box {
	root, err := os.MkdirTemp(os.Getenv("HOME"), "")
	must(b.t, err)
	b.home, b.dir = b.mkdir(root+"/home"), b.mkdir(root+"/project")
	return b.with("HOME=" + b.home)
}

func TestSELinuxLabelsOnlyOurFoldersAndNamesTheStepForTheUsers(t *testing.T) {
	b := newBox(t).unlabelled()
	b.sh("cat /proc/self/attr/current; echo one >~/f", "--state").ok(":container_t:s0\x00")
	b.write("my w/.env", "KEY=hush")
	before := selinuxType(t, b.path("my w"))
	refused := b.sh("ls", "-w", "my w")
	refused.fails(125, "SELinux does not let the sandbox read")
	b.run("verify", "shell", "-w", "my w").exits(1, "FAIL", "chcon")
	equal(t, "the folder's type", selinuxType(t, b.path("my w")), before)

	_, fix, _ := strings.Cut(refused.stderr, "label it: ")
	b.finish(b.with("PATH=/usr/bin").program("/bin/sh", "-c", fix)).ok()
	b.sh("echo two >f; cat .env", "-w", "my w", "--hide", ".env").exits(1, "Permission denied")
	b.sh("echo three >>f; cat ~/f f", "-w", "my w", "--state").prints("one\ntwo\nthree")
	b.run("verify", "shell", "-w", "my w", "--state").ok().lacks("FAIL")
}

func TestSELinuxLetsAPackageInstallAndRun(t *testing.T) {
	b := newBox(t).unlabelled()
	b = newNpmRegistry(t, b).configure(b)
	b.finish(b.unhurried(launcher, "run", "npm:demo", "--exec", "--", "demo", "report")).ok(`"dep":"1.0.0"`, `"write":"EROFS"`)
}

// machine is the virtual machine whose engine the suite uses.
type machine struct {
	t   *testing.T
	dir string
}

func (m machine) ssh(script string) *exec.Cmd {
	return exec.Command(m.dir+"/bin/ssh", "root@machine", script)
}

func (m machine) run(script string) {
	m.t.Helper()
	if out, err := m.ssh(script).CombinedOutput(); err != nil {
		m.t.Fatalf("%s: %v: %s", script, err, out)
	}
}

// share gives the machine a folder as Colima does, over sshfs. As on Docker Desktop, it shows as root's there.
func (m machine) share(b *box, dir string) {
	server := b.unhurried("/usr/lib/openssh/sftp-server")
	client := m.ssh(fmt.Sprintf("mkdir -p %s && exec sshfs -o passive,allow_other,uid=0,gid=0 :%[1]s %[1]s", dir))
	var err error
	server.Stdin, err = client.StdoutPipe()
	must(m.t, err)
	client.Stdin, err = server.StdoutPipe()
	must(m.t, err)
	must(m.t, errors.Join(server.Start(), client.Start()))
	m.t.Cleanup(func() { _, _, _ = client.Process.Kill(), client.Wait(), server.Wait() })
	eventually(m.t, 5*time.Minute, "the share", func() bool { return m.ssh("mountpoint -q "+dir).Run() == nil })
}

// login gives the box's user an ssh that reaches the machine.
func (m machine) login(b *box) *box {
	for _, name := range []string{"key", "config", "bin/ssh"} {
		text := strings.ReplaceAll(b.read(m.dir+"/"+name), m.dir, b.home+"/ssh")
		must(m.t, os.Chmod(b.write(b.home+"/ssh/"+name, text), 0o700))
	}
	return b.with("PATH="+b.home+"/ssh/bin", "DOCKER_HOST=ssh://dock@machine")
}

// holdsACopy checks that a copy which keeps every name, byte and time is still another folder.
func (m machine) holdsACopy(b *box) {
	pack, unpack := exec.Command("tar", "-cP", b.dir), m.ssh("tar -xP")
	var err error
	unpack.Stdin, err = pack.StdoutPipe()
	must(m.t, errors.Join(err, pack.Start(), unpack.Run(), pack.Wait()))
	b.sh("cat f", "-w", ".:ro").fails(125, "another file", "share that path")
	m.run("echo theirs >" + b.path("f"))
	b.sh("cat /f", "--mount", "f:/f").fails(125, "another file")
	b.run("verify", "shell", "-w", ".").exits(1, "/workspace is not the file that was granted")
}

func TestAnEngineInAVirtualMachine(t *testing.T) {
	for _, way := range []string{"a forwarded socket", "ssh"} {
		t.Run(way, func(t *testing.T) {
			b, m := serialBox(t), machine{t, os.Getenv("MCP_BOX_TEST_MACHINE")}
			if way == "ssh" {
				b = m.login(b)
			}
			port := web(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "from this host") })
			b.sh("curl -s localhost:"+port, "--allow-host", "localhost:"+port).prints("from this host")

			b.write("f", "ours")
			b.write(".git/HEAD", "ref: refs/heads/main\n")
			b.mkdir(".git/objects")
			b.mkdir(".git/refs")
			b.sh("cat f", "-w", ".").fails(125, b.dir, "share that path")

			if way != "ssh" { // which is slow, and no different here
				m.holdsACopy(b)
			}

			m.share(b, filepath.Dir(b.dir))
			b.write(".env", "KEY=hush")
			b.sh("cat f /f; git branch --show-current; touch made ~/kept; cat .env; touch .git/x", "-w", ".", "--mount", "f:/f", "--state", "--hide", ".env").
				exits(1, "oursoursmain\n", "Read-only file system").lacks("hush")
			uid, _ := b.ids()
			equal(t, "the new file's owner", owner(t, b.path("made")), fmt.Sprint(uid))
			b.run("verify", "shell", "-w", ".").ok("can write /workspace")
			left, _ := filepath.Glob(b.dir + "/.mcp-box*")
			equal(t, "files left in the folder", len(left), 0)
		})
	}
}

func TestGVisor(t *testing.T) {
	b := newBox(t)
	b.write("w/.git/config", "")
	b.write("w/key", "hush")
	port := web(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "from this host") })
	grants := []string{"--runtime", "runsc", "-w", "w", "--hide", "key", "--allow-host", "localhost:" + port}

	b.sh("uname -r; touch made; curl -s localhost:"+port+"; cat key; touch .git/config", grants...).
		exits(1, "4.4.0", "from this host", "Read-only file system").lacks("hush")
	uid, _ := b.ids()
	equal(t, "the new file's owner", owner(t, b.path("w/made")), fmt.Sprint(uid))
	b.run(append([]string{"verify", "shell"}, grants...)...).ok("the kernel of runsc", "not seen from inside runsc").lacks("FAIL")
	b.sh("head -c 2G /dev/zero | tail", "--runtime", "runsc", "--memory", "256m").exits(137, "--memory")
	b.sh("for i in $(seq 200); do sleep 8 & done; wait", "--runtime", "runsc", "--pids", "128").exits(125, "--pids")
}
