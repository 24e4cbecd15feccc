package clients

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
)

func newFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "réglages du client")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func wantText(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	must(t, err)
	if string(got) != want {
		t.Errorf("%s holds\n%s\nwant\n%s", filepath.Base(path), got, want)
	}
}

const (
	inlineShell = `"shell": {"command": "/bin/mcp-box", "args": ["run", "shell"]}`
	tomlShell   = "[mcp_servers.shell]\ncommand = \"/bin/mcp-box\"\nargs = [\"run\", \"shell\"]\n"
)

// additions are files before and after the entry shell is written.
var additions = []struct{ name, client, before, after string }{
	{"tabs, comments and a trailing comma", "zed",
		"// mine\n{\n\t\"theme\": \"x\", // dark\n\t// \"vim\": true,\n}\n",
		"// mine\n{\n\t\"theme\": \"x\", // dark\n\t// \"vim\": true,\n\t\"context_servers\": {\n\t\t\"shell\": {\n\t\t\t\"command\": \"/bin/mcp-box\",\n\t\t\t\"args\": [\"run\", \"shell\"]\n\t\t}\n\t},\n}\n"},
	{"a byte-order mark and CRLF", "claude-desktop",
		"\ufeff{\r\n    \"mcpServers\": {\r\n        \"a\": {} // keep\r\n    }\r\n}",
		"\ufeff{\r\n    \"mcpServers\": {\r\n        \"a\": {}, // keep\r\n        \"shell\": {\r\n            \"command\": \"/bin/mcp-box\",\r\n            \"args\": [\"run\", \"shell\"]\r\n        }\r\n    }\r\n}"},
	{"one line", "windsurf", `{"n":1e400,"mcpServers":{}}`, `{"n":1e400,"mcpServers":{` + inlineShell + `}}`},
	{"null servers", "windsurf", `{"mcpServers":null}`, `{"mcpServers":{` + inlineShell + `}}`},
	{"an empty file", "gemini", "",
		"{\n  \"mcpServers\": {\n    \"shell\": {\n      \"command\": \"/bin/mcp-box\",\n      \"args\": [\"run\", \"shell\"]\n    }\n  }\n}\n"},
	{"JSON5", "openclaw", `{a: 'it\'s', $b: +.5, c: 0xFF, mcp: {x: [1,],},}`,
		`{a: 'it\'s', $b: +.5, c: 0xFF, mcp: {x: [1,], "servers": {` + inlineShell + `},},}`},
	{"nested servers", "opencode", `{"mcp":{"servers":{}}}`,
		`{"mcp":{"servers":{"shell": {"type": "local", "command": ["/bin/mcp-box", "run", "shell"]}}}}`},
	{"TOML", "codex", "x = nan # mine\ntext = '''\n[mcp_servers.shell]\n'''", "x = nan # mine\ntext = '''\n[mcp_servers.shell]\n'''\n\n" + tomlShell},
	{"TOML with dotted keys", "codex", "mcp_servers.a.command = 'x'\n", "mcp_servers.a.command = 'x'\n\n" + tomlShell},
	{"TOML inline", "codex", "mcp_servers = {a={command='x'}} # c\n",
		"mcp_servers = {a={command='x'}, shell = { command = \"/bin/mcp-box\", args = [\"run\", \"shell\"] }} # c\n"},
}

func TestWriteThenRemove(t *testing.T) {
	for _, tc := range additions {
		t.Run(tc.name, func(t *testing.T) {
			c, path := lookup(t, tc.client), newFile(t, tc.before)
			backup, err := c.Write(path, []Entry{shell})
			must(t, err)
			wantText(t, path, tc.after)
			wantText(t, backup, tc.before)
			if again, err := c.Write(path, []Entry{shell}); again != "" || err != nil {
				t.Errorf("writing again gave %q, %v; want no change", again, err)
			}
			second, err := c.Remove(path, []string{"shell"})
			must(t, err)
			wantText(t, path, tc.before)
			wantText(t, second, tc.after)
			wantText(t, backup, tc.before)
		})
	}
}

func TestRemoveKeepsLaterChanges(t *testing.T) {
	path := newFile(t, `{"a":1}`)
	_, err := Standard.Write(path, []Entry{shell})
	must(t, err)
	must(t, os.WriteFile(path, []byte(`{"a":2, "mcpServers": {`+inlineShell+`}}`), 0o600))
	_, err = Standard.Remove(path, []string{"shell"})
	must(t, err)
	wantText(t, path, `{"a":2, "mcpServers": {}}`)
	if backup, err := Standard.Remove(path, []string{"shell"}); backup != "" || err != nil {
		t.Errorf("removing again gave %q, %v; want no change", backup, err)
	}
}

func TestReplacingAnEntry(t *testing.T) {
	const run = `"command": "/bin/mcp-box", "args": ["run", "shell"]`
	for _, tc := range []struct {
		name, client, before, after string
		keep                        []string
		env                         map[string]string
	}{
		{name: "the user's keys stay, a stale engine goes", client: "gemini",
			before: `{"mcpServers": {"shell": {"timeout": 5 /* s */, "command": "mcp-box", "args": [], "cwd": "/", "env": {"T": "1", "DOCKER_HOST": "x"}}}}`,
			after:  `{"mcpServers": {"shell": {"timeout": 5 /* s */, ` + run + `, "cwd": "/", "env": {"T": "1"}}}}`},
		{name: "another program's environment goes", client: "gemini", keep: []string{"B"}, env: map[string]string{"C": "3"},
			before: `{"mcpServers": {"shell": {"command": "npx", "cwd": "/", "env": {"A": "1", "B": "$B"}, "trust": false}}}`,
			after:  `{"mcpServers": {"shell": {"command": "/bin/mcp-box", "env": { "B": "$B", "C": "3"}, "trust": false, "args": ["run", "shell"]}}}`},
		{name: "a remote server's address goes", client: "windsurf",
			before: `{"mcpServers": {"shell": {"disabled": true, "type": "http", "url": "u", "headers": {}}}}`,
			after:  `{"mcpServers": {"shell": {"disabled": true, ` + run + `}}}`},
		{name: "TOML with a table of variables", client: "codex",
			before: "[mcp_servers.shell]\n# why\ncommand = 'npx' # c\ntool_timeout_sec = 9\n\n[mcp_servers.shell.env]\nA = '1'\n\n# next\n[other]\n",
			after:  "[mcp_servers.shell]\n# why\ncommand = \"/bin/mcp-box\" # c\ntool_timeout_sec = 9\nargs = [\"run\", \"shell\"]\n\n# next\n[other]\n"},
		{name: "TOML inline", client: "codex", keep: []string{"B"},
			before: "[mcp_servers]\nshell = { command = 'npx', env = { A = '1', B = '2' } }\n",
			after:  "[mcp_servers]\nshell = { command = \"/bin/mcp-box\", env = { B = '2' }, args = [\"run\", \"shell\"] }\n"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			path, entry := newFile(t, tc.before), shell
			entry.KeepEnv, entry.Env = tc.keep, tc.env
			_, err := lookup(t, tc.client).Write(path, []Entry{entry})
			must(t, err)
			wantText(t, path, tc.after)
		})
	}
}

func TestFilesThatAreLeftAlone(t *testing.T) {
	for _, tc := range []struct{ client, text, want string }{
		{"cursor", "{\n  \"a\": hunter2\n}", "line 2, column 8: expected a value"},
		{"cursor", `{"a": 1`, "the file ends"},
		{"cursor", `{a: 1}`, "double quotes"},
		{"cursor", `{“a”: 1}`, "curly quote"},
		{"cursor", `{"a": "C:\Users"}`, "backslash"},
		{"cursor", `{} /* a`, "close this comment"},
		{"cursor", "```json\n{}\n```", "Markdown fence"},
		{"codex", "a\u00a0= 1", "no-break spaces"},
		{"cursor", `[]`, "expected '{'"},
		{"cursor", `{"mcpServers": []}`, "not a table of servers"},
		{"cursor", `{"mcpServers": {}, "mcp\u0053ervers": {}}`, "occurs twice"},
		{"cursor", `{"mcpServers": {"shell": {}, "shell": {}}}`, "occurs twice"},
		{"cursor", "\xff\xfe{\x00}\x00", "UTF-16"},
		{"cursor", "{} // caf\xe9", "not UTF-8"},
		{"cursor", `{"a":` + strings.Repeat("[", 1e6), "nesting"},
		{"codex", "a = 1\nb = hunter2\n", "line 2"},
		{"codex", "[mcp_servers.a]\n[mcp_servers.a]\n", "already"},
		{"codex", "[[mcp_servers]]\n", "not a table of servers"},
	} {
		c, path := lookup(t, tc.client), newFile(t, tc.text)
		_, err := c.Write(path, []Entry{shell})
		wantError(t, err, tc.want)
		wantError(t, err, "left "+path+" alone")
		wantError(t, c.Check(path, []Entry{shell}), tc.want)
		if strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the error quotes a value: %v", err)
		}
		wantText(t, path, tc.text)
		if countBackups(path) != 0 {
			t.Errorf("%q: a backup was made", tc.text)
		}
	}
}

func TestRemoveRefusesAnotherProgramsEntry(t *testing.T) {
	const text = `{"mcpServers": {` + inlineShell + `, "theirs": {"command": "npx"}}}`
	path := newFile(t, text)
	_, err := Standard.Remove(path, []string{"shell", "theirs"})
	wantError(t, err, `"theirs" does not run mcp-box`)
	wantText(t, path, text)
}

func TestLinksAndModes(t *testing.T) {
	target, link := newFile(t, "{}"), filepath.Join(t.TempDir(), "link")
	must(t, os.Chmod(target, 0o640))
	must(t, os.Symlink(target, link))
	store, err := filepath.EvalSymlinks(filepath.Dir(target))
	must(t, err)

	t.Setenv("NIX_STORE_DIR", store)
	_, err = Standard.Write(link, []Entry{shell})
	wantError(t, err, "Nix store")
	wantText(t, target, "{}")

	t.Setenv("NIX_STORE_DIR", "")
	backup, err := Standard.Write(link, []Entry{shell})
	must(t, err)
	if servers, err := Standard.Read(target); err != nil || len(servers) != 1 {
		t.Errorf("the link's target holds %v, %v", servers, err)
	}
	for _, path := range []string{target, backup} {
		if info, err := os.Lstat(path); err != nil || info.Mode() != 0o640 {
			t.Errorf("%s: %v, %v; want mode 640", path, info, err)
		}
	}
}

func TestBackupNeverFollowsALink(t *testing.T) {
	path, other := newFile(t, "{}"), newFile(t, "precious")
	must(t, os.Symlink(other, backupName(path, 1)))
	backup, err := Standard.Write(path, []Entry{shell})
	must(t, err)
	wantText(t, backup, "{}")
	wantText(t, other, "precious")
}

func TestConcurrentWritesAllLand(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "mcp.json")
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			if _, err := Standard.Write(path, []Entry{{Name: fmt.Sprint(i), Command: "mcp-box"}}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if servers, err := Standard.Read(path); len(servers) != 8 {
		t.Errorf("got %v, %v; want 8 servers", servers, err)
	}
}

func TestRead(t *testing.T) {
	npx := Existing{Name: "a", Command: "npx", Args: []string{"-y", "8080"}, Env: map[string]string{"K": "1"}}
	for client, text := range map[string]string{
		"zed":      `{"context_servers": {"a": {"command": {"path": "npx", "args": ["-y", 8080], "env": {"K": 1, "L": null}}}}}`,
		"opencode": `{"mcp": {"a": {"type": "local", "command": ["npx", "-y", "8080"], "environment": {"K": "1"}}}}`,
		"openclaw": "{mcp: {servers: {a: {command: 'n\\\npx', args: ['\\x2dy', \"8080\"], env: {K: '\\u0031'}}}}}",
		"codex":    "[mcp_servers.'a']\ncommand = 'npx'\nargs = [\n'-y', # yes\n'8080']\nenv.K = 1\n",
	} {
		got, err := lookup(t, client).Read(newFile(t, text))
		if err != nil || !reflect.DeepEqual(got, []Existing{npx}) {
			t.Errorf("%s: got %+v, %v", client, got, err)
		}
	}
	got, err := Standard.Read(newFile(t, `{"mcpServers": {"a": {"url": "u", "disabled": true}, "b": {"command": "npx", "args": "-y x"}, "c": 1}}`))
	must(t, err)
	if !got[0].Remote || !got[0].Disabled || got[1].Problem == "" || got[2].Problem == "" {
		t.Errorf("got %+v", got)
	}
	if _, err := Standard.Read(filepath.Join(t.TempDir(), "none")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestLocalScope(t *testing.T) {
	c := lookup(t, "claude-code")
	path := newFile(t, `{"projects": {"/a.b": {"mcpServers": {"x": {"command": "npx"}}}, "/c": {"mcpServers": {}}}}`)
	dirs, err := c.LocalProjects(path)
	if err != nil || !reflect.DeepEqual(dirs, []string{"/a.b"}) {
		t.Fatalf("got %v, %v", dirs, err)
	}
	local, err := c.Local(dirs[0])
	must(t, err)
	if servers, err := local.Read(path); err != nil || len(servers) != 1 {
		t.Errorf("got %v, %v", servers, err)
	}
}
