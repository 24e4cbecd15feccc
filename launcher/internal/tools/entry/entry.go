// Package entry makes the entry with which a client starts a server.
package entry

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Name is what a client calls the server that a SERVER word names.
func Name(server string) string {
	if parsed, err := kinds.Parse(server); err == nil { // which a name from a spec is not
		server = parsed.Describe().ShortName
	}
	return state.Slug(server)
}

// For returns what a client needs to start t as this command line would.
// project is the folder whose file the entry goes in, or empty for a user's file.
func For(t *launch.Target, client clients.Client, project string) (e clients.Entry, err error) {
	e = clients.Entry{Name: Name(t.Server), Args: []string{"run", t.Server}}
	if t.Entry.Name != "" && project != "" && policy.Within(t.Spec.Path, project) {
		share(&e, t.Scope, client, t.Spec.Path[len(project):])
	} else if err := spellOut(&e, t.Scope, t.Entry.Name != "", isOnline(t)); err != nil {
		return e, err
	}
	args := e.Args
	switch {
	case t.Policy.Project.Value == "":
	case t.ProjectDir != "":
		args = append(args, "--project-dir", t.ProjectDir)
	case !client.HasProject():
		return e, errNoProject(client, t)
	case client.NamesProject():
		args = append(args, "--project-dir", clients.ProjectFolder)
	}
	args = append(args, t.Grants.Flags()...)
	if t.Exec {
		args = append(args, "--exec")
	}
	if t.MCP {
		args = append(args, "--mcp")
	}
	words := t.Words
	if len(words) == 0 && t.Entry.Name == "" && len(t.Grants.Env) == 0 && t.Grants.Project == "" {
		words = t.Source.Describe().ConfigArgs // a variable may say the same, and must not be overruled
	}
	if len(words) > 0 {
		args = slices.Concat(args, []string{"--"}, words)
	}
	if !t.SpeaksMCP() {
		ui.Warnf("the words after -- are a command, whose tool calls are not audited; " +
			"add --mcp to treat it as a server")
	}
	hasFolder := len(t.Policy.Mounts) > 0 || t.Policy.Project.Value != "" || t.Policy.State.Value
	if t.Source.Describe().WorksOnFiles && !hasFolder && t.SpeaksMCP() && !t.MCP && !t.InCluster() {
		ui.Warnf("%s is granted no folder, so it sees none of your files, and what it writes is lost when it stops; "+
			"add -w DIR or --project rw", t.Server)
	}
	for _, v := range t.Policy.Variables {
		if v.Kind == policy.FromEnv {
			ui.Warnf("%s comes from $%s, which most clients do not pass on; "+
				"prefer --secret %[1]s=file:PATH or cmd:COMMAND", v.Name, v.Ref)
		}
	}
	e.Args = args
	return e, nil
}

// ServeName is what a client calls the entry that has every server.
const ServeName = "mcp-box"

// ForServe returns the one entry for the servers of a spec, those to come included.
func ForServe(targets []*launch.Target, client clients.Client, project string) (e clients.Entry, err error) {
	scope, projectDir := targets[0].Scope, targets[0].ProjectDir
	e = clients.Entry{Name: ServeName, Args: []string{"serve"}}
	if project != "" && policy.Within(scope.Spec.Path, project) {
		share(&e, scope, client, scope.Spec.Path[len(project):])
	} else if err := spellOut(&e, scope, true, true); err != nil {
		return e, err
	}
	i := slices.IndexFunc(targets, func(t *launch.Target) bool { return t.Policy.Project.Value != "" })
	switch {
	case projectDir != "":
		e.Args = append(e.Args, "--project-dir", projectDir)
	case client.NamesProject():
		e.Args = append(e.Args, "--project-dir", clients.ProjectFolder)
	case i >= 0 && !client.HasProject():
		return e, errNoProject(client, targets[i])
	}
	return e, nil
}

func errNoProject(client clients.Client, t *launch.Target) error {
	return ui.Usagef("%s does not tell a server which folder it works in, and %s needs a project; "+
		"name one with --project-dir DIR, or grant a folder with -w DIR instead", client.Title, t.Server)
}

func isOnline(t *launch.Target) bool {
	return t.Policy.Reach() != policy.None || cmp.Or(t.Source.Describe().Network, policy.None) != policy.None
}

// spellOut relies on neither the environment nor the working folder, since clients strip one and start in any.
func spellOut(e *clients.Entry, scope launch.Scope, inSpec, online bool) (err error) {
	if inSpec {
		e.Args = append(e.Args, "--file", scope.Spec.Path)
	}
	if engineHost := cmp.Or(scope.Host, os.Getenv("DOCKER_HOST")); engineHost != "" {
		e.Args = append(e.Args, "--host", engineHost)
	}
	e.Env = settings(online || scope.InCluster())
	if scope.InCluster() { // for kubectl, and the plugins that it runs
		for _, name := range []string{"KUBECONFIG", "PATH"} {
			if value := os.Getenv(name); value != "" {
				e.Env[name] = value
			}
		}
	}
	e.Command, err = launcherPath()
	return err
}

// warnOfSharing says once what an entry that names nothing of this machine relies on.
var warnOfSharing sync.Once

// share names nothing of this machine, for a file that a team has in common. spec is the path below the project.
func share(e *clients.Entry, scope launch.Scope, client clients.Client, spec string) {
	e.Command, spec = "mcp-box", strings.TrimPrefix(spec, "/")
	if client.NamesProject() {
		spec = clients.ProjectFolder + "/" + spec
	}
	e.Args = append(e.Args, "--file", spec)
	warnOfSharing.Do(func() {
		if _, err := exec.LookPath(e.Command); err != nil {
			ui.Warnf("an entry in a project's file runs mcp-box by name, and it is not on your PATH; put it there")
		}
		if scope.Host != "" || os.Getenv("DOCKER_HOST") != "" {
			ui.Warnf("an entry in a project's file names no engine; the client must have DOCKER_HOST, or use a Docker context")
		}
	})
}

// settings are the variables that changed where this launcher looks for things.
func settings(online bool) map[string]string {
	names := []string{
		"XDG_STATE_HOME", "XDG_CONFIG_HOME", "MCP_BOX_REGISTRY", "MCP_BOX_FLAKE", "MCP_BOX_NIXPKGS",
		"DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH",
	}
	if os.Getenv("MCP_BOX_NIXPKGS") != "" {
		names = append(names, "NIX_CONFIG")
	}
	if online {
		names = append(names, "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy")
	}
	env := map[string]string{}
	for _, name := range names {
		value := os.Getenv(name)
		if strings.EqualFold(name, "HTTPS_PROXY") && strings.Contains(value, "@") ||
			name == "NIX_CONFIG" && strings.Contains(value, "access-tokens") {
			ui.Warnf("$%s holds a credential, so it is left out; "+
				"add it to the entry's env if the client does not pass it on", name)
		} else if value != "" {
			env[name] = value
		}
	}
	return env
}

// launcherPath prefers the name that we were started by, since a link in a
// profile outlasts an upgrade and the file it points to does not.
func launcherPath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if found, err := exec.LookPath(os.Args[0]); err == nil {
		found, _ = filepath.Abs(found)
		a, errA := os.Stat(found)
		b, errB := os.Stat(self)
		if errA == nil && errB == nil && os.SameFile(a, b) {
			self = found
		}
	}
	if policy.Within(self, "/nix/store") {
		ui.Warnf("the entry names a path that Nix may collect; " +
			"install mcp-box with nix profile or a module, and run this again")
	}
	return self, nil
}
