package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestLinesPassByteForByte(t *testing.T) {
	b := newBox(t)
	p := b.open(fixtureArgs(t)...)
	for _, size := range []int{1, 20 << 20} {
		params := `{"z" : "\u00e9\/é` + strings.Repeat("x", size) + `", "a":1.0e0}`
		line := ` { "method":"mirror", "id":90071992547409931, "jsonrpc":"2.0", "params":` + params + "}\r\n"
		p.send(line)
		want := fmt.Sprintf(`{"jsonrpc":"2.0","id":90071992547409931,"result":{ "sum" : "%x", "n": 12345678901234567890.0, "params":%s }}`+"\n", sha256.Sum256([]byte(line)), params)
		equal(t, "the reply", p.line(), want)
	}
}

func TestOverlongLinesAreRefusedAndTheConnectionLives(t *testing.T) {
	b := newBox(t)
	p := b.connect(fixtureArgs(t, "--memory", "1g")...)
	contains(t, p.call("echo", object{"text": strings.Repeat("x", 65<<20)}).Raw, `"id":1,"error"`, "64 MiB")
	contains(t, p.call("act", object{"do": "big", "on": fmt.Sprint(65 << 20)}).Raw, `"id":2,"error"`, "64 MiB")
	equal(t, "the next answer", p.text("echo", nil), "echo")
}

func TestStrayOutputGoesToStderr(t *testing.T) {
	b := newBox(t)
	p := b.connect(fixtureArgs(t)...)
	for _, stray := range []string{"listening on stdio", `{"level":"info","id":1}`, "\x1b[2Jwiped"} {
		p.post("tools/call", callParams("act", object{"do": "print", "on": stray})...)
		equal(t, "the next line on stdout", gjson.Get(p.line(), "result.content.0.text").Str, "done")
	}
	p.awaitStderr(`\x1b[2Jwiped`)
	contains(t, p.stderr.String(), "listening on stdio\n", `{"level":"info","id":1}`)
}

func TestNothingLandsInTheEnginesLogs(t *testing.T) {
	b := newBox(t)
	marker := fmt.Sprintf("marker-%x", sha256.Sum256([]byte(b.dir)))
	p := b.connect(fixtureArgs(t)...)
	contains(t, p.text("echo", object{"text": marker}), marker)
	raw := b.inspected()
	equal(t, "the log driver", raw.Get("HostConfig.LogConfig.Type").Str, "none")
	if dir := filepath.Dir(raw.Get("HostnamePath").Str); dir != "." && os.Getuid() == 0 {
		equal(t, "the container's files that hold the stream", fmt.Sprint(grep(dir, marker)), "[]")
	}
	equal(t, "audit files that hold the argument", len(grep(b.state(), marker)), 1) // so the search can find it
}

func TestToolRules(t *testing.T) {
	b := newBox(t)
	b.eachEra(fixtureArgs(t), func(p *peer) {
		equal(t, "the tools without rules", p.tools(), "echo env read_a read_b write_a write_b act")
		equal(t, "a call without rules", p.text("write_a", nil), "write_a")
	})
	b.eachEra(fixtureArgs(t, "--deny-tool", "write_*", "--deny-tool", "wirte_c"), func(p *peer) {
		equal(t, "the refusal's code", p.call("write_a", nil).Get("error.code").Int(), -32602)
		equal(t, "the tools", p.tools(), "echo env read_a read_b act")
		equal(t, "an emptied page", p.request("tools/list", `"cursor":"4"`).Get("result").Raw, `{"nextCursor":"6","tools":[],"ttlMs":5}`)
		p.awaitStderr("--deny-tool wirte_c matches none")

		for _, members := range []string{
			`"method":"tools/call","params":{"name":"echo","name":"write_a"}`,
			`"method":"tools/call","params":{"name":"write_a","name":"echo"}`,
			`"method":"tools/call","params":{"name":"echo","Name":"write_a"}`,
			`"method":"tools/call","params":{"n\u0061me":"write_\u0061"}`,
			`"method":"tools/call","params":{"name":"WRITE_A"}`,
			`"method":"ping","method":"tools/call","params":{"name":"write_a"}`,
			`"method":"tools\/call","params":{"name":"write_a"}`,
			`"method":"tools/call","params":{"name":"echo"},"PARAMS":{"name":"write_a"}`,
		} {
			reply := p.exchange(`{"jsonrpc":"2.0","id":"x",` + members + `}`)
			equal(t, "refused, under its id: "+members, reply.Get("error").Exists() && reply.Get("id").Str == "x", true)
		}
		const call = `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q}}`
		p.send(fmt.Sprintf(`[`+call+`,`+call+`,{"jsonrpc":"2.0","id":93,"method":"tools/list","params":{"cursor":"4"}}]`, 91, "write_b", 92, "read_a"))
		replies := append(gjson.Parse(p.line()).Array(), gjson.Parse(p.line()).Array()...)
		for _, r := range replies {
			equal(t, "an error for "+r.Raw, r.Get("error").Exists(), r.Get("id").Int() == 91)
			equal(t, "tools in "+r.Raw, len(r.Get("result.tools").Array()), 0)
		}
		equal(t, "replies to the batch", len(replies), 3)
		equal(t, "what the server saw", p.text("act", object{"do": "called"}), "read_a")
	})
	contains(t, column(b.records("denied"), "kind"), "tool", "listing", "message")

	p := b.connect(fixtureArgs(t, "--allow-tool", "read_?", "--deny-tool", "read_b")...)
	equal(t, "the allowed tools", p.tools(), "read_a")
	contains(t, p.call("echo", nil).Get("error.message").Str, "--allow-tool")
	equal(t, "an allowed call", p.text("read_a", nil), "read_a")

	// Rules given with a command make it a server.
	equal(t, "a command's tools", b.connect(b.tool([]string{"--allow-tool", "env"}, "serve")...).tools(), "env")
}

func TestRootsAreMapped(t *testing.T) {
	b := newBox(t)
	b.mkdir("data")
	p := b.connect(fixtureArgs(t, "-w", "my work", "--mount", "data:/data")...)
	roots := `{"roots":[{"uri":"file://` + b.dir + `/my%20work/src","name":"src"},{"uri":"file://` + b.home + `"},{"uri":"file://` + b.dir + `/data"},{"uri":"file://` + b.dir + `/data-old"}]}`
	const mapped = `{"roots":[{"uri":"file:///workspace/src","name":"src"},{"uri":"file:///data"}]}`
	p.post("tools/call", callParams("act", object{"do": "roots"})...)
	contains(t, p.line(), "roots/list")
	contains(t, p.exchange(`{"jsonrpc":"2.0","id":"r","result":`+roots+`}`).Get("result.content.0.text").Str, mapped)
	equal(t, "roots inside a request", p.request("mirror", `"inputResponses":{"a":`+roots+`}`).Get("result.params.inputResponses.a").Raw, mapped)
}
