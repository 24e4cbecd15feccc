package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestAddThenCallThenRemove(t *testing.T) {
	b := newBox(t)
	const settings = "{\r\n\t// mine\r\n\t\"mcpServers\": {}\r\n}\r\n"
	file := b.write(b.home+"/.cursor/mcp.json", settings)
	add := []string{"add", fixtureImage(t, nil), "--name", "mine", "--client", "cursor", "--allow-host", "api.test"}

	if r := b.run(add...); r.code == 0 || b.exists(b.home+"/.config/mcp-box/mcp-box.yaml") {
		t.Errorf("added with no one to ask: %v", r)
	}
	b.run(append(add, "--yes")...).ok("--allow-host api.test", "added mine")
	contains(t, b.startEntry(b.entryIn(file, "mcpServers.mine")).tools(), "echo")
	b.run("list").ok("mine", "api.test")
	b.run("tools", "mine").ok("echo", "does echo")
	b.run("call", "mine", "echo", `{"text": " é"}`).prints("echo é")
	b.feed("\ufeff{\"text\":\r\n\"!\"}", "call", "mine", "echo", "-").prints("echo!")
	b.run("call", "mine", "echo", `["text"]`).fails(2, "JSON object")

	b.run("remove", "mine", "--yes").ok(file)
	equal(t, "the client's entry", b.entryIn(file, "mcpServers.mine").Exists(), false)
	contains(t, b.read(file), "// mine\r\n")
	b.run("list").ok().lacks("api.test")
}

func TestRemoveFindsAnotherFoldersEntryAndAddWarnsOfOneThatItReplaces(t *testing.T) {
	b := newBox(t)
	b.write(b.home+"/.config/mcp-box/mcp-box.yaml", "version: 1\nservers:\n  old: {server: shell}\n")
	servers := object{"mcpServers": object{"shell": object{"command": launcher, "args": []string{"run", "old"}}}}
	b.write(b.home+"/.cursor/mcp.json", marshal(servers))
	file := b.write(b.home+"/.claude.json", marshal(object{"projects": object{b.mkdir("elsewhere"): servers}}))
	b.run("add", "shell", "--client", "cursor").exits(2, "runs another server, and will be replaced")
	b.run("remove", "old", "--yes").ok(file)
	equal(t, "the entry is still there", strings.Contains(b.read(file), `"old"`), false)
}

func TestCallReportsAToolsError(t *testing.T) {
	b := newBox(t)
	b.write("a.txt", "text")
	b.run("call", "filesystem", "read_text_file", `{"path": "a.txt"}`, "-w", ".").prints("text")
	b.run("call", "filesystem", "read_text_file", `{"path": "absent"}`, "-w", ".").exits(1, "absent")
}

func TestAServerThatDoesNotStartIsNotAdded(t *testing.T) {
	b := newBox(t)
	b.run("add", "shell", "--name", "broken", "--client", "cursor", "--yes", "--exec", "--", "bash", "-c", "echo its last words >&2; exit 3").exits(125, "its last words")
	equal(t, "files written", b.exists(b.home+"/.cursor") || b.exists(b.home+"/.config/mcp-box/mcp-box.yaml"), false)
}

func TestAddRunsNothingOfASpecThatIsNotAllowed(t *testing.T) {
	b := newBox(t)
	b.write("mcp-box.yaml", "version: 1\nservers:\n  notes:\n    server: shell\n    secrets: {T: 'cmd:echo > ran; echo hush-token'}\n")
	add := []string{"add", "notes", "--scope", "project", "--client", "cursor", "--yes"}
	b.run(add...).exits(125, "mcp-box allow")
	equal(t, "the secret's command has run", b.exists("ran"), false)
	b.run("allow", "-f", "mcp-box.yaml").ok()
	b.run(add...).ok()
	equal(t, "the command has run once allowed", b.exists("ran"), true)
}

func TestATrialCannotReadAnotherServersSecret(t *testing.T) {
	b := newBox(t)
	add := []string{"add", "shell", "--name", "new", "-w", ".:ro", "--yes", "--exec", "--", "bash", "-c", "cat token >&2; exit 3"}
	secret := b.write("token", "hush-token")
	b.run(add...).exits(125, "hush-token")
	b.write(b.home+"/.config/mcp-box/mcp-box.yaml", "version: 1\nservers:\n  other:\n    server: shell\n    secrets: {T: 'file:"+secret+"'}\n")
	b.run(add...).exits(125).lacks("hush-token")
}

func TestAProjectsFileMayNotLeadToTheUsers(t *testing.T) {
	b := newBox(t)
	own := b.write(b.home+"/.cursor/mcp.json", `{"mcpServers": {"a": {"command": "npx", "args": ["a"]}}}`)
	must(t, os.Symlink(own, b.path(".mcp.json")))
	b.run("import", "--client", "claude-code", "--scope", "project").fails(125, "leads out of its project")
	b.run("add", "shell", "--client", "claude-code", "--scope", "project", "--yes").fails(125, "leads out of its project")
	must(t, os.Remove(b.path(".mcp.json")))
	b.write(".mcp.json", b.read(own))
	b.run("import", "--client", "claude-code", "--scope", "project").ok("npm:a")
}

func TestACatalogNameLeadsToAdd(t *testing.T) {
	b := newBox(t)
	b.run("run", "playwright").lacks("fetch?").fails(2, "mcp-box add playwright")
	b.run("list", "--catalog").ok("playwright", "npm:@playwright/mcp")
}

func TestAnImportedProjectNeedsOnlyAllowOnATeammatesMachine(t *testing.T) {
	b := newBox(t)
	const token = "hush-in-an-argument"
	const server = `const token = require("crypto").createHash("sha256").update(process.argv[3]).digest("hex");
require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method} = JSON.parse(line);
  const result = {
    "initialize": {protocolVersion: "2025-06-18", capabilities: {tools: {}}, serverInfo: {name: "s", version: "1"}},
    "tools/list": {tools: [{name: "who", inputSchema: {type: "object"}}]},
    "tools/call": {content: [{type: "text", text: process.cwd() + " " + token}]},
  }[method];
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...(result ? {result} : {error: {code: -32601, message: "no"}})}));
});`
	b.write("package.json", "{}")
	b.write("tools/server.js", server)
	b.write("tools/broken.js", `console.error("its last words"); process.exit(1)`)
	file := b.write(".mcp.json", marshal(object{"mcpServers": object{
		"local":  object{"command": "node", "args": []string{"tools/server.js", "--token", token}},
		"broken": object{"command": "node", "args": []string{"tools/broken.js"}},
	}}))

	b.run("import", "--write").exits(1, "would get", "--yes")
	equal(t, "sandboxes started unasked", len(b.records("start")), 0)
	b.run("import", "--write", "--yes").lacks(token).exits(1, "broken", "its last words")
	equal(t, "the entry that failed", b.entryIn(file, "mcpServers.broken.command").Str, "node")
	for _, text := range []string{token, b.dir, b.home, launcher} {
		equal(t, "the project's files with "+text, fmt.Sprint(grep(b.dir, text)), "[]")
	}

	mate := serialBox(t)
	for _, name := range []string{"package.json", "tools/server.js", ".mcp.json", "mcp-box.yaml"} {
		mate.write(name, b.read(name))
	}
	entry := mate.entryIn(".mcp.json", "mcpServers.local")
	equal(t, "the command", entry.Get("command").Str, "mcp-box")
	args := strings.Fields(column(entry.Get("args").Array(), "@this"))
	mate.run(args...).exits(125, "mcp-box allow")
	mate.in("tools").run("allow", "-f", "mcp-box.yaml").fails(125, "cannot read the spec")
	secret := mate.home + "/.config/mcp-box/secrets/local/ARG_TOKEN"
	mate.run("allow", "-f", "mcp-box.yaml").ok("until you create its secret's file " + secret)
	mate.write(secret, "their-own-token")
	mate.run("tools", "local").fails(2, "add -f mcp-box.yaml")
	mate.in("tools").run("tools", "local", "-f", "mcp-box.yaml").ok("who")
	equal(t, "the answer", mate.connect(args...).text("who", nil), fmt.Sprintf("%s %x", mate.dir, sha256.Sum256([]byte("their-own-token"))))
	equal(t, "the engine's copy of the token", strings.Contains(mate.inspected().Raw, "their-own-token"), false)
}

func TestImportLooksAtEveryClient(t *testing.T) {
	b := newBox(t)
	entry := func(name string) object { return object{name: object{"command": "npx", "args": []string{"-y", name}}} }
	b.write(b.home+"/.cursor/mcp.json", marshal(object{"servers": entry("under-another-key")}))
	b.write(b.home+"/.copilot/mcp-config.json", marshal(object{"mcpServers": entry("of-copilot")}))
	b.write(".vscode/mcp.json", marshal(object{"servers": entry("of-the-project")}))
	b.run("import").ok("npm:of-copilot", "npm:of-the-project", `"servers"`)
}
