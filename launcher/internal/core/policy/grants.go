// Package policy decides what a sandbox may do. It is pure: values go in, a
// value comes out, and nothing here reads a file, a clock or the environment.
//
// The floor is not in Policy at all, so nothing that Resolve returns can lower
// it; each backend applies it to every container.
package policy

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/kballard/go-shellquote"
)

// Grants is what a user may ask for, as typed. The same fields are the flags
// (by their "name" tags) and the keys of a spec (by their "key" tags).
type Grants struct {
	Workspace      string   `name:"workspace" key:"workspace" short:"w" placeholder:"DIR[:ro]" help:"Mount a folder at /workspace; it is created if missing."`
	Project        string   `name:"project" key:"project" placeholder:"rw|ro" help:"Mount the folder that the client works in, at its own path, and start there."`
	Mounts         []string `name:"mount" key:"mounts" sep:"none" placeholder:"HOST[:PATH][:rw]" help:"Mount another folder or file, by default at its own path; read-only unless :rw."`
	Hide           []string `name:"hide" key:"hide" sep:"none" placeholder:"GLOB" help:"Keep the matching paths in a mounted folder from being read or changed; ** is any depth, and !GLOB shows one."`
	UnsafeMount    bool     `name:"unsafe-mount" key:"unsafe-mount" help:"Mount a path that is normally refused. This is audited."`
	AllowGitWrite  bool     `name:"allow-git-write" key:"allow-git-write" help:"Let the server write to .git, and so plant hooks that the host runs."`
	Undo           bool     `name:"undo" key:"undo" help:"Snapshot the writable folders around each call, for diff and undo."`
	State          bool     `name:"state" key:"state" help:"Give the server a private HOME that lasts between runs."`
	Network        string   `name:"network" key:"network" short:"n" placeholder:"MODE" help:"none, public (the web, not the LAN) or bridge (unfiltered)."`
	AllowHosts     []string `name:"allow-host" key:"allow-hosts" sep:"none" placeholder:"HOST[:PORT]" help:"Reach a host, *.DOMAIN, localhost:PORT or NAME[:PORT]=ADDRESS:PORT."`
	CAFile         string   `name:"ca-file" key:"ca-file" placeholder:"FILE" help:"Also trust the certificates in this PEM file."`
	Env            []string `name:"env" key:"env" short:"e" sep:"none" placeholder:"KEY[=VALUE]" help:"Set a variable, or pass the caller's through."`
	Secrets        []string `name:"secret" key:"secrets" sep:"none" placeholder:"KEY=SOURCE" help:"Set a masked variable from env:VAR, file:PATH or cmd:COMMAND."`
	SecretsFor     []string `name:"secret-for" key:"secrets-for" sep:"none" placeholder:"KEY=HOST[:PORT]" help:"Give the server a stand-in for a secret, and only this host the real value: in Authorization, or add ,header=NAME or ,query=NAME."`
	Headers        []string `name:"header" key:"headers" sep:"none" placeholder:"'NAME: TEXT'" help:"Send a header to a url: server; $${KEY} in it is a secret, which the gate fills in."`
	EnvFiles       []string `name:"env-file" key:"env-files" sep:"none" placeholder:"FILE" help:"Read secrets from a file of KEY=VALUE lines."`
	Profile        string   `name:"profile" key:"profile" placeholder:"NAME" help:"readonly, internet-off, internet-on, dev or trusted."`
	AllowTools     []string `name:"allow-tool" key:"allow-tools" sep:"none" placeholder:"GLOB" help:"Offer only the tools that match."`
	DenyTools      []string `name:"deny-tool" key:"deny-tools" sep:"none" placeholder:"GLOB" help:"Hide and refuse the tools that match."`
	Memory         string   `name:"memory" key:"memory" placeholder:"SIZE" help:"Memory limit, swap included, such as 512m."`
	CPUs           string   `name:"cpus" key:"cpus" placeholder:"N" help:"CPU limit, such as 0.5."`
	Pids           string   `name:"pids" key:"pids" placeholder:"N" help:"Limit on processes and threads."`
	User           string   `name:"user" key:"user" placeholder:"UID[:GID]" help:"Run as this user instead of the caller."`
	Runtime        string   `name:"runtime" key:"runtime" placeholder:"NAME" help:"Use another of the engine's runtimes, such as runsc."`
	InstallScripts bool     `name:"install-scripts" key:"install-scripts" help:"Run a package's install scripts, or build it from source, in a sandbox."`
	Base           string   `name:"base" key:"base" placeholder:"BASE" help:"Run on node, python, browser, dev, image:REF or nix:INSTALLABLE[,...]."`
	With           []string `name:"with" key:"with" sep:"none" placeholder:"PACKAGE" help:"Install another package beside the server's."`
	Program        string   `name:"program" key:"program" placeholder:"NAME" help:"Run this one of a package's programs."`
	Lazy           bool     `name:"lazy" key:"lazy" help:"Start no sandbox until a request needs one, and a new one after it dies."`
	Idle           string   `name:"idle" key:"idle" placeholder:"DURATION" help:"End the sandbox after this long without a request, such as 10m; implies --lazy."`
}

// Flags returns the command-line words that give these grants.
func (g Grants) Flags() (words []string) {
	value := reflect.ValueOf(g)
	for i := range value.NumField() {
		flag := "--" + value.Type().Field(i).Tag.Get("name")
		var values []string
		switch field := value.Field(i).Interface().(type) {
		case bool:
			if field {
				words = append(words, flag)
			}
		case string:
			if field != "" {
				values = []string{field}
			}
		case []string:
			values = field
		}
		for _, v := range values {
			if v != "" && v[0] == '-' {
				words = append(words, flag+"="+v)
			} else {
				words = append(words, flag, v)
			}
		}
	}
	return words
}

// Lines returns each flag with its value, as a shell would take it.
func (g Grants) Lines() (lines []string) {
	for words := g.Flags(); len(words) > 0; {
		n := 1
		if len(words) > 1 && !strings.HasPrefix(words[1], "-") {
			n = 2
		}
		lines, words = append(lines, shellquote.Join(words[:n]...)), words[n:]
	}
	return lines
}

// MapPaths returns g with each host path replaced by what change makes of it.
func (g Grants) MapPaths(change func(flag, path string) string) Grants {
	// rewrite changes the path that starts at s[from:] and is n bytes long.
	rewrite := func(flag, s string, from, n int) string {
		if n == 0 {
			return s
		}
		return s[:from] + change(flag, s[from:from+n]) + s[from+n:]
	}
	each := func(list []string, f func(string) string) (changed []string) {
		for _, s := range list {
			changed = append(changed, f(s))
		}
		return changed
	}
	dir, _ := cutMode(g.Workspace)
	g.Workspace = rewrite("workspace", g.Workspace, 0, len(dir))
	g.CAFile = rewrite("ca-file", g.CAFile, 0, len(g.CAFile))
	g.EnvFiles = each(g.EnvFiles, func(s string) string { return rewrite("env-file", s, 0, len(s)) })
	g.Mounts = each(g.Mounts, func(s string) string {
		m, _ := ParseMount(s) // Resolve reports a malformed one
		return rewrite("mount", s, 0, len(m.Source))
	})
	g.Secrets = each(g.Secrets, func(s string) string {
		if v, err := parseSecret(s); err == nil && v.Kind == FromFile {
			return rewrite("secret", s, len(s)-len(v.Ref), len(v.Ref))
		}
		return s
	})
	return g
}

// A GrantError says which grant is wrong, so that a spec can give its line.
type GrantError struct {
	From Source
	Flag string // without dashes
	Err  error
}

func (e *GrantError) Error() string {
	if e.From == Spec {
		return fmt.Sprintf("--%s, from the spec: %v", e.Flag, e.Err)
	}
	return fmt.Sprintf("--%s: %v", e.Flag, e.Err)
}

func (e *GrantError) Unwrap() error { return e.Err }
