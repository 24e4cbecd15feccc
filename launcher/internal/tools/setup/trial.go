// Package setup changes which servers a user has: add, remove and grant, and what import shares with them.
package setup

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/tools/try"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// standIn is the value of a variable that only the client can give.
const standIn = "not-known-until-the-client-starts"

// ErrUntried means that a remote server was not asked, since a made-up key would only be turned down.
var ErrUntried = errors.New("it was not tried, since its key is not known here")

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
	request.Grants.Undo = false  // since nothing is called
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
	lookUp, madeUp := scope.Machine.LookupEnv, false
	scope.Machine.LookupEnv = func(name string) (string, bool) {
		value, set := lookUp(name)
		needed := func(word string) bool {
			return strings.HasSuffix(word, "=env:"+name) || strings.Contains(word, "${mcp-box:"+name+"}")
		}
		if value == "" && slices.ContainsFunc(slices.Concat(s.Grants.Secrets, s.Args), needed) {
			madeUp = true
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
	if madeUp && t.Policy.Remote.URL != "" {
		return 0, ErrUntried
	}
	client, err := try.Connect(ctx, p.Config)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	listed, err := client.Tools(ctx)
	return len(listed), err
}

// WarnUntried is for a server that has been saved after ErrUntried.
func WarnUntried(f *spec.File, name string) {
	advice := "mcp-box tools " + name
	if f.Lock != nil {
		advice = "mcp-box lock"
	}
	ui.Warnf("%s: %v; with its variable set, run %s%s", name, ErrUntried, advice, f.Flag())
}

// LoginAdvice is what the user has to run for a server whose trial asked for a login.
func LoginAdvice(f *spec.File, name string) string {
	advice := "mcp-box login " + name + f.Flag()
	if f.Lock != nil {
		advice += " && mcp-box lock" + f.Flag()
	}
	return advice
}
