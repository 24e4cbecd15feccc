package e2e

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"
)

// size picks the short form of a stress test, or the one of make stress.
func size(short, full int) int {
	if os.Getenv("MCP_BOX_STRESS") == "full" {
		return full
	}
	return short
}

func volumes(t *testing.T) (names []string) {
	all, err := docker.VolumeList(context.Background(), volume.ListOptions{})
	must(t, err)
	for _, v := range all.Volumes {
		if !strings.HasPrefix(v.Name, "mcp-box-guest-") {
			names = append(names, v.Name)
		}
	}
	return names
}

// processWith reports whether any command line on this machine holds text.
func processWith(text string) bool {
	processes, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	return slices.ContainsFunc(processes, func(path string) bool {
		data, _ := os.ReadFile(path)
		return strings.Contains(string(data), text)
	})
}

func TestStressKilledAtRandomMoments(t *testing.T) {
	b := serialBox(t)
	marker := filepath.Base(filepath.Dir(b.dir))
	args := []string{"run", fixtureImage(t, object{"Volumes": object{"/data": object{}}}), "--", "sleep", marker}
	before := len(volumes(t))
	began := time.Now()
	b.run(fixtureArgs(t)...).ok()
	whole := time.Since(began) // so that the kills fall all over a start, on any engine

	const workers = 4
	together(workers, func(worker int) {
		random := rand.New(rand.NewPCG(7, uint64(worker)))
		for range size(24, 500) / workers {
			cmd := b.command(args...)
			if _, err := cmd.StdinPipe(); err != nil || cmd.Start() != nil {
				t.Error("cannot start the launcher")
				return
			}
			time.Sleep(time.Duration(random.Float64() * random.Float64() * 3 * float64(whole)))
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}
	})
	time.Sleep(2 * time.Second) // the engine still acts on requests whose senders are dead
	t.Logf("%d sandboxes were begun; %d containers wait for the next command", len(b.logFiles()), len(b.containers()))
	b.run("ps").ok()

	equal(t, "the containers left", fmt.Sprint(b.containers()), "[]")
	equal(t, "the volumes", len(volumes(t)), before)
	equal(t, "a process is left", processWith("sleep\x00"+marker), false)
	for _, file := range b.logFiles() {
		lines := strings.Split(strings.TrimSpace(b.read(file)), "\n")
		for i, line := range lines {
			equal(t, "the sequence number of "+line, gjson.Valid(line) && gjson.Get(line, "seq").Int() == int64(i+1), true)
		}
		equal(t, "the last event of "+file, gjson.Get(lines[len(lines)-1], "event").Str, "end")
	}
	claims, _ := os.ReadDir(b.state("live"))
	equal(t, "the claims left", len(claims), 0)
}

func TestStressManySandboxesAtOnce(t *testing.T) {
	b := serialBox(t)
	peers := make([]*peer, size(6, 50))
	for i := range peers {
		peers[i] = b.open("run", "shell", "-e", fmt.Sprint("N=", i))
	}
	for i, p := range peers {
		contains(t, p.handshake().text("run_command", object{"command": "echo n$N."}), fmt.Sprintf("n%d.", i))
	}
	equal(t, "containers", len(b.containers()), len(peers))
	together(len(peers), func(i int) { equal(t, "an exit status", peers[i].close(), 0) })
	equal(t, "containers", len(b.containers()), 0)
}

func TestStressManyCalls(t *testing.T) {
	b := newBox(t)
	p, n := b.connect(fixtureArgs(t)...), size(5000, 100_000)
	p.staysFlat(func() {
		go func() {
			w := bufio.NewWriter(p.in)
			for i := range n {
				fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"echo","arguments":{"text":"%[1]d"}}}`+"\n", i)
			}
			_ = w.Flush()
		}()
		for i := range n {
			if line := p.line(); gjson.Get(line, "result.content.0.text").Str != fmt.Sprint("echo", i) {
				t.Fatalf("answer %d is %s", i, line)
			}
		}
	})
	t.Logf("%d calls; the launcher's peak was %d MiB", n, p.peakMiB())
	p.close()
	equal(t, "calls in the log", len(b.records("call")), n)
	equal(t, "results in the log", len(b.records("result")), n)
}

func TestStressLimitsAreNamed(t *testing.T) {
	b := newBox(t)
	needLimits(t)
	p := b.connect(fixtureArgs(t, "--memory", "64m")...)
	contains(t, p.call("act", object{"do": "hog"}).Get("error.message").Str, "memory (64m)", "--memory")
	equal(t, "the status", p.wait(), 137)
	const hog = "head -c 100m /dev/zero | tail -c 100m | wc -c"
	b.sh(hog, "--memory", "64m").ok("ran out of memory (64m)", "--memory")
	b.sh(hog).prints(fmt.Sprint(100 << 20))

	r := b.sh("bomb() { bomb | bomb & }; bomb 2>/dev/null; read -t 3 <> <(:); exit 0", "--pids", "64", "--cpus", "0.5")
	contains(t, r.stderr, "limit of 64 processes", "--pids")
	b.sh("yes >/tmp/f").exits(1, "No space left", "/tmp is full (256m)")
	equal(t, "containers", len(b.containers()), 0)
}

func TestStressFloods(t *testing.T) {
	b := newBox(t)
	for flood, named := range map[string]string{"stdout": "flooding its log", "stderr": "flooding its log", "dns": "no more are recorded"} {
		p := b.connect(fixtureArgs(t)...)
		p.staysFlat(func() { p.text("act", object{"do": flood}) })
		p.awaitStderr(named)
		equal(t, "the answer after a flood of "+flood, p.text("echo", nil), "echo")
		p.close()
		equal(t, "stderr is under 8 MiB", len(p.stderr.String()) < 8<<20, true)
	}
	equal(t, "denial records", len(b.records("denied")), 1000)
}

func TestStressClientThatStopsReading(t *testing.T) {
	b := newBox(t)
	for _, end := range []func(p *peer){
		func(p *peer) { _ = p.in.Close() },
		func(p *peer) { _ = p.out.Close() },
		func(p *peer) { _ = p.cmd.Process.Signal(syscall.SIGTERM) },
	} {
		p := b.connect(fixtureArgs(t)...)
		p.staysFlat(func() {
			p.post("tools/call", callParams("act", object{"do": "notify"})...)
			time.Sleep(time.Duration(size(300, 5000)) * time.Millisecond)
		})
		end(p)
		equal(t, "the launcher exited by itself", p.wait() >= 0, true)
		b.awaitNoContainer()
	}

	// A client that never reads stderr still gets its answers.
	unread, stderr, err := os.Pipe()
	must(t, err)
	defer unread.Close()
	cmd := b.command(fixtureArgs(t)...)
	cmd.Stderr = stderr
	p := b.attach(cmd).handshake()
	p.text("act", object{"do": "stderr"})
	equal(t, "the status", p.close(), 0)
}

func TestStressStateFolderFullOrReadOnly(t *testing.T) {
	b := newBox(t)
	dir := b.mountTmpfs("small")
	b = b.with("XDG_STATE_HOME=" + dir)
	p := b.connect(fixtureArgs(t)...)
	_ = os.WriteFile(dir+"/filler", make([]byte, 1<<20), 0o644)
	var refusal string
	for i := 0; refusal == "" && i < 100; i++ { // the log's last block still has room
		refusal = p.call("echo", nil).Get("error.message").Str
	}
	contains(t, refusal, "audit log cannot be written", "no space left")
	contains(t, p.call("write_a", nil).Raw, "refused")
	b.sh("echo ran").fails(125, "no space left")

	must(t, os.Remove(dir+"/filler"))
	equal(t, "the refused call ran", strings.Contains(p.text("act", object{"do": "called"}), "write_a"), false)
	p.close()
	b.run("logs").ok(`act {"do":"called"}`, " end ")

	must(t, asRoot("mount", "-o", "remount,ro", dir).Run())
	b.sh("echo ran").fails(125, "read-only file system", "XDG_STATE_HOME")
	b.run("logs").ok("echo")
}

func TestStressEscapesCannotAlterLogs(t *testing.T) {
	b := newBox(t)
	const escapes = "\x1b[1A\x1b[2K\r\u009b2J\u202e"
	p := b.connect(fixtureArgs(t, "--deny-tool", "bad*")...)
	p.text("act", object{"do": "add", "on": "bad\u202ename"})
	p.tools()
	p.text("echo", object{"text": escapes})
	p.call("x"+escapes+"\nforged line", nil)
	p.close()
	for _, flags := range [][]string{{"logs"}, {"logs", "--json"}} {
		r := b.run(flags...).ok(`bad\u202ename`, "forged line")
		equal(t, "the lines", strings.Count(r.stdout, "\n"), len(b.records("")))
		equal(t, "an escape is shown raw", strings.ContainsAny(r.stdout, "\x1b\r\u009b\u202e"), false)
	}
}
