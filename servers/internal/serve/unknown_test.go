package serve_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lowcache/mcp-box/servers/internal/serve"
	"github.com/lowcache/mcp-box/servers/internal/servetest"
)

type changeArgs struct {
	Path     string   `json:"path"`
	DryRun   bool     `json:"dryRun,omitempty"`
	Timeout  int      `json:"timeout_seconds,omitempty"`
	Excluded []string `json:"excludePatterns,omitempty"`
	Edits    []struct {
		Old string `json:"oldText"`
	} `json:"edits,omitempty"`
}

// changer offers the same arguments on a tool that changes things and on one that does not.
func changer(t testing.TB) *servetest.Client {
	s := serve.New("changer", "")
	for _, tool := range []serve.Tool{{Name: "change"}, {Name: "look", ReadOnly: true}, {Name: "wipe", Strict: true}} {
		serve.AddTool(s, tool, func(_ context.Context, in changeArgs) (*mcp.CallToolResult, error) {
			out, err := json.Marshal(in)
			res := serve.Text(string(out))
			res.StructuredContent = map[string]string{"content": string(out)}
			return res, err
		})
	}
	return servetest.Connect(t, s, servetest.Legacy)
}

func TestArgumentsThatClientsAndModelsAddAreIgnoredAndNamed(t *testing.T) {
	c := changer(t)
	for name, value := range (servetest.Args{
		"wait_for_previous": true, "task_progress": "- [x] one", "toolCallId": "call_1", "random_string": "dummy",
		"sessionId": "s", "chatInput": "hi", "action": "sendMessage", "explanation": "why", "description": "d", "x": 1,
		"overwrite": true, "append": false, "mode": "overwrite", "dry_run": false, "recursive": true, "cwd": "", "Path": "a",
		"file_path": "a", "patch": "b", "replaceAll": false, "expected_replacements": 1,
	}) {
		res := c.Call("change", servetest.Args{"path": "a", name: value})
		structured, _ := res.StructuredContent.(map[string]any)
		note, _ := structured["note"].(string)
		if res.IsError || structured["content"] != `{"path":"a"}` {
			t.Errorf("%s: %s", name, servetest.Text(res))
		}
		servetest.Contains(t, servetest.Text(res), "Ignored", name)
		servetest.Contains(t, note, name)
	}
	servetest.Contains(t, c.OK("change", json.RawMessage(`{"path":"a","edits":[{"oldText":"x","why":1}]}`)), "Ignored", "why")
}

func TestANearMissNeverRunsAsIfAbsent(t *testing.T) {
	c := changer(t)
	for name, meant := range map[string]string{
		"dry_run": "dryRun", "DRYRUN": "dryRun", "--dry-run": "dryRun", "dryRnu": "dryRun", "is_dry_run": "dryRun",
		"dry": "dryRun", "timeout": "timeout_seconds", "exclude": "excludePatterns", "excludePattern": "excludePatterns",
	} {
		servetest.Contains(t, c.Fail("change", servetest.Args{"path": "a", name: true}), name, "did you mean "+meant)
	}
	servetest.Contains(t, c.Fail("change", servetest.Args{"path": "a", "dryRun": false, "dry_run": true}), "dryRun")
	servetest.Contains(t, c.Fail("change", servetest.Args{"file_path": "a"}), "did you mean path")
	servetest.Contains(t, c.Fail("look", servetest.Args{"path": "a", "exclude": "x"}), "did you mean excludePatterns")
	servetest.Contains(t, c.OK("look", servetest.Args{"path": "a", "exclude_patterns": "x"}),
		`"excludePatterns":["x"]`, "Read exclude_patterns as excludePatterns")
}

func TestAnUnknownRestraintStopsOnlyAChange(t *testing.T) {
	c := changer(t)
	for name, value := range (servetest.Args{
		"append": true, "mode": "a", "preview": "true", "overwrite": false, "commit": "false", "workingDirectory": "sub",
		"if_not_exists": true, "env": servetest.Args{"A": "b"}, "database": "other.db", "input": "text", "checkOnly": 1,
		"operation": "append", "auto_commit": "no", "insert_line": 0, "glob": "*.log",
		"options": servetest.Args{"dryRun": true}, "exist_ok": false,
	}) {
		servetest.Contains(t, c.Fail("change", servetest.Args{"path": "a", name: value}), name, "nothing was done")
		servetest.Contains(t, c.OK("look", servetest.Args{"path": "a", name: value}), "Ignored", name)
	}
}

func TestAStrictToolIgnoresOnlyRemarks(t *testing.T) {
	c := changer(t)
	servetest.Contains(t, c.Fail("wipe", servetest.Args{"path": "a", "ending": ".log"}), "nothing was done")
	servetest.Contains(t, c.OK("wipe", servetest.Args{"path": "a", "ending": "", "wait_for_previous": true}), "Ignored")
}

func FuzzArguments(f *testing.F) {
	f.Add(`{"path":"a","dry_run":"0","edits":"[{\"oldText\":\"x\",\"\":[]}]","timeout_seconds":"\"5\""}`)
	c := changer(f)
	f.Fuzz(func(t *testing.T, args string) {
		res, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "change", Arguments: json.RawMessage(args)})
		if err == nil && res.IsError {
			servetest.Contains(t, servetest.Text(res), "Invalid arguments") // and no panic
		}
	})
}
