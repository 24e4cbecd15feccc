package e2e

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// These hold on every engine, and make test-platforms runs them on each.

func TestVerifyPassesOrNamesWhatIsUnenforced(t *testing.T) {
	b := newBox(t)
	b.sh("echo ran", "--runtime", "no-such-runtime").fails(125, "no-such-runtime")
	if !enforcesLimits() {
		b.sh("echo ran").prints("ran").ok("memory cannot be limited", "processes cannot be limited")
		b.sh("true", "--cpus", "0.9").fails(125, "cannot limit CPU time")
		return
	}
	lacks := os.Getenv("MCP_BOX_TEST_UNENFORCED")
	limits := b.run("doctor", "--json").ok().json().Get(`#(name=="limits")`)
	equal(t, "doctor warns of limits", limits.Get("status").Str == "warning", lacks != "")
	contains(t, limits.Get("detail").Str, lacks)

	b.write("w/.git/config", "")
	b.mkdir("docs")
	grants := []string{"-w", "w", "--mount", "docs:/docs", "--state", "--allow-host", "*.example.com", "--allow-host", "localhost:1"}
	if lacks == "" {
		grants = append(grants, "--cpus", "0.9")
	} else {
		b.sh("true", "--cpus", "0.9").fails(125, "cannot limit CPU time")
		b.sh("echo ran").prints("ran").ok("CPU time cannot be limited")
	}
	report := b.run(append([]string{"verify", "shell", "--json"}, grants...)...).ok().json()
	contains(t, report.Get(`checks.#(name=="grants").detail`).Str,
		"can write /workspace", "can read /docs", "can write /home/", "example.example.com leads", "localhost leads")
	contains(t, report.Get(`checks.#(name=="cpus").detail`).Str, map[bool]string{true: "limit 0.9", false: "of the machine"}[lacks == ""])
}

func TestTheEnginesOwnRuntimeCanBeNamed(t *testing.T) {
	b := newBox(t)
	info, err := docker.Info(t.Context())
	must(t, err)
	b.sh("echo ran", "--runtime", filepath.Base(info.DefaultRuntime)).prints("ran")
}

func TestTheGuestOutlivesEachLimit(t *testing.T) {
	b := newBox(t)
	needLimits(t)
	for range map[bool]int{false: 3, true: 1}[testing.Short()] {
		// Once no process can be had, the guest is kept busy on all of its streams.
		const bomb = `(for i in {1..60}; do sleep 999 & done) 2>/tmp/said & until [[ -s /tmp/said ]]; do read -t 0.1 <>/tmp/wait; done
			while read -r line; do echo -n "$line"; echo -n " " >&2; done; exit 7`
		b.feed(strings.Repeat(" \n", 3000), "run", "shell", "--pids", "40", "--", "bash", "-c", "mkfifo /tmp/wait; "+bomb).
			exits(7, "limit of 40 processes")
		b.sh(`head -c 300M /dev/zero | tail; exit 7`, "--memory", "64m").outlived("ran out of memory (64m)")
	}
	b.sh(`head -c 300M /dev/zero >/tmp/f; exit 7`, "--memory", "64m").exits(7, "/tmp is full (32m)")
}

// outlived checks that the guest named a limit, whichever of the command's processes the kernel took.
func (r result) outlived(limit string) {
	r.t.Helper()
	if r.code != 7 && r.code != 137 || !strings.Contains(r.stderr, limit) || strings.Contains(r.stderr, "error:") {
		r.t.Errorf("want the guest to name the limit: %v", r)
	}
}

func TestAGrantThatCannotBeUsedIsNamed(t *testing.T) {
	b := newBox(t)
	cause := "user, 77:77, cannot write"
	if engineKind == "rootless" {
		cause = "only 0:0 is you"
	}
	b.sh("touch f", "-w", ".", "--user", "77").exits(1, cause, "--user")
	report := b.run("verify", "shell", "-w", ".", "--user", "77", "--json").exits(1).json()
	contains(t, report.Get(`checks.#(name=="grants")`).Raw, cause, "false")

	must(t, os.Chmod(b.dir, 0o777))
	b.sh("touch f", "-w", ".", "--user", "77").ok().lacks("cannot")
}

func TestGitWorksInAFolderOfAnotherOwner(t *testing.T) {
	b := newBox(t)
	b.write(".git/HEAD", "ref: refs/heads/main\n")
	b.mkdir(".git/objects")
	b.mkdir(".git/refs")
	grants := []string{"-w", ".:ro", "--user", "77", "-e", "GIT_CONFIG_COUNT=1", "-e", "GIT_CONFIG_KEY_0=a.b", "-e", "GIT_CONFIG_VALUE_0=c"}
	b.sh("git branch --show-current; git config a.b; GIT_CONFIG_COUNT=1 git status", grants...).
		exits(128, "main\nc\n", "dubious ownership")
}

func TestStateOutlastsItsSandbox(t *testing.T) {
	b := newBox(t)
	b.sh("mkdir ~/d; echo one | tee ~/d/f >f", "--state", "-w", ".").ok()
	b.sh("echo two | tee -a ~/d/f >>f; cat ~/d/f f", "--state", "-w", ".").prints("one\ntwo\none\ntwo")
	equal(t, "the file on the host", b.read("f"), "one\ntwo\n")
}

// Podman ends an attachment at Ctrl-P Ctrl-Q, if the two arrive by themselves, as any two bytes of a stream may.
func TestNoKeysDetach(t *testing.T) {
	b := newBox(t)
	const keys = "\x10\x11"
	socket := b.mkdir("proxy") + "/s"
	l, err := net.Listen("unix", socket)
	must(t, err)
	defer l.Close()
	b.own(socket)
	carry := func(client net.Conn) {
		defer client.Close()
		engine, err := net.Dial("unix", strings.TrimPrefix(engineHost, "unix://"))
		if err != nil {
			return
		}
		defer engine.Close()
		go func() { _, _ = io.Copy(client, engine); _ = client.Close() }()
		for buf := make([]byte, 1<<16); ; {
			n, err := client.Read(buf)
			before, after, found := bytes.Cut(buf[:n], []byte(keys))
			_, _ = engine.Write(before)
			if found {
				for _, part := range []string{keys[:1], keys[1:], string(after)} {
					time.Sleep(300 * time.Millisecond)
					_, _ = io.WriteString(engine, part)
				}
			}
			if err != nil {
				return
			}
		}
	}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go carry(client)
		}
	}()
	b.with("DOCKER_HOST=unix://"+socket).feed("a"+keys+"b", "run", "shell", "--", "cat").prints("a" + keys + "b")
}
