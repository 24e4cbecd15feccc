package setup

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/config/specedit"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// A Removal is what taking a server out would do.
type Removal struct {
	Files []ClientFile

	name  string
	scope launch.Scope
	edit  *specedit.Edit
}

// open returns an edit of the scope's spec, which must have the server.
func open(scope launch.Scope, name string) (*specedit.Edit, error) {
	if _, present := scope.Spec.Server(name); !present {
		return nil, ui.Usagef("%s has no server %q; %smcp-box add puts one there, and -f names another spec%s",
			scope.Spec.Path, name, ui.DidYouMean(name, scope.Spec.Names()), scope.Spec.ProjectHint())
	}
	edit, err := specedit.Open(scope.Machine, scope.Spec.Path)
	if err != nil {
		return nil, err
	} else if edit.Before == nil || !bytes.Equal(edit.Before.Text(), scope.Spec.Text()) {
		return nil, fmt.Errorf("%s was changed by something else just now; try again", scope.Spec.Path)
	}
	return edit, edit.Check()
}

// PlanRemove finds the entries that start a spec's server, in the clients' files for the user and the known projects.
func PlanRemove(scope launch.Scope, name string) (r *Removal, err error) {
	r = &Removal{name: name, scope: scope, Files: []ClientFile{}}
	if r.edit, err = open(scope, name); err != nil {
		return nil, err
	}
	if err := r.edit.Remove(name); err != nil {
		return nil, fmt.Errorf("cannot take %s out of %s: %w", name, scope.Spec.Path, err)
	}
	projects := []string{state.Absolute("."), filepath.Dir(scope.Spec.Path)}
	for _, f := range clients.Found() {
		locals, _ := f.Client.LocalProjects(f.Path) // the loop below reports what is wrong with the file
		projects = append(projects, locals...)
	}
	for _, f := range clients.Found(projects...) {
		entries, err := f.Client.Read(f.Path)
		if err != nil {
			ui.Warnf("%v", err)
		}
		for _, e := range entries {
			if e.RunsLauncher() && starts(e.Args, name, scope.Spec.Path, f.Project) {
				r.Files = append(r.Files, ClientFile{Client: f.Client.Name, Path: f.Path, Entry: e.Name, client: f.Client})
			}
		}
	}
	return r, nil
}

// starts reports whether the launcher's arguments run this server of this spec.
func starts(args []string, name, specPath, project string) bool {
	named := spec.DefaultPath()
	if i := slices.IndexFunc(args, func(arg string) bool { return arg == "-f" || arg == "--file" }); i >= 0 && i+1 < len(args) {
		named = strings.TrimPrefix(args[i+1], "${workspaceFolder}/")
	}
	if project != "" {
		named = spec.Nearest(named, project)
	}
	return len(args) > 1 && args[0] == "run" && args[1] == name && named == specPath
}

// Apply changes the clients first, so that an interruption leaves no entry that cannot start.
func (r *Removal) Apply() (err error) {
	for i, f := range r.Files {
		if r.Files[i].Backup, err = f.client.Remove(f.Path, []string{f.Entry}); err != nil {
			return err
		}
	}
	saved, err := r.edit.Save(r.scope.Machine)
	if err != nil || saved.Lock == nil {
		return err
	}
	locked, err := lock.Parse(saved.LockPath(), saved.Lock)
	if err != nil {
		return err
	}
	delete(locked.Servers, r.name)
	return saved.WriteLock(locked.Bytes())
}
