package e2e

import (
	_ "embed"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/tests/npm"
)

//go:embed testdata/client.cjs
var typescriptClient string

type step = []any

func callStep(tool string, arguments object) step {
	return step{"callTool", object{"name": tool, "arguments": arguments}}
}

// typescript drives a server with a client that we did not write.
func (b *box) typescript(command []string, steps ...step) gjson.Result {
	b.t.Helper()
	env := object{}
	for _, entry := range b.env {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	job := marshal(object{"command": command[0], "args": command[1:], "env": env, "steps": steps})
	r := b.finish(b.with("NODE_PATH="+npm.Modules(b.t)).program(needProgram(b.t, "node"), b.write("client.cjs", typescriptClient), job))
	return r.ok().lacks(`"failed"`).json()
}

// nodeBox is for tests that run Node on the host, whose packages only we can read.
func nodeBox(t *testing.T) *box {
	b := newBox(t)
	npm.Modules(t)
	b.as = nil
	must(t, os.Chmod(b.dir, 0o777))
	return b
}

func TestTypeScriptClientUsesAllFourServers(t *testing.T) {
	b := nodeBox(t)
	port := web(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/robots.txt" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, `<html><body><h1>Title</h1><p>See <a href="/next">this</a>.</p></body></html>`)
	})
	run := func(words ...string) []string { return append([]string{launcher, "run"}, words...) }
	list := step{"listTools", nil}
	contains(t, b.typescript(run("shell", "-w", "."), list, callStep("run_command", object{"command": "echo one >f; echo $((6*7))"})).Raw, "42")
	contains(t, b.typescript(run("filesystem", "-w", "."), list,
		callStep("edit_file", object{"path": b.path("f"), "edits": []object{{"oldText": "one", "newText": "two"}}}),
		callStep("search_content", object{"path": ".", "pattern": "^tw."})).Get("results.2").Raw, "two")
	equal(t, "the edited file", b.read("f"), "two\n")
	contains(t, b.typescript(run("sqlite", "--workspace", ".", "--", "--db", "/workspace/test.db"), list,
		callStep("write_query", object{"query": "create table t(n); insert into t values (9007199254740993)"}),
		callStep("read_query", object{"sql": "select n from t"})).Get("results.2").Raw, "9007199254740993")
	equal(t, "the database exists", b.exists("test.db"), true)
	contains(t, b.typescript(run("fetch", "--allow-host", "localhost:"+port), list,
		callStep("fetch", object{"url": "http://localhost:" + port})).Raw, "[this](http://localhost:"+port+"/next)")
}

func TestFetchNamesTheFlagThatTheGateWants(t *testing.T) {
	b := newBox(t)
	port := web(t, hello)
	for grants, wanted := range map[string]map[string]string{
		"--network none":   {"http://docs.test/": "--allow-host docs.test"},
		"--network public": {"http://docs.test:8080/": "--allow-host docs.test:8080", "http://localhost:" + port: "--allow-host localhost:" + port},
	} {
		p := b.connect(append([]string{"run", "fetch"}, strings.Fields(grants)...)...)
		for url, flag := range wanted {
			contains(t, p.call("fetch", object{"url": url}).Get("result").Raw, `"isError":true`, flag)
		}
	}
	if engineKind != "rootless" {
		p := b.connect("run", "fetch", "--network", "bridge")
		contains(t, p.call("fetch", object{"url": "http://localhost:" + port}).Get("result").Raw, `"isError":true`, "loopback")
	}
}

func TestServersFollowTheWorkspacesMode(t *testing.T) {
	b := newBox(t)
	contains(t, b.connect("run", "filesystem", "-w", ".").tools(), "write_file")
	equal(t, "a writing tool is offered", strings.Contains(b.connect("run", "filesystem", "-w", ".:ro").tools(), "write_file"), false)
	contains(t, b.connect("run", "sqlite").call("create_table", object{"query": "create table t(n)"}).Raw, "workspace")

	// Killed in mid-write, a WAL database stays whole, and can be read from a read-only mount.
	p := b.connect("run", "sqlite", "-w", ".")
	p.text("write_query", object{"query": "pragma journal_mode=wal; create table t(n); insert into t values (1)"})
	p.post("tools/call", callParams("write_query", object{"query": "with recursive n(i) as (select 1 union all select i+1 from n) insert into t select randomblob(100) from n"})...)
	eventually(t, 30*time.Second, "the write is under way", func() bool {
		info, err := os.Stat(b.path("db.sqlite-wal"))
		return err == nil && info.Size() > 1<<20
	})
	must(t, p.cmd.Process.Signal(syscall.SIGKILL))
	p = b.connect("run", "sqlite", "-w", ".:ro")
	contains(t, p.text("read_query", object{"query": "select count(*) as rows from t"}), `"rows":1}`)
	contains(t, p.text("read_query", object{"query": "pragma integrity_check"}), `"ok"`)
}

func TestRealPackagesBehaveAsTheyDoDirectly(t *testing.T) {
	t.Parallel()
	onlyOnDocker(t)
	for name, c := range map[string]struct {
		grants, args []string
		steps        []step
		want         []string
	}{
		"everything": {steps: []step{
			{"listResources", nil}, {"listResourceTemplates", nil}, {"listPrompts", nil},
			{"readResource", object{"uri": "demo://resource/static/document/features.md"}},
			{"getPrompt", object{"name": "args-prompt", "arguments": object{"city": "Orléans"}}},
			callStep("get-tiny-image", object{}), callStep("get-sum", object{"a": 1, "b": 2}),
			{"callTool", object{"name": "trigger-long-running-operation", "arguments": object{"duration": 0.2, "steps": 2}, "_meta": object{"progressToken": "p"}}},
			callStep("trigger-sampling-request", object{"prompt": "hi"}), callStep("trigger-elicitation-request", object{}),
		}, want: []string{`"progress":2`, `"sampling"`, "sampled", `"elicitation"`, "elicited", "Orléans"}},
		"memory": {grants: []string{"--state", "-e", "MEMORY_FILE_PATH=/home/sandbox/memory.jsonl"}, steps: []step{
			callStep("create_entities", object{"entities": []object{{"name": "a", "entityType": "b", "observations": []string{"noted"}}}}),
			callStep("read_graph", object{}),
		}, want: []string{"noted"}},
		"filesystem": {grants: []string{"--mount", "DIR:DIR:rw"}, args: []string{"DIR"}, steps: []step{
			callStep("write_file", object{"path": "f", "content": "written"}), callStep("read_text_file", object{"path": "f"}), callStep("list_directory", object{"path": "."}),
		}, want: []string{"written"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := nodeBox(t).withUsersNpm()
			modules, pkg := npm.Modules(t), "@modelcontextprotocol/server-"+name
			dir := b.mkdir("files")
			fill := func(words ...[]string) (all []string) {
				for _, list := range words {
					for _, word := range list {
						all = append(all, strings.ReplaceAll(word, "DIR", dir))
					}
				}
				return all
			}
			steps := append([]step{{"listTools", nil}}, c.steps...)
			b.run("build", pinnedPackage(t, modules, pkg)).ok()
			boxed := b.typescript(fill([]string{launcher, "run", pinnedPackage(t, modules, pkg)}, c.grants, []string{"--"}, c.args), steps...)
			direct := b.with("MEMORY_FILE_PATH="+b.path("memory.jsonl")).typescript(fill([]string{needProgram(t, "node"), modules + "/" + pkg + "/dist/index.js"}, c.args), steps...)
			equal(t, "the transcript", boxed.Raw, direct.Raw)
			contains(t, boxed.Raw, c.want...)
		})
	}
}
