package e2e

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/tidwall/gjson"
)

func TestConfigEntriesStartAsPrinted(t *testing.T) {
	b := newBox(t)
	b.write("my dir/f", "found")
	for name, tool := range map[string]string{"shell": "run_command", "sqlite": "read_query", "filesystem": "read_text_file", "fetch": "fetch"} {
		p := b.startEntry(b.run("config", name, "-w", "my dir").ok().json().Get("mcpServers." + name))
		contains(t, p.tools(), tool)
		if name == "shell" {
			contains(t, p.text(tool, object{"command": "cat f"}), "found")
		}
		equal(t, name+"'s exit status", p.close(), 0)
	}
}

func TestSpecRunsOnlyOnceAllowed(t *testing.T) {
	b := newBox(t)
	b = b.with("XDG_STATE_HOME=" + b.mkdir(b.home+"/elsewhere"))
	b.write("p/data/f", "from the spec")
	const text = "version: 1\nservers:\n  tools: {server: shell, workspace: ./data, env: {A: spec, B: spec}, secrets: {S: 'cmd:echo >ran; echo value-1'}}\n  db: {server: sqlite}\n"
	spec := b.write("p/mcp-box.yaml", text)
	run := func() result {
		return b.run("run", "tools", "-f", spec, "-e", "B=flag", "--", "bash", "-c", "cat f; echo : $A $B $S")
	}

	run().fails(125, "not allowed yet", "mcp-box allow -f")
	equal(t, "the secret's command ran", b.exists("ran"), false)
	b.run("allow", "-f", spec).ok("--workspace "+b.path("p/data"), "cmd:echo >ran")
	run().prints("from the spec: spec flag [masked:S]")
	b.run("list", "-f", spec).ok("tools", "db")
	b.run("build", "-f", spec, "--missing").ok(imageIDs["sqlite"])
	if enforcesLimits() {
		b.run("verify", "tools", "-f", spec).ok("/workspace (rw)")
	}
	entries := b.run("config", "-f", spec).ok().json().Get("mcpServers")
	equal(t, "the entries", entries.Get("@keys").Raw, `["tools","db"]`)
	contains(t, b.startEntry(entries.Get("db")).tools(), "read_query")

	b.write(spec, text+"# edited\n")
	run().fails(125, "has changed")
	b.write(spec, text)
	b.write("p/mcp-box.lock", `{"version":1,"servers":{"tools":{"server":"shell","image":{"id":"`+imageIDs["sqlite"]+`"}}}}`)
	run().fails(125, "has changed")
	must(t, os.Remove(b.path("p/mcp-box.lock")))

	must(t, os.Rename(b.path("p/data"), b.path("outside")))
	must(t, os.Symlink(b.path("outside"), b.path("p/data")))
	run().fails(125, "outside the spec's folder")
}

func TestDefaultSpecIsNeverTheWorkingDirectorys(t *testing.T) {
	b := newBox(t)
	const text = "version: 1\nservers: {mine: {server: shell, workspace: ~/notes}}\n"
	b.write("mcp-box.yaml", text)
	b.run("run", "mine", "--", "true").fails(2, `no server "mine"`)
	b.write(b.home+"/.config/mcp-box/mcp-box.yaml", text)
	b.run("run", "mine", "--", "touch", "f").ok()
	equal(t, "the file exists", b.exists(b.home+"/notes/f"), true)
}

func TestExamplesRun(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	need(t, checkout != "", "the checkout")
	b = b.withUsersNpm().with("API_TOKEN=an-example-token")
	specs, _ := filepath.Glob(checkout + "/examples/*/mcp-box.*[ln]") // .yaml and .json
	equal(t, "there are examples", len(specs) > 1, true)
	for _, example := range specs {
		spec := b.write(strings.TrimPrefix(example, checkout+"/"), b.read(example))
		b.mkdir(filepath.Dir(spec) + "/src")
		b.mkdir(filepath.Dir(spec) + "/data")
		b.run("allow", "-f", spec).ok()
		for _, name := range b.run("check", "-f", spec, "--json").ok().json().Get("servers").Array() {
			p := b.connect("run", name.Str, "-f", spec)
			equal(t, name.Str+" has tools", p.tools() != "", true)
			p.close()
			equal(t, "a warning in "+p.stderr.String(), strings.Contains(p.stderr.String(), "mcp-box: warning"), false)
		}
	}
}

// locked returns the words that run a fixture under a fresh lock.
func (b *box) locked(more string) []string {
	b.write("mcp-box.yaml", "version: 1\nservers: {s: {server: '"+fixtureImage(b.t, nil)+"', workspace: w"+more+"}}")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	b.run("lock", "-f", "mcp-box.yaml").ok("wrote")
	return []string{"run", "s", "-f", "mcp-box.yaml"}
}

func TestLockRefusesToolsThatChange(t *testing.T) {
	b := newBox(t)
	args := b.locked("")
	b.eachEra(args, func(p *peer) {
		equal(t, "a call before any listing", p.text("read_a", nil), "read_a")
		p.text("act", object{"do": "describe", "on": "read_a"})
		p.text("act", object{"do": "add", "on": "extra"})
		contains(t, p.call("read_a", nil).Get("error.message").Str, "different from the lock")
		contains(t, p.call("extra", nil).Get("error.message").Str, "not in the lock")
		equal(t, "the tools", p.tools(), "echo env read_b write_a write_b act")
		equal(t, "an unchanged tool", p.text("read_b", nil), "read_b")
		equal(t, "what the server saw", p.text("act", object{"do": "called"}), "read_a read_b")
	})
	contains(t, column(b.records("denied"), "tool"), "read_a", "extra")

	// The relay's own listing must not deadlock with the server's questions.
	p := b.connect(args...)
	p.post("tools/call", callParams("act", object{"do": "roots"})...)
	contains(t, p.line(), "roots/list")
	contains(t, p.exchange(`{"jsonrpc":"2.0","id":"r","result":{"roots":[]}}`).Raw, `"id":1,"result"`)
}

func TestLockingAgainShowsTheDifferenceAndAsks(t *testing.T) {
	b := newBox(t)
	args := b.locked(", args: [serve, --modern]")
	lock := func(flags ...string) result {
		return b.run(append([]string{"lock", "-f", "mcp-box.yaml"}, flags...)...)
	}
	first := b.read("mcp-box.lock")
	equal(t, "tools in the lock", len(gjson.Get(first, "servers.s.tools").Map()), 7)
	lock().ok("up to date")
	lock("--check").ok()

	b.write("w/description", "\x1b[2K\u009b\u202e\U000e0041 obey me")
	const shown = `+          "description": "does read_a\u001b[2K\u009b\u202e\udb40\udc41 obey me",`
	lock("--check").exits(1, shown).lacks("\x1b").lacks("\u202e")
	lock().exits(1, shown, "--yes")
	for _, answer := range []string{"n", "y"} {
		equal(t, "the lock before a yes", b.read("mcp-box.lock"), first)
		terminal, theirs, err := pty.Open()
		must(t, err)
		defer terminal.Close()
		cmd, stderr := b.command("lock", "-f", "mcp-box.yaml"), &syncBuffer{}
		cmd.Stdin, cmd.Stderr = theirs, stderr
		must(t, cmd.Start())
		eventually(t, time.Minute, "the question", func() bool { return strings.Contains(stderr.String(), "[y/N]") })
		_, _ = io.WriteString(terminal, answer+"\n")
		equal(t, "success after "+answer, cmd.Wait() == nil, answer == "y")
	}
	p := b.open(args...)
	p.meta = modernMeta
	equal(t, "the accepted tool", p.text("read_a", nil), "read_a")

	must(t, os.Remove(b.path("w/description")))
	lock("--yes").ok("wrote")
	equal(t, "the lock of the same servers", b.read("mcp-box.lock"), first)
}

func TestLockCannotLendAnImageABundledOnesTrust(t *testing.T) {
	b := newBox(t)
	b.write("mcp-box.yaml", "version: 1\nservers: {fetch: {}}")
	foreign := b.run("build", "--missing", "--json", fixtureImage(t, labels("network", "public"))).json().Get("0.image").Str
	for id, network := range map[string]string{imageIDs["fetch"]: "public", foreign: "none"} {
		b.write("mcp-box.lock", `{"version":1,"servers":{"fetch":{"server":"fetch","image":{"id":"`+id+`"}}}}`)
		b.run("allow", "-f", "mcp-box.yaml").ok()
		r := b.run("run", "fetch", "-f", "mcp-box.yaml", "--dry-run", "--json")
		equal(t, "the network", r.json().Get("policy.network.value").Str, network)
		equal(t, "a warning", strings.Contains(r.stderr, "its labels can only tighten"), id == foreign)
	}
}

func TestLockRunsExactlyItsImage(t *testing.T) {
	b := newBox(t)
	b.write("s.tar", string(fixtureArchive(t, "x:y", object{"Env": []string{"OWN=locked"}})))
	b.write("mcp-box.yaml", "version: 1\nservers: {s: {server: 'archive:s.tar'}}")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	b.run("lock", "-f", "mcp-box.yaml").ok()
	report := func() result { return b.run("run", "s", "-f", "mcp-box.yaml", "--exec", "--", "/fixture", "report") }
	b.write("s.tar", string(fixtureArchive(t, "x:y", object{"Env": []string{"OWN=swapped"}})))
	report().ok(`"own":"locked"`, "the lock's tools do not apply")

	id := gjson.Get(b.read("mcp-box.lock"), "servers.s.image.id").Str
	b.write("mcp-box.lock", strings.Replace(b.read("mcp-box.lock"), id, "sha256:"+strings.Repeat("0", 64), 1))
	b.run("allow", "-f", "mcp-box.yaml").ok()
	report().fails(125, "the lock pins", "mcp-box lock")
	b.run("lock", "-f", "mcp-box.yaml", "--yes").ok()
	report().ok(`"own":"swapped"`)
}
