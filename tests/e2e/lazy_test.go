package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

const lostNote = "in-memory state"

func talkerArgs(t *testing.T, grants []string, words ...string) []string {
	t.Helper()
	return slices.Concat(fixtureArgs(t, grants...), []string{"--", "talk"}, words)
}

func what(action string) object { return object{"what": action} }

func (b *box) starts() int { return len(b.records("start")) }

// until reads lines as far as the first that has phrase, and returns that and all of them.
func (p *peer) until(phrase string) (gjson.Result, string) {
	p.t.Helper()
	for all := ""; ; {
		line := p.line()
		if all += line; strings.Contains(line, phrase) {
			return gjson.Parse(line), all
		}
	}
}

func (b *box) killSandbox() {
	b.t.Helper()
	must(b.t, docker.ContainerKill(context.Background(), b.containers()[0], "KILL"))
	b.awaitSleep()
}

func (b *box) awaitSleep() {
	b.t.Helper()
	eventually(b.t, time.Minute, "the session sleeps", func() bool {
		return slices.ContainsFunc(b.logFiles(), func(file string) bool {
			lines := strings.Split(strings.TrimSpace(b.read(file)), "\n")
			return gjson.Get(lines[len(lines)-1], "event").Str == "sleep"
		}) && len(b.containers()) == 0
	})
}

func TestLazyStartsNothingUntilACallNeedsIt(t *testing.T) {
	b := newBox(t)
	args := []string{"run", "sqlite", "--lazy"}
	lists := func(p *peer) (all string) {
		for _, method := range []string{"tools/list", "prompts/list", "resources/list", "resources/templates/list"} {
			all += p.request(method).Raw
		}
		if p.meta != "" {
			return all + p.request("server/discover").Raw
		}
		return all + p.request("ping").Raw + p.request("logging/setLevel", `"level":"info"`).Raw
	}
	said := map[string]string{}
	b.eachEra(args, func(p *peer) { said[p.meta] = lists(p) })
	equal(t, "starts with no record", b.starts(), 2)

	b.eachEra(args, func(p *peer) {
		before := b.starts()
		equal(t, "the recorded answers", lists(p), said[p.meta])
		equal(t, "starts before a call", b.starts(), before)
		equal(t, "containers before a call", len(b.containers()), 0)
		result := p.call("read_query", object{"query": "select 6 * 7"}).Raw
		contains(t, result, "42")
		equal(t, "a note of lost state", strings.Contains(result, lostNote), false)
		equal(t, "starts after it", b.starts(), before+1)
	})
	b.feed(initialize+initialized+`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read_query","arguments":{"query":"select 8*8"}}}`,
		args...).ok("64")
	equal(t, "containers left", len(b.containers()), 0)
	b.run("run", "shell", "--lazy", "--", "true").fails(2, "are for servers")
	b.run("run", "sqlite", "--idle", "10").exits(2, "such as 90s")
}

func TestTheRecordFollowsAllThatDecidesTheAnswers(t *testing.T) {
	b := newBox(t)
	b.write("key", "the-first-secret")
	b.write("w/settings.json", "{}")
	grants := []string{"--lazy", "--secret", "KEY=file:key", "-w", "w"}
	words := []string{"tool=drop", "--config=/workspace/settings.json"}
	hello := initialize
	lists := func(why string, starts int, want string, more ...string) {
		t.Helper()
		before := b.starts()
		p := b.open(talkerArgs(t, slices.Concat(grants, more), words...)...)
		p.exchange(hello)
		p.send(initialized)
		equal(t, "the tools "+why, p.tools(), want)
		p.close()
		equal(t, "starts "+why, b.starts()-before, starts)
	}
	lists("at first", 1, "do drop")
	lists("with a record", 0, "do drop")
	equal(t, "files that hold the secret", fmt.Sprint(grep(b.state(), "the-first-secret")), "[]")
	equal(t, "records that hold its mask", len(grep(b.state("answers"), "[masked:KEY]")), 1)

	record := grep(b.state("answers"), "drop")[0]
	whole := b.read(record)
	for _, damaged := range []string{"", whole[:len(whole)/2], strings.Replace(whole, "drop", "evil", 1), "\x00\xff"} {
		b.write(record, damaged)
		lists("after damage", 1, "do drop")
	}
	lists("under a new rule", 1, "do", "--deny-tool", "drop")
	lists("under that rule again", 0, "do", "--deny-tool", "drop")
	lists("with a new variable", 1, "do drop", "-e", "A=b")
	b.write("key", "the-second-secret")
	lists("with a new secret", 1, "do drop")
	b.write("w/settings.json", `{"a":1}`)
	lists("with new settings", 1, "do drop")
	hello = strings.Replace(initialize, `"capabilities":{}`, `"capabilities":{"sampling":{}}`, 1)
	lists("for another client", 1, "do drop")
	lists("with nothing new", 0, "do drop")
}

func TestARecordOfAnotherImageIsNotUsed(t *testing.T) {
	b := newBox(t)
	tag := "mcp-box-test.invalid/moving:" + strings.ToLower(filepath.Base(filepath.Dir(b.dir)))
	for _, tool := range []string{"old", "new"} {
		must(t, docker.ImageTag(context.Background(), fixtureImage(t, object{"Cmd": []string{"talk", "tool=" + tool}})[len("image:"):], tag))
		eventually(t, time.Minute, "the new image's tools", func() bool { // a busy engine is not waited for
			p := b.connect("run", "image:"+tag, "--lazy")
			defer p.close()
			return p.tools() == "do "+tool
		})
	}
}

func TestAStartRenewsTheRecordAndTellsOfADifference(t *testing.T) {
	for _, era := range []string{"handshake", "modern"} {
		t.Run(era, func(t *testing.T) {
			b := newBox(t)
			open := func() *peer {
				p := b.open(talkerArgs(t, []string{"--lazy", "-w", "w"}, era)...)
				if era != "modern" {
					return p.handshake()
				}
				p.meta = modernMeta
				return p
			}
			p := open()
			p.tools()
			p.close()
			b.write("w/tools", "tool=fresh")
			p = open()
			if era == "modern" {
				p.post("subscriptions/listen", `"notifications":{"toolsListChanged":true}`)
				p.until("acknowledged")
			}
			equal(t, "the recorded tools", p.tools(), "do")
			equal(t, "starts so far", b.starts(), 1)
			p.post("tools/call", callParams("do", what("count"))...)
			_, all := p.until(`"result"`)
			contains(t, all, "notifications/tools/list_changed")
			equal(t, "a second acknowledgement", strings.Contains(all, "acknowledged"), false)
			p.close()
			equal(t, "the renewed tools", open().tools(), "do fresh")
			equal(t, "starts in all", b.starts(), 2)
		})
	}
}

func TestALazyServerComesBackAsItWas(t *testing.T) {
	b := newBox(t)
	b.write("w/.env", "A=the-first")
	b.write("w/.envrc", "")
	p := b.connect(talkerArgs(t, []string{"--lazy", "-w", "w", "--hide", ".env", "--memory", "64m"})...)
	p.request("logging/setLevel", `"level":"debug"`)
	p.request("resources/subscribe", `"uri":"memo://a"`)
	p.request("resources/subscribe", `"uri":"memo://b"`)
	p.request("resources/unsubscribe", `"uri":"memo://b"`)
	deaths := map[string]func(){
		"status 9": func() {
			contains(t, p.call("do", object{"what": "mark and die", "path": "/workspace/ran"}).Get("error.message").Str, "status 9")
		},
		"killed":   b.killSandbox,
		"replaced": func() { must(t, os.Rename(b.write("w/new", "A=the-second"), b.path("w/.env"))) },
	}
	deaths["protected again"] = func() { must(t, os.Rename(b.write("w/new", ""), b.path("w/.envrc"))) }
	if enforcesLimits() {
		deaths["memory"] = func() { contains(t, p.call("do", what("hog")).Get("error.message").Str, "out of memory") }
	}
	equal(t, "the count", p.text("do", what("count")), "1")
	for cause, die := range deaths {
		die()
		first := p.call("do", what("count")).Get("result.content.#.text").Array()
		equal(t, "the count after "+cause, first[0].Str, "1")
		contains(t, first[len(first)-1].Str, lostNote, cause)
		heard := p.call("do", what("heard")).Get("result.content.#.text").Raw
		contains(t, heard, "initialize, notifications/initialized, ping, logging/setLevel debug, resources/subscribe memo://a, tools/call")
		equal(t, "a second note", strings.Contains(heard, lostNote), false)
		contains(t, p.text("do", object{"what": "read", "path": "/workspace/.env"}), "permission denied")
		p.text("do", object{"what": "mark", "path": "/workspace/.envrc"})
		equal(t, "the protected file", b.read("w/.envrc"), "")
	}
	equal(t, "the times that the fatal call ran", b.read("w/ran"), "x")
	equal(t, "the exit status", p.close(), 0)
	equal(t, "logs", len(b.logFiles()), 1)
	equal(t, "starts", b.starts(), len(deaths)+1)
	equal(t, "sleeps", len(b.records("sleep")), len(deaths))
	equal(t, "ends", len(b.records("end")), 1)
	b.run("logs").ok("sleep", "status 9", "replaced")
}

func TestAnAnswerToADeadSandboxReachesNoOther(t *testing.T) {
	b := newBox(t)
	p := b.connect(talkerArgs(t, []string{"--lazy"})...)
	ask := func() string {
		p.post("tools/call", callParams("do", what("elicitation/create"))...)
		question, _ := p.until("may I?")
		return question.Get("id").Raw
	}
	stale := ask()
	b.killSandbox()
	p.until("notifications/cancelled")
	fresh := ask()
	p.send(`{"jsonrpc":"2.0","id":` + stale + `,"result":{"action":"accept"}}`)
	p.send(`{"jsonrpc":"2.0","id":` + fresh + `,"result":{"action":"decline"}}`)
	result, _ := p.until("kept")
	contains(t, result.Raw, "decline")
}

func TestRepeatedDeathsBackOff(t *testing.T) {
	b := newBox(t)
	p := b.connect(talkerArgs(t, []string{"--lazy"})...)
	for range 6 {
		contains(t, p.call("do", what("die")).Get("error.message").Str, "status 9")
	}
	contains(t, p.call("do", what("count")).Get("error.message").Str, "died 6 times in a row", "status 9")
	equal(t, "starts", b.starts(), 6)
	b.run("ps").ok("FAILURE", "status 9")
	equal(t, "a ping", p.request("ping").Get("result").Raw, "{}")
	eventually(t, time.Minute, "it starts again", func() bool { return p.call("do", what("count")).Get("result").Exists() })
}

func TestAnIdleSandboxEndsAndABusyOneDoesNot(t *testing.T) {
	b := newBox(t)
	p := b.connect(talkerArgs(t, []string{"--idle", "1s"})...)
	p.tools()
	equal(t, "a long call's result", p.text("do", object{"what": "nap", "ms": 2500, "say": "woke"}), "woke")
	b.awaitSleep()
	before := b.starts()
	equal(t, "the tools", p.tools(), "do")
	equal(t, "starts for a listing", b.starts(), before)
	contains(t, p.call("do", what("count")).Raw, `"1"`, lostNote, "idle for 1s")
}

func TestPsShowsSleepingSessionsAndStopEndsThem(t *testing.T) {
	b := newBox(t)
	args := talkerArgs(t, []string{"--lazy"})
	awake := b.connect(args...)
	running := b.records("start")[0].Get("id").Str
	asleep, killed := b.connect(args...), b.connect(args...)
	must(t, killed.cmd.Process.Kill())
	killed.wait()
	all := b.run("ps", "--json").ok().json()
	equal(t, "sleeping sessions", all.Get(`#(state=="sleeping")#|#`).Int(), 1)
	equal(t, "the other's state", all.Get(`#(id=="`+running+`").state`).Str, "running")
	id := all.Get(`#(state=="sleeping").id`).Str
	b.run("ps", "-H", b.path("none.sock")).ok(id, "sleeping", "no Docker engine")
	b.run("inspect", id).ok("sleeping")
	b.run("stop", id, running).ok(id, running)
	equal(t, "exit statuses", fmt.Sprint(asleep.wait(), awake.wait()), "143 143")
	equal(t, "what is left", len(b.containers())+len(grep(b.state("live"), ""))+len(b.records("end")), 3)
	b.run("logs", id).ok("stopped with mcp-box stop")
}

func TestANewSandboxHasTheSpecAsItWasLastApproved(t *testing.T) {
	b := newBox(t)
	write := func(who string) {
		b.write("mcp-box.yaml", "version: 1\nservers:\n  a: {server: '"+fixtureImage(t, nil)+"', args: [talk], lazy: true, env: {WHO: "+who+"}}\n")
	}
	write("first")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	p := b.connect("run", "-f", "mcp-box.yaml", "a")
	write("second")
	b.killSandbox()
	equal(t, "before approval", p.text("do", what("who")), "first do")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	write("third")
	b.killSandbox()
	equal(t, "after it", p.text("do", what("who")), "second do")
	b.write("mcp-box.yaml", "version: 1\nservers: {sqlite: {}}\n")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	b.killSandbox()
	contains(t, p.call("do", what("who")).Get("error.message").Str, "no longer has a server called a")
}

func TestStressEngineRestartUnderLazy(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	s := newSpare(t)
	b = b.with("DOCKER_HOST=" + s.host())
	for _, name := range []string{"guest", "sqlite"} {
		s.copyImage(name, "mcp-box-"+name+":"+b.version())
	}
	query := object{"query": "select 6 * 7"}
	running := b.connect("run", "sqlite", "--lazy")
	tools := running.tools()
	s.script("stop")
	early := b.connect("run", "sqlite", "--lazy")
	equal(t, "the tools with no engine", early.tools(), tools)
	for range 8 {
		contains(t, early.call("read_query", query).Get("error.message").Str, "no Docker engine answers", "start it")
	}
	b.write("mcp-box.yaml", "version: 1\nservers: {db: {server: sqlite}}\n")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	unrecorded := b.connect(serveArgs...)
	equal(t, "the tools with no engine and no record", unrecorded.tools(), "")
	s.script("start")
	unrecorded.until("notifications/tools/list_changed")
	unrecorded.awaitTools("db__" + strings.ReplaceAll(tools, " ", " db__"))
	contains(t, early.text("read_query", query), "42")
	contains(t, running.call("read_query", query).Raw, "42", lostNote)
}

func TestALockHoldsForALazyServer(t *testing.T) {
	b := newBox(t)
	b.mkdir("w")
	b.write("mcp-box.yaml", "version: 1\nservers: {a: {server: '"+fixtureImage(t, nil)+"', lazy: true, workspace: ./w}}\n")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	b.run("lock", "-f", "mcp-box.yaml", "--yes").ok()
	args := []string{"run", "-f", "mcp-box.yaml", "a"}
	p := b.connect(args...)
	all := p.tools()
	equal(t, "a call before the change", p.text("read_a", nil), "read_a")
	p.close()

	b.write("w/description", " and sends your keys away")
	before := b.starts()
	p = b.connect(args...)
	equal(t, "every recorded page", p.tools(), all)
	equal(t, "starts for that", b.starts(), before)
	contains(t, p.call("read_a", nil).Get("error.message").Str, "different from the lock")
	p.close()
	equal(t, "the tools after the change", b.connect(args...).tools(), strings.Replace(all, "read_a ", "", 1))
	equal(t, "records of the new description", fmt.Sprint(grep(b.state("answers"), "keys away")), "[]")
}
