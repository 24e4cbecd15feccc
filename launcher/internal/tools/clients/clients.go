// Package clients reads and edits the configuration files of MCP clients.
//
// Each client is a row of one table. An edit splices text, so that everything
// outside the entry stays as it was, and is parsed again and compared with the
// original before it is written. Errors never quote a file's values, which may
// be credentials.
package clients

import (
	"fmt"
	"slices"
	"strings"
)

// Client describes where one MCP client keeps its servers, and in what shape.
type Client struct {
	Name  string // as typed after --client
	Title string // as its makers write it

	aliases []string
	syntax  syntax
	// user and project list candidate files, the usual one first. See locate
	// for the prefixes.
	user, project []string
	// servers is the path of keys to the table of servers. Files that already
	// have a table at nested use that instead.
	servers, nested []string
	// perProject is the key of the user file under which each project folder
	// has a table of servers of its own.
	perProject string
	kind       string // value of an entry's "type", if it has one
	argv       bool   // "command" is a list that includes the arguments
	envKey     string // "env" if empty
	// expands lists the text that starts a substitution. A leading "^" means
	// at the start of an argument only.
	expands []string
	// folder is the client's variable for its project, if it may start a server somewhere else.
	folder string
	// noProject means that it works in no folder, or does not tell a server which.
	noProject bool
}

// ProjectFolder stands for the client's project in an entry's arguments, if NamesProject.
const ProjectFolder = "\x00project"

// HasProject reports whether the client can tell a server which folder it works in.
func (c Client) HasProject() bool { return !c.noProject }

// NamesProject reports whether it does so through ProjectFolder, and not by starting the server there.
func (c Client) NamesProject() bool { return c.folder != "" }

// Standard is the plain {"mcpServers": ...} shape that most clients accept.
// It has no file of its own.
var Standard = Client{Name: "standard", Title: "the client", syntax: jsonSyntax{}, servers: []string{"mcpServers"}}

var table = []Client{{
	Name: "claude-desktop", Title: "Claude Desktop", noProject: true,
	user:   []string{"{app}/Claude/claude_desktop_config.json"},
	syntax: jsonSyntax{}, servers: []string{"mcpServers"},
}, {
	Name: "claude-code", Title: "Claude Code",
	user:    []string{"$CLAUDE_CONFIG_DIR/.claude.json", "~/.claude.json"},
	project: []string{".mcp.json"},
	syntax:  jsonSyntax{}, servers: []string{"mcpServers"}, perProject: "projects", kind: "stdio",
	expands: []string{"${"},
}, {
	Name: "cursor", Title: "Cursor", folder: "${workspaceFolder}",
	user:    []string{"~/.cursor/mcp.json"},
	project: []string{".cursor/mcp.json"},
	syntax:  jsonSyntax{}, servers: []string{"mcpServers"}, kind: "stdio",
	expands: []string{"${"},
}, {
	Name: "vscode", Title: "VS Code", aliases: []string{"code", "visual-studio-code"}, folder: "${workspaceFolder}",
	user:    []string{"{app}/Code/User/mcp.json"},
	project: []string{".vscode/mcp.json"},
	syntax:  jsonSyntax{}, servers: []string{"servers"}, kind: "stdio",
	expands: []string{"${", "^~"},
}, {
	// Newer builds of VS Code read this file too, and a project's .mcp.json.
	Name: "copilot", Title: "Copilot", aliases: []string{"copilot-cli", "github-copilot"},
	user:   []string{"$COPILOT_HOME/mcp-config.json", "~/.copilot/mcp-config.json"},
	syntax: jsonSyntax{}, servers: []string{"mcpServers"}, kind: "stdio",
	expands: []string{"$"},
}, {
	Name: "windsurf", Title: "Windsurf", aliases: []string{"devin", "devin-desktop"}, noProject: true,
	user:   []string{"~/.codeium/windsurf/mcp_config.json", "{xdg}/devin/mcp_config.json"},
	syntax: jsonSyntax{}, servers: []string{"mcpServers"},
	expands: []string{"${"},
}, {
	Name: "zed", Title: "Zed",
	user:    []string{"{linux-xdg}/zed/settings.json"},
	project: []string{".zed/settings.json"},
	syntax:  jsonSyntax{}, servers: []string{"context_servers"},
	expands: []string{"$", "`"}, // it starts servers through a shell
}, {
	Name: "codex", Title: "Codex", aliases: []string{"codex-cli"},
	user:    []string{"$CODEX_HOME/config.toml", "~/.codex/config.toml"},
	project: []string{".codex/config.toml"},
	syntax:  tomlSyntax{}, servers: []string{"mcp_servers"},
}, {
	Name: "gemini", Title: "Gemini CLI", aliases: []string{"gemini-cli"},
	user:    []string{"$GEMINI_CLI_HOME/.gemini/settings.json", "~/.gemini/settings.json"},
	project: []string{".gemini/settings.json"},
	syntax:  jsonSyntax{}, servers: []string{"mcpServers"},
	expands: []string{"$"},
}, {
	Name: "opencode", Title: "OpenCode",
	user:    []string{"{xdg}/opencode/opencode.json", "{xdg}/opencode/opencode.jsonc"},
	project: []string{"opencode.json", "opencode.jsonc"},
	syntax:  jsonSyntax{}, servers: []string{"mcp"}, nested: []string{"mcp", "servers"},
	kind: "local", argv: true, envKey: "environment",
	expands: []string{"{env:", "{file:"},
}, {
	Name: "openclaw", Title: "OpenClaw", noProject: true,
	user:   []string{"$OPENCLAW_CONFIG_PATH", "~/.openclaw/openclaw.json"},
	syntax: jsonSyntax{json5: true}, servers: []string{"mcp", "servers"},
	expands: []string{"${"},
}}

// Names lists the clients.
func Names() []string {
	names := make([]string, len(table))
	for i, c := range table {
		names[i] = c.Name
	}
	return names
}

// Lookup finds a client by its name or an alias, ignoring case and separators.
func Lookup(name string) (Client, error) {
	separators := strings.NewReplacer("-", "", "_", "", " ", "")
	same := func(known string) bool {
		return strings.EqualFold(separators.Replace(known), separators.Replace(name))
	}
	for _, c := range table {
		if same(c.Name) || slices.ContainsFunc(c.aliases, same) {
			return c, nil
		}
	}
	return Client{}, fmt.Errorf("unknown client %q; choose one of %s", name, strings.Join(Names(), ", "))
}

// Expansion returns the text in s that makes the client substitute something
// for it, or "" if the client passes s on as it is.
func (c Client) Expansion(s string) string {
	for _, mark := range c.expands {
		prefix, anchored := strings.CutPrefix(mark, "^")
		if anchored && strings.HasPrefix(s, prefix) || !anchored && strings.Contains(s, mark) {
			return prefix
		}
	}
	return ""
}

// Local returns the client as it is for the servers that its user file keeps
// for the project in dir alone. Few clients have such a scope.
func (c Client) Local(dir string) (Client, error) {
	if c.perProject == "" {
		return Client{}, fmt.Errorf("%s has no local scope; use --scope user or --scope project", c.Title)
	}
	c.servers = append([]string{c.perProject, dir}, c.servers...)
	c.perProject = ""
	return c, nil
}
