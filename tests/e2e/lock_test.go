package e2e

import (
	"slices"
	"strings"
	"testing"
)

func TestALockDoesNotDelayACancellation(t *testing.T) {
	b := newBox(t)
	p := b.connect(b.locked(", args: [serial]")...)
	p.post("tools/call", callParams("act", nil)...)
	p.awaitStderr("busy")
	p.post("tools/call", callParams("echo", object{"text": "ed"})...)
	p.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
	contains(t, p.line(), `"id":2,"result"`, "echoed")
	equal(t, "the outcomes", column(b.records("result"), "outcome"), "cancelled ok")
}

func TestALockHoldsInBothEras(t *testing.T) {
	b := newBox(t)
	args := b.locked(", args: [serve, --by-era]")
	b.eachEra(args, func(p *peer) {
		equal(t, "a call", p.text("echo", nil), "echo")
		contains(t, p.tools(), "echo env")
		p.text("act", object{"do": "describe", "on": "echo"})
		contains(t, p.call("echo", nil).Get("error.message").Str, "different from the lock")
	})
	b.run("lock", "-f", "mcp-box.yaml", "--check").ok()

	b.write("mcp-box.lock", strings.Replace(b.read("mcp-box.lock"), `"array"`, `"string"`, 1))
	b.run("allow", "-f", "mcp-box.yaml").ok(`modern tool "echo"`)
	b.run("lock", "-f", "mcp-box.yaml", "--check").exits(1, `"array"`)
}

func TestMCPKeepsASpecsRulesOnACommand(t *testing.T) {
	b := newBox(t)
	args := b.locked(", allow-tools: [echo]")
	command := []string{"--exec", "--", "/fixture", "serve"}
	b.run(slices.Concat(args, command)...).ok("add --mcp").lacks("--allow-tool")
	p := b.connect(slices.Concat(args, []string{"--mcp"}, command)...)
	equal(t, "the tools", p.tools(), "echo")
	contains(t, p.call("env", nil).Get("error.message").Str, "not named by --allow-tool")
	equal(t, "an allowed call", p.text("echo", nil), "echo")
	equal(t, "the audited calls", column(b.records("call"), "tool"), "echo")

	entry := b.run("config", "shell", "--mcp", "--", "bash", "-c", "cat").ok().lacks("warning")
	contains(t, entry.stdout, `"--mcp"`)
}
