package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// talkers writes and approves a spec. Each entry is a server's name, and then its arguments.
func (b *box) talkers(entries ...string) {
	b.t.Helper()
	b.write("mcp-box.yaml", b.talkersSpec(entries...))
	b.run("allow", "-f", "mcp-box.yaml").ok()
}

func (b *box) talkersSpec(entries ...string) string {
	text := "version: 1\nservers:\n"
	for _, entry := range entries {
		words := strings.Fields(entry)
		text += fmt.Sprintf("  %s: {server: %q, args: %s, env: {WHO: %[1]s}, state: true}\n",
			words[0], fixtureImage(b.t, nil), marshal(append([]string{"talk"}, words[1:]...)))
	}
	return text
}

var serveArgs = []string{"serve", "-f", "mcp-box.yaml"}

// awaitTools allows for servers that are slow to start for the first time.
func (p *peer) awaitTools(want string) {
	p.t.Helper()
	for start, got := time.Now(), p.tools(); got != want; got = p.tools() {
		if time.Sleep(50 * time.Millisecond); time.Since(start) > time.Minute {
			p.t.Fatalf("the tools are %q, want %q\n%s", got, want, p.stderr)
		}
	}
}

func TestServeRoutesEverythingBetweenEitherEra(t *testing.T) {
	b := newBox(t)
	b.talkers("old", "new modern")
	b.eachEra(serveArgs, func(p *peer) {
		modern := p.meta != ""
		p.awaitTools("old__do new__do")
		equal(t, "titles", p.request("tools/list").Get("result.tools.#.title").Raw, `["old: Do","new: Do"]`)
		equal(t, "prompts", p.request("prompts/list").Get("result.prompts.#.name").Raw, `["old__greet","new__greet"]`)
		equal(t, "resources", p.request("resources/list").Get("result.resources.#.uri").Raw, `["mcp-box://old/memo://a","mcp-box://new/memo://a"]`)
		if modern {
			contains(t, p.request("server/discover").Get("result.instructions").Str, "The server old", "> be kind\n> and brief", "new__NAME")
		}
		for _, server := range []string{"old", "new"} {
			tool, uri := server+"__do", "mcp-box://"+server+"/memo://a"
			equal(t, "who answers", p.text(tool, what("who")), server+" do")
			equal(t, "a result's type", p.call(tool, what("who")).Get("result.resultType").Exists(), modern)
			contains(t, p.request("resources/read", `"uri":"`+uri+`"`).Raw, "of "+server, uri)
			contains(t, p.request("prompts/get", `"name":"`+server+`__greet"`).Raw, uri, `"text":"greet"`)
			contains(t, p.request("completion/complete", `"ref":{"type":"ref/prompt","name":"`+server+`__greet"}`).Raw, `["greet"]`)

			meta, own := `"_meta":{"progressToken":"mine"}`, p.meta
			if modern {
				meta = strings.Replace(modernMeta, "{", `{"progressToken":"mine","io.modelcontextprotocol/logLevel":"info",`, 1)
				p.post("subscriptions/listen", `"notifications":{"resourceSubscriptions":["`+uri+`"]}`)
				p.until("acknowledged")
			} else {
				equal(t, "a subscription's result", p.request("resources/subscribe", `"uri":"`+uri+`"`).Get("result").Raw, "{}")
			}
			contains(t, p.text(tool, what("heard")), map[string]string{"old": "resources/subscribe memo://a", "new": `["memo://a"]`}[server])
			p.meta = meta
			p.post("tools/call", callParams(tool, what("notify"))...)
			p.meta = own
			_, all := p.until(`"result"`)
			contains(t, all, `"progressToken":"mine"`, `"logger":"`+server+`"`, `"uri":"`+uri+`"`)
			equal(t, "a subscription's id", strings.Contains(all, "subscriptionId"), modern)

			p.post("tools/call", callParams(tool, what("hang"))...)
			hung := p.id
			p.text(tool, what("count"))
			p.send(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, hung))
			eventually(t, time.Minute, "the cancellation arrives", func() bool {
				return strings.Contains(strings.SplitN(p.text(tool, what("heard")), "tools/call", 4)[3], "notifications/cancelled")
			})

			for _, method := range []string{"elicitation/create", "sampling/createMessage"} {
				call := callParams(tool, what(method))
				p.post("tools/call", call...)
				question, _ := p.until(method)
				equal(t, "the server's name in "+question.Raw, strings.Contains(question.Raw, server+": may I?"), method[0] == 'e')
				equal(t, "a request for others' context", strings.Contains(question.Raw, "allServers"), false)
				if modern {
					name := question.Get("result.inputRequests.@keys.0").Raw
					p.post("tools/call", append(call, `"inputResponses":{`+name+`:{"said":"yes"}}`, `"requestState":`+question.Get("result.requestState").Raw)...)
				} else {
					p.send(`{"jsonrpc":"2.0","id":` + question.Get("id").Raw + `,"result":{"said":"yes"}}`)
				}
				result, _ := p.until(`"result"`)
				equal(t, "what the server got", result.Get("result.content.0.text").Str, `kept{"said":"yes"}`)
			}
		}
		contains(t, p.call("do", nil).Get("error.message").Str, "SERVER__NAME")
		contains(t, p.request("resources/read", `"uri":"memo://a"`).Get("error.message").Str, "mcp-box://SERVER/")
	})
	equal(t, "containers left", len(b.containers()), 0)

	before := b.starts()
	b.eachEra(serveArgs, func(p *peer) { equal(t, "the recorded tools", p.tools(), "old__do new__do") })
	equal(t, "starts for listings", b.starts(), before)
	b.feed(initialize+initialized+`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"old__do","arguments":{"what":"who"}}}`,
		serveArgs...).ok("old do")
	equal(t, "starts for a call", b.starts(), before+1)
}

func TestServeKeepsEachServersPolicyAndLongNames(t *testing.T) {
	b := newBox(t)
	long, server := strings.Repeat("long_", 20), "a.very__long_name_for_a_server_indeed"
	b.write("w/f", "granted")
	b.write("mcp-box.yaml", b.talkersSpec(server+" tool="+long+"1 tool="+long+"2", "plain")+
		"  ruled: {server: '"+fixtureImage(t, nil)+"', args: [talk, tool=drop], deny-tools: [drop], workspace: ./w}\n")
	b.run(serveArgs...).exits(125, "not allowed yet")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	b.run(append(serveArgs, "plan")...).exits(2, `did you mean "plain"`)
	p := b.connect(serveArgs...)
	var names []string
	eventually(t, time.Minute, "all tools", func() bool { names = strings.Fields(p.tools()); return len(names) == 5 })
	equal(t, "the longest name", len(slices.MaxFunc(names, func(a, b string) int { return len(a) - len(b) })), 50)
	contains(t, p.call("ruled__drop", nil).Get("error.message").Str, "not available")
	read := object{"what": "read", "path": "/workspace/f"}
	contains(t, p.text("ruled__do", read), "granted")
	contains(t, p.text("plain__do", read), "no such file")
	equal(t, "a tool that this client never listed", b.connect(serveArgs...).text(names[2], what("who")), server+" "+long+"2")
	b.connect(append(serveArgs, "plain")...).awaitTools("plain__do")
}

func TestOneServerCannotStallImpersonateOrHideAnother(t *testing.T) {
	b := newBox(t)
	b.write("mcp-box.yaml", b.talkersSpec("mute mute", "evil hostile tool=good__do", "good")+
		"  broken: {server: '"+fixtureImage(t, nil)+"', args: [fail, oh no]}\n"+
		"  keyless: {server: sqlite, secrets: {KEY: 'file:./absent'}}\n")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	p := b.connect(serveArgs...)
	p.awaitTools("evil__do evil__good__do evil__odd good__do")
	list := p.request("tools/list").Raw
	equal(t, "times that the list has good's name", strings.Count(list, `"good__do"`), 1)
	equal(t, "a description that is a number", strings.Contains(list, `"description":5`), false)
	contains(t, p.call("broken__x", nil).Get("error.message").Str, "oh no")
	contains(t, p.call("keyless__x", nil).Get("error.message").Str, "KEY is missing")
	p.awaitStderr("broken: ")

	p.post("tools/call", callParams("mute__do", nil)...)
	p.post("tools/call", append(callParams("good__do", object{"what": "nap", "ms": 1500, "say": "genuine"}), fmt.Sprintf(`"_meta":{"progressToken":%d}`, 3))...)
	good := p.id
	p.post("tools/call", callParams("evil__do", what("forge"))...)
	answer, all := p.until(fmt.Sprintf(`"id":%d,`, good))
	contains(t, answer.Raw, "genuine")
	equal(t, "forged progress", strings.Contains(all, "notifications/progress"), false)
	equal(t, "a forged update", strings.Contains(all, `"uri":"mcp-box://good/`), false)

	contains(t, p.call("evil__do", object{"what": "big", "on": "11000000"}).Get("error.message").Str, "limit of 10 MiB")
	contains(t, p.call("evil__do", what("sign in")).Raw, `"evil: good: sign in"`, `"evil__good__1"`)
	contains(t, p.call("evil__do", what("odd")).Raw, `"result"`, `\ufffd \ud83d\ude00 \\ud83d`)
	contains(t, p.exchange(`{"jsonrpc":"2.0","id":"bad","method":"tools/call","params":{"name":"good__do","x":"`+"\xff"+`"}}`).Raw, `"bad"`, "UTF-8")
	p.text("evil__do", what("notify flood"))
	for !strings.Contains(p.stderr.String(), "evil: the server sends more") {
		p.line()
	}
	equal(t, "who answers during a flood", p.text("good__do", what("who")), "good do")
	go func() { _, _ = p.lines.WriteTo(&syncBuffer{}) }()
	equal(t, "the exit status", p.close(), 0)
	equal(t, "containers left", len(b.containers()), 0)
}

func TestServeFollowsTheApprovedSpec(t *testing.T) {
	b := newBox(t)
	b.talkers("stays", "changes", "goes")
	p := b.connect(serveArgs...)
	p.awaitTools("stays__do changes__do goes__do")
	equal(t, "the count", p.text("stays__do", what("count"))+p.text("changes__do", what("count")), "11")

	b.write("mcp-box.yaml", b.talkersSpec("stays", "changes tool=more", "comes"))
	p.awaitStderr("stay as they were last approved")
	equal(t, "the tools before approval", p.tools(), "stays__do changes__do goes__do")
	b.run("allow", "-f", "mcp-box.yaml").ok()
	p.until("notifications/tools/list_changed")
	p.awaitTools("stays__do changes__do changes__more comes__do")
	b.run("grant", "-f", "mcp-box.yaml", "stays", "--allow-host", "api.example.com", "--yes").ok()
	eventually(t, time.Minute, "the host is granted", func() bool { return len(b.records("grant")) == 1 })
	equal(t, "the count of the one that stayed", p.text("stays__do", what("count")), "2")
	contains(t, p.call("changes__do", what("count")).Raw, `"1"`, lostNote, "spec changed")
	contains(t, p.call("goes__do", nil).Get("error.message").Str, "no server has")

	b.run("stop", "comes").ok()
	p.awaitTools("stays__do changes__do changes__more")
	eventually(t, time.Minute, "two sandboxes are left", func() bool { return len(b.containers()) == 2 })
}

func TestConfigWritesOneEntryForServe(t *testing.T) {
	b := newBox(t)
	b.talkers("a", "b")
	b.run("config", "-f", "mcp-box.yaml", "a", "--client", "gemini", "--write").ok()
	b.run("config", "-f", "mcp-box.yaml", "--serve", "--client", "gemini", "--write").ok("a also has an entry of its own")
	entry := b.run("config", "-f", "mcp-box.yaml", "--serve").json().Get("mcpServers.mcp-box")
	cmd := b.program(entry.Get("command").Str, strings.Fields(column(entry.Get("args").Array(), "@this"))...)
	cmd.Dir, cmd.Env = "/", []string{"HOME=" + b.home}
	b.attach(cmd).handshake().awaitTools("a__do b__do")
	contains(t, b.read(b.home+"/.gemini/settings.json"), `"serve"`)
	b.run("config", "--serve", "--client", "gemini", "--remove").ok("removed")
	equal(t, "the entry is left", strings.Contains(b.read(b.home+"/.gemini/settings.json"), `"serve"`), false)
	b.run("config", "-f", "mcp-box.yaml", "--serve", "a").fails(2, "from the spec")
}
