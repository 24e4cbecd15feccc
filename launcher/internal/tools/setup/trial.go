// Package setup changes which servers a user has: add, remove and grant, and what import shares with them.
package setup

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/tools/try"
)

// standIn is the value of a variable that only the client can give.
const standIn = "not-known-until-the-client-starts"

// Try starts a server that is in a spec, or is about to be, and returns how many tools it lists.
// project is the client's, or empty for a server that will serve many.
func Try(ctx context.Context, engineHost, specPath string, s spec.Server, project string) (tools int, err error) {
	scope := launch.NewScope(engineHost)
	if _, missing := os.Lstat(specPath); missing == nil {
		if scope, err = launch.Open(specPath, engineHost); err != nil {
			return 0, err
		}
	}
	request := launch.Request{Server: s.Source.String(), Grants: s.Grants, Words: s.Args, Exec: s.Exec, MCP: true}
	request.Grants.State = false // which is kept under the name that it does not have yet
	if _, present := scope.Spec.Server(s.Name); present {
		request = launch.Request{Server: s.Name, MCP: true}
		if scope.Lock != nil && scope.Lock.Servers[s.Name].Source == "" { // an interrupted run has yet to pin it
			scope.Lock = nil
		}
	} else {
		scope.Beside, scope.Spec, scope.Lock = scope.Spec, nil, nil
	}
	if request.ProjectDir = project; project == "" && s.Grants.Project != "" {
		var remove func()
		if request.ProjectDir, remove, err = launch.EmptyProject(); err != nil {
			return 0, err
		}
		defer remove()
	}
	lookUp := scope.Machine.LookupEnv
	scope.Machine.LookupEnv = func(name string) (string, bool) {
		value, set := lookUp(name)
		needed := func(word string) bool {
			return strings.HasSuffix(word, "=env:"+name) || strings.Contains(word, "${mcp-box:"+name+"}")
		}
		if value == "" && slices.ContainsFunc(slices.Concat(s.Grants.Secrets, s.Args), needed) {
			return standIn, true
		}
		return value, set
	}
	t, err := scope.Target(request)
	if err != nil {
		return 0, err
	}
	p, err := t.Prepare(ctx)
	if err != nil {
		return 0, err
	}
	defer p.Close()
	client, err := try.Connect(ctx, p.Config)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	listed, err := client.Tools(ctx)
	return len(listed), err
}

// LoginAdvice is what the user has to run for a server whose trial asked for a login.
func LoginAdvice(f *spec.File, name string) string {
	advice := "mcp-box login " + name + f.Flag()
	if f.Lock != nil {
		advice += " && mcp-box lock" + f.Flag()
	}
	return advice
}
