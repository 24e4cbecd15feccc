// Package importer turns the servers in a client's file into servers of a spec.
//
// Convert reads one entry, and looks at the paths that it names. NewPlan does
// so for a whole file, and Plan.Apply is the only thing that writes. Nothing
// that this package reports, errors included, holds the value of a variable or
// an argument that may be a credential.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/config/catalog"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
	"github.com/lowcache/mcp-box/launcher/internal/tools/setup"
)

// Source is where entries come from, and where their servers go.
type Source struct {
	Client  clients.Client
	Path    string // the client's file
	Project string // the folder that the client starts these servers in, if known
	Spec    string // an absolute path
	Host    string // the engine, if --host names one
	Remote  bool   // convert the client's own remote entries too
	Covered string // a folder whose local servers are being imported too
}

// shared reports whether the spec lies in the project, and so must name no path of this machine.
func (s Source) shared() bool { return s.Project != "" && filepath.Dir(s.Spec) == s.Project }

// Server is one converted entry. Its paths are absolute.
type Server struct {
	Entry  string // its name in the client's file
	Name   string // its name in the spec
	Server string // such as npm:PACKAGE
	Args   []string
	Exec   bool
	Grants policy.Grants
	// KeepEnv are the variables that stay in the client's entry, and Filled those that are added to it.
	KeepEnv []string
	Filled  map[string]string
	// Hosts are those that its settings name.
	Hosts []string
	Notes []string
	// Missing means that a file which it needs is not on this machine.
	Missing bool
	// Login is the command that it needs before it works, if it needs one.
	Login string

	secrets    setup.Secrets // the values that move to files
	needsLogin bool          // before it can list its tools
	present    bool          // the spec already has it, just so
	tools      *int          // how many it listed, if it was started
}

// A conversion is a Server in the making.
type conversion struct {
	Server
	Source
	entry       clients.Existing
	dir         string // what relative paths start from, if known
	code        string // a script's own project, which it sees anyway
	known       catalog.Entry
	namesFolder bool // so it had that, and needs no project beside it
	scope       launch.Scope
	mounts      []policy.Mount
	settings    map[string]string // its variables and options, as far as their values are known
}

// Convert returns the sandboxed form of e. An error is the reason to leave the
// entry as it is.
func Convert(e clients.Existing, from Source) (Server, error) {
	switch {
	case e.Problem != "":
		return Server{}, fmt.Errorf("%s; mend the entry", e.Problem)
	case e.Remote && !from.Remote:
		return Server{}, errors.New("it is a remote server, so nothing runs on this machine; " +
			"for tool rules, a lock and the audit log, add --remote")
	case !e.Remote && strings.TrimSpace(e.Command) == "":
		return Server{}, errors.New("it has no command")
	}
	c := &conversion{Source: from, entry: e, dir: from.Project, scope: launch.NewScope(from.Host)}
	c.Entry, c.secrets, c.Filled, c.settings = e.Name, setup.Secrets{}, map[string]string{}, map[string]string{}
	if err := c.convert(); err != nil {
		return Server{}, err
	}
	for _, m := range c.mounts {
		if m.Target == policy.WorkspaceDir {
			c.Grants.Workspace = m.Source + map[bool]string{false: ":ro"}[m.Writable]
		} else {
			c.Grants.Mounts = append(c.Grants.Mounts, m.Source+":"+m.Target+map[bool]string{true: ":rw"}[m.Writable])
		}
	}
	c.propose()
	// The launcher has the last word, as it will at each start.
	check := c.scope.Target
	if c.Missing {
		check = c.scope.Lookup
	}
	grants := c.Grants
	for key := range c.secrets { // whose files have no name yet
		grants.Secrets = append(slices.Clip(grants.Secrets), key+"=env:"+key)
	}
	_, err := check(launch.Request{
		Server: c.Server.Server, Grants: grants, Words: c.Args, Exec: c.Exec, ProjectDir: c.Project,
	})
	return c.Server, err
}

// choose sets what runs, and looks it up in the catalog.
func (c *conversion) choose(server string) error {
	parsed, err := kinds.Parse(server)
	if err != nil {
		return errors.New("the name of its package or image is not valid")
	}
	c.Server.Server = server
	c.known, _ = catalog.Of(parsed)
	if find := parsed.Describe().Project; find != nil && !c.Missing {
		c.code, err = find(c.scope.Machine)
	}
	return err
}

// propose adds the grants that the entry does not spell out, since it never needed any.
func (c *conversion) propose() {
	parsed, _ := kinds.Parse(c.Server.Server) // choose has checked it
	if c.entry.Disabled {
		c.note("it is disabled in the client, and stays so; --write still starts it once")
	}
	if parsed.Describe().URL != "" {
		return
	}
	g, isImage := &c.Grants, parsed.Describe().Kind == "image"
	known, hadProject := c.known, g.Project != ""
	known.Env = maps.Clone(known.Env)
	maps.DeleteFunc(known.Env, func(key, _ string) bool { return c.secrets[key] != "" })
	if !isImage && !c.namesFolder && g.Workspace == "" {
		g.Project = cmp.Or(g.Project, known.Project)
	}
	known.Project, known.State = "", known.State && !c.namesFolder && (!isImage || len(c.mounts) == 0)
	*g = known.Propose(parsed, *g)
	if g.State && known.State {
		c.note("its private home starts empty: what it stored before is not copied there")
	}
	if c.known.Note != "" {
		c.note("%s", c.known.Note)
	}
	fitsProject := c.Project != "" && !c.scope.Machine.DecideProject(c.Project).Refused()
	if c.known.Name == "" && !isImage && fitsProject {
		g.Project = cmp.Or(g.Project, "ro")
	}
	if !hadProject && g.Project != "" && !c.Client.HasProject() {
		g.Project = ""
		c.note("it works on a project, and %s has none; grant it a folder with --mount", c.Client.Title)
	}
	if c.code != "" && exists(c.code+"/.env") && g.EnvFiles == nil {
		c.note("its .env is hidden; if it reads its settings there, grant them with --env-file")
	}
	c.grantNamedHosts()
	c.proposeStandIns()
	if c.known.Name == "" && g.AllowHosts == nil && g.Network == "" {
		c.note("it is not in the catalog, so it has no host yet; a call that is refused one says how to grant it")
	}
}

func (c *conversion) convert() (err error) {
	if c.entry.Remote {
		return c.ownRemote()
	}
	if dir := c.expand(c.entry.Dir); dir != "" && dir != projectMark && dir != "." {
		if c.dir, err = c.hostPath(dir, "its working folder"); err != nil {
			return err
		}
	}
	words, err := c.commandLine()
	if err != nil {
		return err
	}
	for i, word := range words {
		words[i] = c.expand(word)
	}
	return c.command(words, 0)
}

// command converts a command and its arguments. depth counts the package scripts that led to it.
func (c *conversion) command(words []string, depth int) error {
	name, args := program(words[0]), words[1:]
	switch verb := strings.Join(args[:min(1, len(args))], ""); {
	case strings.Contains(name, "=") || looksSecret(name) || depth > maxWrappers:
		return errors.New("its command cannot be understood; write it as one program with its arguments")
	case name == "npx", name == "bunx", name == "pnpx":
		return c.npx(args, false, depth)
	case name == "npm" && (verb == "exec" || verb == "x"):
		return c.npx(args[1:], true, depth)
	case (name == "pnpm" || name == "yarn") && verb == "dlx", name == "bun" && verb == "x":
		return c.npx(args[1:], false, depth)
	case name == "npm", name == "pnpm", name == "yarn":
		return c.packageScript(args, depth)
	case name == "mcp-remote":
		return c.mcpRemote(args)
	case name == "docker", name == "podman":
		return c.docker(name, args)
	case name == "uvx":
		return c.uvx(args)
	case name == "pipx" && verb == "run":
		return c.uvx(args[1:])
	case name == "uv":
		return c.uv(args)
	case slices.Contains([]string{"poetry", "pdm", "pipenv", "hatch"}, name) && verb == "run" && len(args) > 1:
		return c.inPythonProject(args[1:])
	case isPython(name):
		return c.python(words[0], args)
	case (name == "mcp" || name == "fastmcp") && verb == "run":
		return c.inPythonProject(append([]string{name}, args...))
	case slices.Contains(javaScriptRunners, name):
		return c.javaScript(name, args, depth)
	case slices.Contains(shells, name) && len(args) > 0 && !strings.HasPrefix(verb, "-"):
		return c.script(verb, args[1:])
	}
	return c.localProgram(words[0], args)
}

// maxWrappers bounds the commands that only start another.
const maxWrappers = 8

var shells = []string{"sh", "bash", "zsh"}

// finish takes the server's own arguments and variables, for any server that ran on this machine.
func (c *conversion) finish(args []string) error {
	switch given := c.expand(c.entry.Dir); {
	case given == "" || c.code != "" && policy.Within(c.dir, c.code):
	case given == projectMark || given == "." || c.dir == c.Project:
		c.needProject(cmp.Or(c.known.Project, "ro"))
	case !c.Missing:
		if err := c.bind(c.dir, policy.WorkspaceDir, true); err != nil {
			c.note("its working folder is not mounted: %v", err)
		}
	}
	err := c.arguments(args, func(arg string) (string, bool, error) {
		return c.share(arg, c.known.Name == "server-filesystem")
	})
	return cmp.Or(err, c.environment())
}

// program returns a command's name without its folder or a Windows extension.
func program(command string) string {
	name := strings.ToLower(command[strings.LastIndexAny(command, `/\`)+1:])
	return strings.TrimSuffix(strings.TrimSuffix(name, ".exe"), ".cmd")
}

// commandLine returns the entry's words without the wrappers that people put
// around them: cmd /c, sh -c with a simple command, and env.
func (c *conversion) commandLine() (words []string, err error) {
	words = append([]string{strings.TrimSpace(c.entry.Command)}, c.entry.Args...)
	c.entry.Env = maps.Clone(c.entry.Env)
	if c.entry.Env == nil {
		c.entry.Env = map[string]string{}
	}
	for range maxWrappers {
		first, name := words[0], program(words[0])
		_, statErr := os.Stat(first)
		key, value, assigns := strings.Cut(first, "=")
		windowsPath := len(first) > 2 && first[1:3] == `:\`
		switch {
		case strings.Contains(first, " ") && statErr != nil && !windowsPath && !assigns,
			strings.Contains(first, " ") && assigns && len(c.entry.Args) == 0 && len(words) == 1:
			if words, err = split(first, words[1:]); err != nil {
				return nil, err
			}
		case len(words) == 1:
			return words, nil
		case assigns && policy.CheckName(key) == nil:
			c.entry.Env[key], words = value, words[1:]
		case name == "env", name == "exec", name == "cross-env":
			words = words[1:]
		case name == "cmd" && len(words) > 2 && strings.EqualFold(words[1], "/c"):
			words = words[2:]
		case slices.Contains(shells, name) && len(words) == 3 && (words[1] == "-c" || words[1] == "-lc"):
			if words, err = split(c.afterCD(words[2]), nil); err != nil {
				return nil, err
			}
		default:
			return words, nil
		}
	}
	return words, nil
}

// afterCD returns what follows "cd DIR &&" in a shell's line, and makes DIR the working folder.
func (c *conversion) afterCD(line string) string {
	first, rest, found := strings.Cut(line, "&&")
	words, err := shellquote.Split(c.expand(first))
	if !found || err != nil || len(words) != 2 || words[0] != "cd" {
		return line
	}
	dir, err := c.hostPath(words[1], "")
	if err != nil || strings.ContainsAny(dir, "$`") {
		return line
	}
	c.dir, c.entry.Dir = dir, dir
	return rest
}

func split(line string, rest []string) ([]string, error) {
	words, err := shellquote.Split(line)
	if err != nil || len(words) == 0 || strings.ContainsAny(line, "$`;&|<>()*?#\\\n") {
		return nil, errors.New("its command is a shell script; write it as one command with its arguments")
	}
	return append(words, rest...), nil
}

// expand fills in those of the client's variables that stand for a fixed folder.
func (c *conversion) expand(text string) string {
	if !strings.Contains(text, "${workspaceFolder}") && !c.isFilledIn(text) {
		return text
	}
	home := state.ExpandHome("~")
	folders := []string{"${HOME}", home, "${env:HOME}", home, "${userHome}", home, "{env:HOME}", home, "${/}", "/", "${pathSeparator}", "/"}
	for _, name := range []string{"workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR", "CLAUDE_PROJECT_DIR:-.", "PWD"} {
		folders = append(folders, "${"+name+"}", cmp.Or(c.Project, projectMark))
	}
	if c.Client.Expansion("$HOME") != "" {
		if folders = append(folders, "$HOME/", home+"/"); text == "$HOME" {
			return home
		}
	}
	return strings.NewReplacer(folders...).Replace(text)
}

// projectMark stands for the client's project, in a spec as here.
const projectMark = "${mcp-box:project}"

// isFilledIn reports whether the client puts something else in place of a part of text.
func (c *conversion) isFilledIn(text string) bool {
	return c.Client.Expansion(strings.TrimLeft(strings.ReplaceAll(text, projectMark, ""), "~")) != ""
}

func (c *conversion) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(c.Notes, note) {
		c.Notes = append(c.Notes, note)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
