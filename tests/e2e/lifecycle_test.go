package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

const promised = 5 * time.Second

func (b *box) awaitNoContainer() {
	b.t.Helper()
	eventually(b.t, promised, "no container is left", func() bool { return len(b.containers()) == 0 })
}

// This one runs alone: it holds the launcher to a deadline.
func TestNothingOutlivesTheLauncher(t *testing.T) {
	ends := map[string]func(p *peer){
		"SIGKILL":      func(p *peer) { _ = p.cmd.Process.Signal(syscall.SIGKILL) },
		"SIGTERM":      func(p *peer) { _ = p.cmd.Process.Signal(syscall.SIGTERM) },
		"SIGINT":       func(p *peer) { _ = p.cmd.Process.Signal(syscall.SIGINT) },
		"end of input": func(p *peer) { _ = p.in.Close() },
	}
	for name, end := range ends {
		t.Run(name, func(t *testing.T) {
			b := serialBox(t)
			p := b.open(fixtureArgs(t, "--", "spin")...)
			p.awaitStderr("opening the guest's input: false")
			// More than the pipes hold, so that the launcher is stuck writing.
			p.post("tools/call", callParams("echo", object{"text": strings.Repeat("x", 2<<20)})...)
			equal(t, "containers", len(b.containers()), 1)
			end(p)
			b.awaitNoContainer()
			p.wait()
			b.run("logs").ok(" end ")
		})
	}
}

func TestCommandsGetSignalsAndInput(t *testing.T) {
	b := newBox(t)
	p := b.open("run", "shell", "--", "bash", "-c", "trap 'echo bye; exit 42' TERM; echo ready; sleep 100 & wait")
	equal(t, "the first line", p.line(), "ready\n")
	must(t, p.cmd.Process.Signal(syscall.SIGTERM))
	equal(t, "the last line", p.line(), "bye\n")
	equal(t, "the status", p.wait(), 42)

	b.feed("\x00binary\xff", "run", "shell", "--", "cat").prints("\x00binary\xff")
	b.sh("sleep 100 & echo left").prints("left")
	p = b.open("run", "shell", "--", "yes")
	p.line()
	must(t, p.out.Close())
	equal(t, "the status after a broken pipe", p.wait(), 141)
}

func TestPipedRequestsAreAnswered(t *testing.T) {
	b := newBox(t)
	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run_command","arguments":{"command":"sleep 0.5; echo $((6*7))"}}}`
	b.feed("\ufeff"+strings.ReplaceAll(initialize+initialized, "\n", "\r\n")+call, "run", "shell").ok(`"id":1,"result"`, "42")
	equal(t, "containers after the exit", len(b.containers()), 0)
}

func TestOutputIsNeverLostInSilence(t *testing.T) {
	b := newBox(t)
	p := b.open(fixtureArgs(t)...)
	p.post("tools/call", callParams("act", object{"do": "big", "on": "1000000"})...)
	must(t, p.in.Close())
	eventually(t, time.Minute, "the call is answered", func() bool { return len(b.records("result")) == 1 })
	b.awaitNoContainer()
	time.Sleep(time.Second) // a slow reader
	equal(t, "the answer's size", strings.Count(p.line(), "x") >= 1000000, true)
	equal(t, "the status", p.wait(), 0)

	for _, words := range []string{"-- seq 500000", "<" + b.write("request", initialize)} {
		b.finish(b.program("/bin/sh", "-c", launcher+" run shell >/dev/full "+words)).exits(125, "no space left")
	}
}

func TestWaitingRequestsHearWhyTheServerIsGone(t *testing.T) {
	b := newBox(t)
	p := b.connect(fixtureArgs(t)...)
	contains(t, p.call("act", object{"do": "die"}).Get("error.message").Str, "status 9")
	equal(t, "the status", p.wait(), 9)
	equal(t, "the call's outcome", column(b.records("result"), "outcome"), "unanswered")

	p = b.open("run", "shell", "-w", "/")
	contains(t, p.exchange(initialize).Get("error.message").Str, "refusing to mount")
	equal(t, "the status", p.wait(), 125)
}

func TestDeathAtStartNamesTheLikelyGrant(t *testing.T) {
	b := newBox(t)
	for want, words := range map[string][]string{
		"--secret API_TOKEN=":           {"fail", "error: API_TOKEN is not set"},
		"--state":                       {"append", "/cache"},
		"--allow-host api.example.test": {"get", "https://api.example.test/"},
	} {
		p := b.open(fixtureArgs(t, append([]string{"--"}, words...)...)...)
		contains(t, p.exchange(initialize).Get("error.message").Str, "it may need", want)
		p.wait()
		contains(t, p.stderr.String(), "it may need", want)
	}
}

func TestPsStopAndLogs(t *testing.T) {
	b := newBox(t)
	all := b.open("logs", "--follow")
	p := b.connect("run", "sqlite")
	id := strings.TrimPrefix(b.containers()[0], "mcp-box-")
	equal(t, "the server in ps", b.run("ps", "--json").json().Get(`#(id=="`+id+`").server`).Str, "sqlite")
	b.run("ps").ok(id, "sqlite")

	one := b.open("logs", id[:8], "--follow", "--json")
	contains(t, one.line(), `"event":"start"`, `"v":1`, `"seq":1`, imageIDs["sqlite"])
	contains(t, all.line(), id, "start")
	p.text("read_query", object{"query": "select 'the' || 'result'"})
	b.run("stop", id[:8]).prints(id)
	equal(t, "containers after stop", len(b.containers()), 0)
	p.wait()
	equal(t, "the follower's status", one.wait(), 0)
	must(t, all.cmd.Process.Signal(os.Interrupt))

	b.run("logs", "sqlite").ok("read_query", "select", "stopped through the engine").lacks("theresult")
	b.run("inspect", id).ok("ended", "POLICY")
	b.run("stop", id).fails(125, "no running sandbox")
	info, err := os.Stat(b.logFiles()[0])
	must(t, err)
	equal(t, "the log's mode", info.Mode().Perm(), 0o600)

	b.run("run", "sqlite").ok()
	equal(t, "the starts in both logs", strings.Count(b.run("logs", "sqlite").ok(id).stdout, " start "), 2)
}
