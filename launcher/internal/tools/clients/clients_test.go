package clients

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var shell = Entry{Name: "shell", Command: "/bin/mcp-box", Args: []string{"run", "shell"}}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func lookup(t testing.TB, name string) Client {
	t.Helper()
	c, err := Lookup(name)
	must(t, err)
	return c
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestLookup(t *testing.T) {
	for typed, want := range map[string]string{"gemini-cli": "gemini", "VS Code": "vscode", "Claude_Desktop": "claude-desktop"} {
		if got := lookup(t, typed).Name; got != want {
			t.Errorf("Lookup(%q) = %s, want %s", typed, got, want)
		}
	}
	_, err := Lookup("claude")
	wantError(t, err, "claude-desktop, claude-code, cursor, vscode, copilot, windsurf, zed, codex, gemini, opencode, openclaw")
}

func TestEachClientsShape(t *testing.T) {
	const std = `"command":"/bin/mcp-box","args":["run","shell"],"env":{"K":"v"}`
	shapes := map[string]string{
		"claude-desktop": `{"mcpServers":{"shell":{` + std + `}}}`,
		"claude-code":    `{"mcpServers":{"shell":{"type":"stdio",` + std + `}}}`,
		"cursor":         `{"mcpServers":{"shell":{"type":"stdio",` + std + `}}}`,
		"copilot":        `{"mcpServers":{"shell":{"type":"stdio",` + std + `}}}`,
		"vscode":         `{"servers":{"shell":{"type":"stdio",` + std + `}}}`,
		"windsurf":       `{"mcpServers":{"shell":{` + std + `}}}`,
		"zed":            `{"context_servers":{"shell":{` + std + `}}}`,
		"gemini":         `{"mcpServers":{"shell":{` + std + `}}}`,
		"opencode":       `{"mcp":{"shell":{"type":"local","command":["/bin/mcp-box","run","shell"],"environment":{"K":"v"}}}}`,
		"openclaw":       `{"mcp":{"servers":{"shell":{` + std + `}}}}`,
		"codex":          "[mcp_servers.shell]\ncommand = \"/bin/mcp-box\"\nargs = [\"run\", \"shell\"]\nenv = { K = \"v\" }\n",
	}
	entry := shell
	entry.Env = map[string]string{"K": "v"}
	for _, name := range Names() {
		got, err := lookup(t, name).Render([]Entry{entry})
		must(t, err)
		if name != "codex" {
			var compact bytes.Buffer
			must(t, json.Compact(&compact, got))
			got = compact.Bytes()
		}
		if string(got) != shapes[name] {
			t.Errorf("%s:\n got %s\nwant %s", name, got, shapes[name])
		}
	}
}

func TestTextThatAClientWouldExpandIsRefused(t *testing.T) {
	for _, tc := range []struct{ client, arg string }{
		{"claude-code", "/a/${HOME}"}, {"cursor", "${env:X}"}, {"vscode", "~/notes"}, {"windsurf", "${env:X}"},
		{"zed", "`id`"}, {"gemini", "/a/$b"}, {"opencode", "{file:/x}"}, {"openclaw", "${X}"},
	} {
		entry := Entry{Name: "n", Command: "/bin/mcp-box", Args: []string{"run", tc.arg}}
		c := lookup(t, tc.client)
		_, err := c.Render([]Entry{entry})
		wantError(t, err, "argument 2 contains")
		wantError(t, err, c.Title+" would expand")

		_, err = lookup(t, "claude-desktop").Render([]Entry{entry})
		must(t, err)
	}
	_, err := lookup(t, "vscode").Render([]Entry{{Name: "n", Command: "/a~/$b/mcp-box"}})
	must(t, err)
	_, err = Standard.Render([]Entry{{Name: "n", Command: "/caf\xe9/mcp-box"}})
	wantError(t, err, "not UTF-8")
}

func TestUserFilesBySystem(t *testing.T) {
	env := map[string]string{"XDG_CONFIG_HOME": "/xdg", "CODEX_HOME": "/codex", "OPENCLAW_CONFIG_PATH": "~/claw.json"}
	for _, tc := range []struct{ client, goos, want string }{
		{"claude-desktop", "darwin", "/h/Library/Application Support/Claude/claude_desktop_config.json"},
		{"claude-desktop", "linux", "/xdg/Claude/claude_desktop_config.json"},
		{"claude-code", "linux", "/h/.claude.json"},
		{"vscode", "darwin", "/h/Library/Application Support/Code/User/mcp.json"},
		{"zed", "darwin", "/h/.config/zed/settings.json"},
		{"zed", "linux", "/xdg/zed/settings.json"},
		{"codex", "linux", "/codex/config.toml"},
		{"opencode", "darwin", "/xdg/opencode/opencode.json"},
		{"openclaw", "linux", "/h/claw.json"},
	} {
		got := lookup(t, tc.client).userFiles(tc.goos, "/h", func(key string) string { return env[key] })[0]
		if got != tc.want {
			t.Errorf("%s on %s: got %s, want %s", tc.client, tc.goos, got, tc.want)
		}
	}
	t.Setenv("CODEX_HOME", "/codex")
	for _, want := range []string{"/codex/config.toml", "/h/.codex/config.toml", "/h/.cursor/mcp.json"} {
		if !slices.Contains(UserFiles("/h"), want) {
			t.Errorf("UserFiles lacks %s", want)
		}
	}
}

func TestPathPrefersTheFileThatExists(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, want := range []string{"opencode.json", "opencode.jsonc"} {
		got, err := lookup(t, "opencode").Path("project")
		must(t, err)
		if got != filepath.Join(dir, want) {
			t.Errorf("got %s, want %s", got, want)
		}
		must(t, os.WriteFile("opencode.jsonc", nil, 0o600))
	}
	_, err := lookup(t, "windsurf").Path("project")
	wantError(t, err, "no project settings")
	_, err = lookup(t, "zed").Path("global")
	wantError(t, err, "user or project")
	_, err = Standard.Path("user")
	wantError(t, err, "--client")
}
