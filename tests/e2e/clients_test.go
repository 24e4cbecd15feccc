package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"github.com/tidwall/gjson"
)

// entryIn reads one entry of a client's file with parsers that are not the launcher's.
func (b *box) entryIn(file, path string) gjson.Result {
	b.t.Helper()
	text := []byte(b.read(file))
	if strings.HasSuffix(file, ".toml") {
		var decoded object
		must(b.t, toml.Unmarshal(text, &decoded))
		return gjson.Get(marshal(decoded), path)
	}
	text, err := hujson.Standardize(text)
	must(b.t, err)
	return gjson.GetBytes(text, path)
}

// startEntry starts an entry as a client does: in another folder, with only HOME and the entry's variables.
func (b *box) startEntry(entry gjson.Result) *peer {
	b.t.Helper()
	var words []string
	for _, word := range append(entry.Get("command").Array(), entry.Get("args").Array()...) {
		words = append(words, word.Str)
	}
	if len(words) == 0 {
		b.t.Fatalf("no command in the entry %q", entry.Raw)
	}
	cmd := b.program(words[0], words[1:]...)
	cmd.Dir, cmd.Env = "/", []string{"HOME=" + b.home}
	for _, key := range []string{"env", "environment"} {
		for name, value := range entry.Get(key).Map() {
			cmd.Env = append(cmd.Env, name+"="+value.Str)
		}
	}
	return b.attach(cmd).handshake()
}

func TestEveryClientsEntryStartsAsWritten(t *testing.T) {
	const settings = "{\r\n\t// mine\r\n\t\"theme\": \"é\"\r\n}\r\n"
	for _, c := range []struct{ name, file, servers string }{
		{"claude-desktop", ".config/Claude/claude_desktop_config.json", "mcpServers"},
		{"claude-code", ".claude.json", "mcpServers"},
		{"cursor", ".cursor/mcp.json", "mcpServers"},
		{"vscode", ".config/Code/User/mcp.json", "servers"},
		{"copilot", ".copilot/mcp-config.json", "mcpServers"},
		{"windsurf", ".codeium/windsurf/mcp_config.json", "mcpServers"},
		{"zed", ".config/zed/settings.json", "context_servers"},
		{"codex", ".codex/config.toml", "mcp_servers"},
		{"gemini", ".gemini/settings.json", "mcpServers"},
		{"opencode", ".config/opencode/opencode.jsonc", "mcp"},
		{"openclaw", ".openclaw/openclaw.json", "mcp.servers"},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBox(t)
			before := settings
			if c.name == "codex" {
				before = "# mine\r\ntheme = \"é\"\r\n"
			}
			file := b.write(b.home+"/"+c.file, before)
			b.write("my café/description", ` with "quotes"`)
			config := []string{"config", fixtureImage(t, nil), "--client", c.name, "--name", "mine"}

			b.run(append(config, "-w", "my café", "--write")...).ok(file)
			equal(t, "the backup", b.read(file+".mcp-box.bak"), before)
			p := b.startEntry(b.entryIn(file, c.servers+".mine"))
			contains(t, p.request("tools/list", `"cursor":"2"`).Get("result.tools.0.description").Str, ` with "quotes"`)
			equal(t, "the exit status", p.close(), 0)

			b.run(append(config, "--remove")...).ok()
			equal(t, "the file after --remove", b.read(file), before)
		})
	}
}

func TestConfigLeavesABrokenFileAlone(t *testing.T) {
	b := newBox(t)
	const broken = `{"mcpServers": {"a": hush}}`
	file := b.write(".mcp.json", broken)
	config := []string{"config", "shell", "--client", "claude-code", "--scope", "project", "--write"}
	b.run(config...).lacks("hush").fails(125, file, "line 1, column 22")
	equal(t, "the file", b.read(file), broken)

	b.write(file, "{}")
	b.run(config...).ok()
	equal(t, "the entry's command", b.entryIn(file, "mcpServers.shell.command").Str, launcher)
}

func TestImportedEntryStartsAsWritten(t *testing.T) {
	const token = "hush-imported-token"
	for _, flags := range [][]string{nil, {"-f", "servers.yaml"}} {
		t.Run(fmt.Sprint(flags), func(t *testing.T) {
			b := newBox(t)
			b.write("my café/description", " from the mount")
			image := strings.TrimPrefix(fixtureImage(t, nil), "image:")
			before := marshal(object{"mcpServers": object{
				"My Tools": object{"command": "docker", "env": object{"TOKEN": token}, "args": []string{
					"run", "-i", "--rm", "-e", "TOKEN", "-e", "LOG_LEVEL=debug", "-v", b.path("my café") + ":/workspace:ro", image,
				}},
				"rooted": object{"command": "docker", "args": []string{"run", "--privileged", image}},
			}})
			file := b.write(b.home+"/.cursor/mcp.json", before)
			command := append([]string{"import", "--client", "cursor"}, flags...)

			b.run(command...).ok("my café as /workspace (read-only)", "the network", "--privileged cannot be kept").lacks(token)
			equal(t, "the file without --write", b.read(file), before)
			equal(t, "a spec without --write", b.exists(b.home+"/.config") || b.exists("servers.yaml"), false)

			command = append(command, "--write", "--json")
			report := b.run(command...).ok().lacks(token).json()
			secret := b.home + "/.config/mcp-box/secrets/My_Tools/TOKEN"
			equal(t, "the files with the token", fmt.Sprint(grep(b.home, token), grep(b.dir, token)), fmt.Sprint([]string{secret, report.Get("backup").Str}, []string{}))
			info, err := os.Stat(secret)
			must(t, err)
			equal(t, "the secret's mode", info.Mode(), 0o600)
			equal(t, "the other entry", b.entryIn(file, "mcpServers.rooted").Raw, gjson.Get(before, "mcpServers.rooted").Raw)

			p := b.startEntry(b.entryIn(file, "mcpServers.My Tools"))
			equal(t, "the token's hash", p.text("act", object{"do": "hash", "on": "TOKEN"}), fmt.Sprintf("%x", sha256.Sum256([]byte(token))))
			contains(t, p.text("env", nil), "LOG_LEVEL=debug", "MCP_BOX_NETWORK=none", "MCP_BOX_WORKSPACE=ro")
			contains(t, p.request("tools/list", `"cursor":"2"`).Raw, " from the mount")
			equal(t, "the exit status", p.close(), 0)

			specFile := report.Get("spec").Str
			written := b.read(file) + b.read(specFile)
			equal(t, "written by a second run", b.run(command...).ok().json().Get("written").Bool(), false)
			equal(t, "the files after a second run", b.read(file)+b.read(specFile), written)
		})
	}
}

func TestImportInstallsAPackageBeforeItsFirstStart(t *testing.T) {
	b := newBox(t)
	registry := newNpmRegistry(t, b)
	b = registry.configure(b)
	const absent = "[mcp_servers.absent] # mine\ncommand = 'npx'\nargs = ['absent']\n"
	file := b.write(b.home+"/.codex/config.toml", "[mcp_servers.demo]\ncommand = 'npx'\nargs = ['-y', 'demo@1.0.0']\n\n"+absent)

	b.run("import", "--client", "codex").ok("npm:demo@1.0.0", "npm:absent")
	equal(t, "downloads without --write", registry.count(), 0)
	b.run("import", "--client", "codex", "--write").exits(1, "absent is not converted")
	equal(t, "downloads for two packages", registry.count(), 2)
	contains(t, b.read(file), absent)

	// The entry has no token for the registry, so only the installed copy can serve.
	equal(t, "the tools", b.startEntry(b.entryIn(file, "mcp_servers.demo")).tools(), "t")
}
