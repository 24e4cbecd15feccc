//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/servers/internal/servetest"
	"github.com/lowcache/mcp-box/tests/npm"
)

// A side is one of the two servers under comparison, with its own copy of the files.
type side struct {
	*mcp.ClientSession
	dir string
}

func bothSides(t *testing.T, content files) (ours, reference side) {
	program := filepath.Join(npm.Modules(t), "@modelcontextprotocol/server-filesystem/dist/index.js")
	f, dir := start(t, content), newWorkspace(t, content)
	cmd := exec.Command("node", program, dir)
	cmd.Env = append(os.Environ(), "TZ=UTC", "LC_ALL=en_US.UTF-8")
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, &mcp.ClientSessionOptions{ProtocolVersion: servetest.Legacy})
	must(t, err)
	t.Cleanup(func() { session.Close() })
	return side{f.ClientSession, f.dir}, side{session, dir}
}

var varying = regexp.MustCompile(`\w{3} \w{3} \d\d \d{4} \d\d:\d\d:\d\d GMT\+0000 \(Coordinated Universal Time\)|unknown|: Error - [^\\"]*`)

// advice matches, in JSON, what only this server adds after a search that found nothing and after a dry run.
var advice = regexp.MustCompile(`(` + noMatches + `)\\n\\n\[[^"]*\]|,\{"type":"text","text":"` + dryRunNote +
	`"\}|,"note":"` + dryRunNote + `"`)

// answer returns a whole result as JSON, without times, advice and the wording of errors.
func (s side) answer(t *testing.T, tool string, a args) string {
	res, err := s.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: a})
	must(t, err)
	if res.IsError {
		return "error"
	}
	data, err := json.Marshal([]any{res.Content, res.StructuredContent})
	must(t, err)
	data = advice.ReplaceAll(data, []byte("$1"))
	return varying.ReplaceAllString(strings.ReplaceAll(string(data), s.dir, "DIR"), "...")
}

func (s side) state(t *testing.T) (all string) {
	must(t, filepath.Walk(s.dir, func(path string, info fs.FileInfo, err error) error {
		data, _ := os.ReadFile(path) // a directory has none
		all += fmt.Sprintf("%s %v %q\n", strings.TrimPrefix(path, s.dir), info.Mode(), data)
		return err
	}))
	return all
}

type toolCall struct {
	tool string
	args args
}

func TestSameAnswersAsTheReference(t *testing.T) {
	var long string
	for i := range 40 {
		long += fmt.Sprintf("line %d.\n", i)
	}
	ours, reference := bothSides(t, files{
		"a.txt": "one\ntwo\nthree", "long.txt": long, "crlf.txt": "a\r\nb\r\n", "empty.txt": "", "my café.md": "日本語 <&>\n```go\n",
		"B.txt": strings.Repeat("x", 1152), "_under": "", ".hidden": "h", "z10": "", "z9": "", "Zebra": "", "éa": "", "void/": "",
		"src/main.go": "func f() {\n    a()\n    b()\n}\n", "src/.env": "", `src/q"uote`: "", "src/deep/x.go": "", "src/node_modules/m/i.js": "",
		"odd/[id].js": "", "odd/{{name}}": "", "odd/(group)/a(1)": "", "odd/[a": "", "odd/z01": "", "odd/a,b": "",
		"node_modules/n.js": "", "links/in": "-> ../a.txt", "links/dir": "-> ../src", "../outside": "secret",
		"media/a.PNG": "\x89PNG\x00", "media/a.mp3": "ID3", "media/a b.bin": "\x00\x01", "media/a.svg": "<svg/>",
	})
	calls := []toolCall{{"list_allowed_directories", args{}}}
	each := func(tool string, paths ...string) {
		for _, path := range paths {
			calls = append(calls, toolCall{tool, args{"path": path}})
		}
	}
	each("read_text_file", "a.txt", "crlf.txt", "empty.txt", "my café.md", "my cafe\u0301.md", "links/in", "links/dir/main.go", "src/../a.txt", "missing", "src", "../outside")
	each("read_file", "a.txt")
	each("read_media_file", "media/a.PNG", "media/a.mp3", "media/a b.bin", "media/a.svg", "empty.txt", "missing")
	each("list_directory", ".", "", "src/", "void", "links", "links/dir", "a.txt", "missing", "..")
	each("list_directory_with_sizes", ".", "void", "media")
	each("directory_tree", ".", "void", "src", "a.txt")
	each("get_file_info", "a.txt", "src", "links/in", "missing")
	for _, pattern := range []string{
		"*.txt", "**/*.go", "*", "**", "src/**", "src/*", "**/*.{go,js}", "**/.*", "[a-c]*", "?.txt", "main", "**/deep",
		"!**/*.txt", "**.go", "*/*/*", "**/node_modules/**", "!!*.txt", "src//*.go", "**/**/x.go", "**/src/**/*.js",
		"*.@(txt|md)", "**/*.+(go|js)", "z+([0-9])", "z?(1)0", "*(z|1|0)", "src/!(*.go|deep)", "**/!(main).go",
		"@(a|@(B|long)).txt", "z{8..10}", "z{10..0..5}", "odd/z{00..02}", "{a..c}*", "{src/{deep/,}*.go,*.md}",
		"z[[:digit:]]", "[!a-z]*", "[^a-z]*", "[]a].txt", `[\a].txt`, `odd/\[id\].js`, "odd/[id].js", "odd/[a",
		"odd/{{name}}", "odd/(group)/*", "**/a(1)", `odd/{a\,b,c}`, "odd/{*", "*.{txt}", "*é*",
	} {
		calls = append(calls,
			toolCall{"search_files", args{"path": ".", "pattern": pattern}},
			toolCall{"search_files", args{"path": ".", "pattern": "**", "excludePatterns": []string{pattern}}},
			toolCall{"directory_tree", args{"path": ".", "excludePatterns": []string{pattern, "node_modules"}}})
	}
	calls = append(calls, []toolCall{
		{"read_text_file", args{"path": "a.txt", "head": 2}}, {"read_text_file", args{"path": "long.txt", "head": 99}},
		{"read_text_file", args{"path": "a.txt", "tail": 2}}, {"read_text_file", args{"path": "a.txt", "head": 1, "tail": 1}},
		{"read_text_file", args{"path": "a.txt", "head": 2, "tail": 0}},
		{"read_text_file", args{"path": "a.txt", "head": 0}},
		{"read_text_file", args{"path": "a.txt", "head": 0, "tail": 2}},
		{"read_text_file", args{"path": "a.txt", "head": 1.5}},
		{"read_text_file", args{"path": "a.txt", "head": 0, "tail": 0}},
		{"read_text_file", args{"path": "a.txt", "tail": 1.5}},
		{"search_files", args{"path": ".", "pattern": "*", "excludePatterns": []string{""}}},
		{"search_files", args{"path": ".", "pattern": ""}},
		{"edit_file", edits("empty.txt", "", "first\n")}, {"edit_file", edits("a.txt", "", "")},
		{"read_text_file", args{}}, {"read_multiple_files", args{"paths": []string{}}},
		{"read_multiple_files", args{"paths": []string{"a.txt", "missing", "empty.txt", "../outside"}}},
		{"list_directory_with_sizes", args{"path": ".", "sortBy": "size"}}, {"list_directory_with_sizes", args{"path": ".", "sortBy": "age"}},
		{"write_file", args{"path": "new.txt", "content": "é\r\n"}}, {"write_file", args{"path": "B.txt", "content": ""}},
		{"write_file", args{"path": "no/parent", "content": ""}}, {"write_file", args{"path": "src", "content": ""}},
		{"edit_file", with(edits("a.txt", "two", "2"), "dryRun", true)}, {"edit_file", edits("a.txt", "three", "$& 3\n", "one\n", "")},
		{"edit_file", edits("long.txt", "line 1.", "a\nb", "line 9.", "c", "line 20.\n", "", "line 39.", "d")},
		{"edit_file", edits("long.txt", "line 21.", "e", "line 30.", "f")},
		{"edit_file", edits("src/main.go", "  a()\n  b()", "  c()\n  d()")}, {"edit_file", edits("my café.md", "<&>", "x")},
		{"edit_file", edits(".hidden", "h", "")}, {"edit_file", edits("links/in")}, {"edit_file", edits("a.txt", "two", "2", "absent", "")},
		{"move_file", args{"source": "new.txt", "destination": "src/new.txt"}}, {"move_file", args{"source": "media", "destination": "void/media"}},
		{"move_file", args{"source": "z9", "destination": "z10"}}, {"move_file", args{"source": "missing", "destination": "x"}},
	}...)
	each("create_directory", "x/y/z", "src", "a.txt")
	for _, c := range calls {
		if got, want := ours.answer(t, c.tool, c.args), reference.answer(t, c.tool, c.args); got != want {
			t.Errorf("%s %v\nours      %s\nreference %s", c.tool, c.args, got, want)
		}
	}
	equal(t, ours.state(t), reference.state(t))
	t.Logf("%d calls compared", len(calls))
}

// Each of these is in the manual's list of differences.
func TestDeliberateDifferences(t *testing.T) {
	ours, reference := bothSides(t, files{
		"empty.png": "",
		"ab":        "a\nb\n", "twice": "a a", "crlf": "a\r\nb\r\n", "bom": "\ufeffa",
		"latin": "caf\xe9", "wide": utf16le("\ufeffa"),
		"links/out": "-> ../../outside", "../outside": "secret", "large": strings.Repeat("line\n", 20000), "nested": "  a\n    b\n",
	})
	for _, c := range []toolCall{
		{"read_text_file", args{"path": "ab", "tail": 1}}, {"read_text_file", args{"path": "ab", "head": -1}},
		{"read_text_file", args{"path": "crlf", "head": 1}}, {"read_text_file", args{"path": "ab", "head": nil}},
		{"read_text_file", args{"path": "ab", "lines": 1}},
		{"read_text_file", args{"path": "bom"}}, {"read_text_file", args{"path": "latin"}}, {"read_text_file", args{"path": "wide"}},
		{"read_text_file", args{"path": "large"}}, {"edit_file", edits("twice", "a", "b")}, {"edit_file", edits("ab", "", "x")},
		{"read_media_file", args{"path": "empty.png"}}, {"edit_file", edits("nested", " a\n   b", " a\n   c")},
		{"list_directory_with_sizes", args{"path": "links"}}, {"search_files", args{"path": "links", "pattern": "*"}},
		{"search_files", args{"path": ".", "pattern": "!(ab|bom)"}},
		{"move_file", args{"source": "links/out", "destination": "out"}},
	} {
		if got := ours.answer(t, c.tool, c.args); got == reference.answer(t, c.tool, c.args) {
			t.Errorf("%s %v: both answer %s", c.tool, c.args, got)
		}
	}
}

func TestEveryReferenceToolIsOffered(t *testing.T) {
	type schema struct {
		Required   []string
		Properties map[string]struct{ Type string }
	}
	describe := func(s side) (map[string]*mcp.Tool, map[string]schema) {
		tools, schemas := map[string]*mcp.Tool{}, map[string]schema{}
		for tool, err := range s.Tools(t.Context(), nil) {
			must(t, err)
			data, err := json.Marshal(tool.InputSchema)
			must(t, err)
			var input schema
			must(t, json.Unmarshal(data, &input))
			tools[tool.Name], schemas[tool.Name] = tool, input
		}
		return tools, schemas
	}
	ours, reference := bothSides(t, nil)
	ourTools, ourSchemas := describe(ours)
	tools, schemas := describe(reference)
	if len(tools) != 14 || len(ourTools) != 16 {
		t.Fatalf("the reference has %d tools and ours %d", len(tools), len(ourTools))
	}
	for name, want := range schemas {
		got := ourSchemas[name]
		equal(t, fmt.Sprint(name, got.Required), fmt.Sprint(name, want.Required))
		for argument, p := range want.Properties {
			equal(t, argument+" "+got.Properties[argument].Type, argument+" "+p.Type)
		}
		hints := func(a *mcp.ToolAnnotations) string {
			if a.ReadOnlyHint {
				return fmt.Sprint(name, " reads ", *a.OpenWorldHint)
			}
			return fmt.Sprint(name, " writes ", *a.OpenWorldHint, *a.DestructiveHint, a.IdempotentHint)
		}
		equal(t, hints(ourTools[name].Annotations), hints(tools[name].Annotations))
	}
}

func TestMediaSchemaNamesTheReferencesBlocks(t *testing.T) {
	blocks := func(s side) (described string) {
		listed, err := s.ListTools(t.Context(), nil)
		must(t, err)
		data, err := json.Marshal(listed.Tools)
		must(t, err)
		const path = `#(name=="read_media_file").outputSchema.properties.content.items.anyOf`
		for _, block := range gjson.GetBytes(data, path).Array() {
			for _, part := range []string{"properties.type.enum.0", "properties.type.const", "properties.type.enum.1",
				"required", "properties.resource.required"} {
				described += block.Get(part).Raw
			}
		}
		return described
	}
	ours, reference := bothSides(t, nil)
	equal(t, blocks(ours), blocks(reference))
	contains(t, blocks(ours), "image", "audio", "blob")
}
