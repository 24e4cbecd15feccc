// Package importer turns the servers in a client's file into servers of a spec.
//
// Convert reads one entry, and looks at the paths that it names. NewPlan does
// so for a whole file, and Plan.Apply is the only thing that writes. Nothing
// that this package reports, errors included, holds the value of a variable or
// an argument that may be a credential.
package importer

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
)

// Source is where entries come from.
type Source struct {
	Client  clients.Client
	Path    string // the client's file
	Project string // the folder that the client starts these servers in, if known
	Host    string // the engine, if --host names one
}

// Server is one converted entry.
type Server struct {
	Entry  string // its name in the client's file
	Name   string // its name in the spec
	Server string // npm:PACKAGE or image:REF
	Args   []string
	Exec   bool
	Grants policy.Grants
	// KeepEnv are the variables that stay in the client's entry.
	KeepEnv []string
	// Hosts are grants for the hosts that its settings name. None is given.
	Hosts []string
	Notes []string

	secrets map[string]string // the values that move to files
	present bool              // the spec already has it, just so
}

// A conversion is a Server in the making.
type conversion struct {
	Server
	Source
	entry  clients.Existing
	dir    string // what relative paths start from, if known
	scope  launch.Scope
	mounts []policy.Mount
}

// Convert returns the sandboxed form of e. An error is the reason to leave the
// entry as it is.
func Convert(e clients.Existing, from Source) (Server, error) {
	switch {
	case e.Problem != "":
		return Server{}, fmt.Errorf("%s; mend the entry", e.Problem)
	case e.Remote:
		return Server{}, errors.New("it is a remote server, so nothing runs on this machine")
	case e.Command == "":
		return Server{}, errors.New("it has no command")
	}
	c := &conversion{Source: from, entry: e, dir: from.Project, scope: launch.NewScope(from.Host)}
	c.Entry, c.secrets = e.Name, map[string]string{}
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
	if _, err := kinds.Parse(c.Server.Server); err != nil {
		return Server{}, errors.New("the name of its package or image is not valid")
	}
	// The launcher has the last word, as it will at each start.
	_, err := c.scope.Target(launch.Request{Server: c.Server.Server, Grants: c.Grants, Words: c.Args, Exec: c.Exec})
	return c.Server, err
}

func (c *conversion) convert() (err error) {
	if c.entry.Dir != "" {
		if c.dir, err = c.hostPath(c.entry.Dir, "its working folder"); err != nil {
			return err
		}
	}
	words, err := c.commandLine()
	if err != nil {
		return err
	}
	for i, word := range words[1:] {
		// A leading ~ is dealt with where it is known to start a host path.
		if words[i+1] = c.expand(word); c.Client.Expansion(strings.TrimLeft(words[i+1], "~")) != "" {
			return fmt.Errorf("%s fills in one of its arguments, which a spec cannot do; write the value out, or pass it as a variable", c.Client.Title)
		}
	}
	name, args := program(words[0]), words[1:]
	switch verb := strings.Join(args[:min(1, len(args))], ""); {
	case name == "npx", name == "bunx", name == "pnpx":
		return c.npx(args, false)
	case name == "npm" && (verb == "exec" || verb == "x"):
		return c.npx(args[1:], true)
	case (name == "pnpm" || name == "yarn") && verb == "dlx", name == "bun" && verb == "x":
		return c.npx(args[1:], false)
	case name == "docker", name == "podman":
		return c.docker(name, args)
	case strings.Contains(name, "=") || looksSecret(name):
		name = "a program"
	}
	return fmt.Errorf("it runs %s, and only npx and docker run lines can be converted; put the server in an image and name it in the spec as image:REF", name)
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
	for range 8 {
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
		case name == "env":
			words = words[1:]
		case name == "cmd" && len(words) > 2 && strings.EqualFold(words[1], "/c"):
			words = words[2:]
		case slices.Contains([]string{"sh", "bash", "zsh"}, name) && len(words) == 3 && (words[1] == "-c" || words[1] == "-lc"):
			if words, err = split(words[2], nil); err != nil {
				return nil, err
			}
		default:
			return words, nil
		}
	}
	return words, nil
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
	if c.Client.Expansion(strings.TrimLeft(text, "~")) == "" {
		return text
	}
	home := state.ExpandHome("~")
	folders := []string{"${HOME}", home, "${env:HOME}", home, "${userHome}", home, "{env:HOME}", home, "${/}", "/", "${pathSeparator}", "/"}
	if c.Project != "" {
		folders = append(folders, "${workspaceFolder}", c.Project, "${CLAUDE_PROJECT_DIR}", c.Project, "${PWD}", c.Project)
	}
	if c.Client.Expansion("$HOME") != "" {
		if folders = append(folders, "$HOME/", home+"/"); text == "$HOME" {
			return home
		}
	}
	return strings.NewReplacer(folders...).Replace(text)
}

func (c *conversion) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(c.Notes, note) {
		c.Notes = append(c.Notes, note)
	}
}

// arguments takes the server's own arguments. inside returns what an argument
// becomes, and whether it is a path that the sandbox has.
func (c *conversion) arguments(args []string, inside func(string) (string, bool, error)) error {
	for i, arg := range args {
		flag, value := "", arg
		if name, rest, found := strings.Cut(arg, "="); found && policy.CheckName(name) == nil {
			flag, value = name, rest
		} else if i > 0 && strings.HasPrefix(args[i-1], "-") && !strings.Contains(args[i-1], "=") && !strings.HasPrefix(arg, "-") {
			flag = args[i-1]
		}
		secret := looksSecret(value) || value != "" && isSecretFlag(flag)
		if !secret || exists(state.ExpandHome(value)) {
			converted, isPath, err := inside(value)
			if err != nil {
				return err
			}
			arg, secret = strings.TrimSuffix(arg, value)+converted, secret && !isPath
		}
		if secret {
			which := fmt.Sprintf("the server's argument %d", i+1)
			if isSecretFlag(flag) {
				which = "the value of " + flag
			}
			return fmt.Errorf("%s looks like a credential, and arguments cannot be kept secret; if the server can read it from a variable, move it to the entry's environment", which)
		}
		c.suggestHost(value)
		c.Args = append(c.Args, arg)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
