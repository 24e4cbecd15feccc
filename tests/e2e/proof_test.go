package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/tests/pypi"
)

const (
	context7Key      = "ctx7sk-made-for-this-test"
	githubToken      = "ghp_made-for-this-test"
	notionToken      = "ntn_made-for-this-test"
	ticketsToken     = "tickets-made-for-this-test"
	databasePassword = "made for@this/test"

	// dozenServers is a user's file for Cursor. CONTEXT7_API_URL, BASE_URL and
	// NODE_EXTRA_CA_CERTS are there only to lead to the mocks. The versions are those of tests/npm.
	dozenServers = `{
  "mcpServers": {
    "playwright": {"command": "npx", "args": ["@playwright/mcp@0.0.86"]},
    "context7": {
      "command": "npx",
      "args": ["-y", "@upstash/context7-mcp@4.7.1", "--api-key", "` + context7Key + `"],
      "env": {"CONTEXT7_API_URL": "http://localhost:<context7>/api"}
    },
    "github": {
      "command": "npx",
      "args": ["-y", "@modelcontextprotocol/server-github@2025.4.8"],
      "env": {"GITHUB_PERSONAL_ACCESS_TOKEN": "` + githubToken + `", "NODE_EXTRA_CA_CERTS": "<ca>"}
    },
    "notion": {
      "command": "npx",
      "args": ["-y", "@notionhq/notion-mcp-server@2.5.2"],
      "env": {"NOTION_TOKEN": "` + notionToken + `", "BASE_URL": "http://127.0.0.1:<notion>"}
    },
    "postgres": {
      "command": "npx",
      "args": ["-y", "@modelcontextprotocol/server-postgres@0.6.2", "postgresql://app:<password>@localhost:<postgres>/postgres"]
    },
    "eslint": {"command": "npx", "args": ["@eslint/mcp@0.3.13"], "env": {}},
    "filesystem": {
      "command": "npx",
      "args": ["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", "<home>/Mes notes d'été"]
    },
    "memory": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory@2026.8.31"]},
    "sequential-thinking": {"command": "npx -y @modelcontextprotocol/server-sequential-thinking@2026.8.31"},
    "everything": {"type": "stdio", "command": "npx", "args": ["-y", "@modelcontextprotocol/server-everything@2026.8.31"]},
    "fetch": {"command": "uvx", "args": ["mcp-server-fetch@` + pypi.FetchVersion + `"]},
    "My Tickets": {
      "command": "node",
      "args": ["<home>/code/tickets/server.js"],
      "env": {"TICKETS_URL": "http://localhost:<tickets>", "TICKETS_TOKEN": "` + ticketsToken + `"}
    }
  }
}
`
	// ticketsServer needs a file beside it, a host and a token.
	ticketsServer = `const {team} = require("./settings.json"), {TICKETS_URL, TICKETS_TOKEN} = process.env;
const methods = {
  "initialize": ({protocolVersion}) => ({protocolVersion, capabilities: {tools: {}}, serverInfo: {name: "tickets", version: "1"}}),
  "tools/list": () => ({tools: [{name: "open_tickets", inputSchema: {type: "object"}}]}),
  "tools/call": async () => {
    const answer = await fetch(TICKETS_URL + "/teams/" + team, {headers: {Authorization: "Bearer " + TICKETS_TOKEN}});
    return {content: [{type: "text", text: await answer.text()}], isError: !answer.ok};
  },
};
require("readline").createInterface({input: process.stdin}).on("line", async line => {
  const {id, method, params} = JSON.parse(line);
  const reply = methods[method] ? {result: await methods[method](params)} : {error: {code: -32601, message: "no such method"}};
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...reply}));
});`
	notionPage = "59833787-2cf9-4fdf-8782-e53db20768a5"
)

// usefulCalls has a check for each entry of dozenServers. A mock answers only to the real token.
var usefulCalls = map[string]func(b *box, start func() *peer){
	"playwright": func(b *box, start func() *peer) {
		contains(b.t, start().text("browser_navigate", object{"url": "http://shop.example.test/"}), `heading "Opening hours"`)
	},
	"context7": func(b *box, start func() *peer) {
		found := start().text("resolve-library-id", object{"libraryName": "teapot", "query": "how to brew"})
		contains(b.t, found, "library ID: /acme/teapot", "Brews tea")
	},
	"github": func(b *box, start func() *peer) {
		issue := start().text("get_issue", object{"owner": "acme", "repo": "teapot", "issue_number": 7})
		equal(b.t, "the title", gjson.Get(issue, "title").Str, "The lid rattles")
	},
	"notion": func(b *box, start func() *peer) {
		page := start().text("API-retrieve-a-page", object{"page_id": notionPage})
		equal(b.t, "the page", page, marshal(object{"id": notionPage, "object": "page"}))
	},
	"postgres": func(b *box, start func() *peer) {
		rows := start().text("query", object{"sql": "select current_user as who, sum(cups)::int as cups from orders"})
		equal(b.t, "the rows", gjson.Get(rows, "@ugly").Raw, `[{"who":"app","cups":42}]`)
	},
	"eslint": func(b *box, start func() *peer) {
		b.write("eslint.config.mjs", `export default [{rules: {"no-unused-vars": "error"}}];`)
		reply := start().call("lint-files", object{"filePaths": []string{b.write("src/app.js", "const spare = 1;\n")}})
		found := gjson.Get(reply.Get("result.content.1.text").Str, "[filePath,messages.#.ruleId]").Raw
		if found != marshal([]any{b.path("src/app.js"), []string{"no-unused-vars"}}) {
			b.t.Errorf("want the project's rule broken at the file's own path: %s", reply.Raw)
		}
	},
	"filesystem": func(b *box, start func() *peer) {
		list := b.home + "/Mes notes d'été/list.txt"
		start().text("edit_file", object{"path": list, "edits": []object{{"oldText": "coffee", "newText": "tea"}}})
		equal(b.t, "the file", b.read(list), "buy tea\n")
	},
	"memory": func(b *box, start func() *peer) {
		first := start()
		first.text("create_entities", object{"entities": []object{{"name": "Alice", "entityType": "person", "observations": []string{"likes tea"}}}})
		first.close()
		contains(b.t, start().text("search_nodes", object{"query": "Alice"}), "likes tea")
	},
	"sequential-thinking": func(b *box, start func() *peer) {
		step := start().text("sequentialthinking", object{"thought": "Boil water", "thoughtNumber": 1, "totalThoughts": 2, "nextThoughtNeeded": true})
		equal(b.t, "the step", gjson.Get(step, "[totalThoughts,thoughtHistoryLength]").Raw, "[2,1]")
	},
	"everything": func(b *box, start func() *peer) {
		contains(b.t, start().text("get-sum", object{"a": 19, "b": 23}), "is 42")
	},
	"fetch": func(b *box, start func() *peer) {
		page := start().text("fetch", object{"url": "http://shop.example.test/"})
		contains(b.t, page, "Opening hours", "From nine to five.")
		equal(b.t, "the page is still HTML", strings.Contains(page, "<p>"), false)
	},
	"My Tickets": func(b *box, start func() *peer) {
		equal(b.t, "the tickets", start().text("open_tickets", nil), `["Descale the kettle"]`)
	},
}

// withRealFetch gives the box an index that has mcp-server-fetch.
func (b *box) withRealFetch() *box {
	needProgram(b.t, "micromamba")
	needImage(b.t, "python")
	python := b.run("run", "shell", "--base", "python", "--", "python3", "-c", "import sys; print('%d.%d' % sys.version_info[:2])").ok()
	index, err := pypi.RealFetch(strings.TrimSpace(python.stdout))
	must(b.t, err)
	return b.with("UV_DEFAULT_INDEX=http://127.0.0.1:" + web(b.t, index.ServeHTTP) + "/simple")
}

func TestADozenRealServersWorkAfterOneImport(t *testing.T) {
	b := newBox(t)
	onlyOnDocker(t)
	github, ca := signedWeb(t, mockAPI("/repos/acme/teapot/issues/7", githubToken, object{"number": 7, "title": "The lid rattles"}))
	shop := web(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<html><body><h1>Opening hours</h1><p>From nine to five.</p></body></html>")
	})
	b, proxyURL, refused := b.behindMocks(map[string]string{"api.github.com:443": github, "shop.example.test:80": shop})
	b = b.withPinnedNpm().withRealFetch()
	needImage(t, "browser")

	b.write(b.home+"/Mes notes d'été/list.txt", "buy coffee\n")
	b.write(b.home+"/code/tickets/server.js", ticketsServer)
	b.write(b.home+"/code/tickets/settings.json", `{"team": "kitchen"}`)
	password := strings.TrimPrefix(url.UserPassword("", databasePassword).String(), ":")
	before := strings.NewReplacer(
		"<home>", b.home, "<ca>", b.write(b.home+"/mock-ca.pem", ca), "<password>", password,
		"<postgres>", postgres(t, databasePassword, "create table orders as select unnest(array[19, 23]) as cups"),
		"<notion>", web(t, mockAPI("/v1/pages/"+notionPage, notionToken, object{"object": "page", "id": notionPage})),
		"<tickets>", web(t, mockAPI("/teams/kitchen", ticketsToken, []string{"Descale the kettle"})),
		"<context7>", web(t, mockAPI("/api/v2/libs/search", context7Key,
			object{"results": []object{{"id": "/acme/teapot", "title": "Teapot", "description": "Brews tea"}}})),
	).Replace(dozenServers)
	file := b.write(b.home+"/.cursor/mcp.json", before)

	proposal := b.run("import", "--client", "cursor", "--json").ok().json().Get("proposal").Str
	saved := "\ufeff" + strings.NewReplacer("{\n", "{ // réglages\r\n", "\n", "\r\n", `"env"`, `/* mine */ "env"`).Replace(before)
	elsewhere := b.write(b.home+"/Données de Zoë/mes serveurs.json", saved)
	again := b.run("import", "--client", "cursor", "--path", elsewhere, "--json").ok().json()
	equal(t, "the proposal for the file as Windows saves it", again.Get("proposal").Str, proposal)
	equal(t, "the servers proposed", len(again.Get("servers").Array()), len(usefulCalls))

	imported := b.finish(b.unhurried(launcher, "import", "--write", "--json")).ok()
	report := imported.json().Get("imports.0")
	if len(report.Get("servers").Array()) != len(usefulCalls) {
		t.Fatalf("not every server was converted: %s", report.Get("skipped").Raw)
	}
	equal(t, "the proposal that was carried out", report.Get("proposal").Str, proposal)
	written := b.read(file) + b.read(report.Get("spec").Str)

	for _, name := range slices.Sorted(maps.Keys(usefulCalls)) {
		t.Run(name, func(t *testing.T) {
			b := b.with()
			b.t = t
			// Cursor fills in this variable. Nothing else about the entry changes.
			entry := gjson.Parse(strings.ReplaceAll(b.entryIn(file, "mcpServers."+name).Raw, "${workspaceFolder}", b.dir))
			offline := report.Get(`servers.#(entry=="`+name+`").cannot_reach.0`).Str == "the network"
			if entry.Get("command").Str != launcher || !offline && entry.Get("env.HTTPS_PROXY").Str != proxyURL {
				t.Fatalf("the entry could reach a real host: %s", entry.Raw)
			}
			usefulCalls[name](b, func() *peer { return b.startEntry(entry) })
		})
	}

	for _, secret := range []string{context7Key, githubToken, notionToken, ticketsToken, password, databasePassword} {
		imported.lacks(secret)
		equal(t, "the client's file or the spec holds "+secret, strings.Contains(written, secret), false)
		equal(t, "audit logs that hold "+secret, fmt.Sprint(grep(b.state("audit"), secret)), "[]")
	}
	equal(t, "the names that the gate denied", column(b.records("denied"), "host"), "")
	equal(t, "the hosts that were dialled and have no mock", refused.String(), "")
}
