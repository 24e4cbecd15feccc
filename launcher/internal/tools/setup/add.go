package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/catalog"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/config/specedit"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
	"github.com/lowcache/mcp-box/launcher/internal/tools/entry"
	"github.com/lowcache/mcp-box/launcher/internal/tools/review"
	"github.com/lowcache/mcp-box/launcher/internal/tools/try"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// AddRequest is a server to add, as the command line has it.
type AddRequest struct {
	launch.Request
	Name, Spec, Host string
	Clients          []clients.Client
	Project          string // the folder whose clients' files are meant; empty for the user's
	// AskSecret asks the user for a value. It is nil if there is no one to ask.
	AskSecret func(key string) (string, error)
}

// A ClientFile is one that a command changes. Its JSON form is public.
type ClientFile struct {
	Client string `json:"client"`
	Path   string `json:"path"`
	Entry  string `json:"entry"`
	Backup string `json:"backup,omitempty"`

	client clients.Client
	entry  clients.Entry
}

// An Addition is what adding a server would do.
type Addition struct {
	Entry specedit.Entry
	Known catalog.Entry // empty unless the catalog has it
	Files []ClientFile
	Notes []string
	// NeedsLogin means that Apply could not list its tools yet. Login is what the user has to run then.
	NeedsLogin bool
	Login      string
	Untried    bool // see ErrUntried

	request AddRequest
	scope   launch.Scope
	edit    *specedit.Edit
	server  spec.Server
	secrets Secrets
}

// PlanAdd checks all that it can without an engine, and changes nothing.
func PlanAdd(r AddRequest) (a *Addition, err error) {
	a = &Addition{request: r, scope: launch.NewScope(r.Host), secrets: Secrets{}, Files: []ClientFile{}}
	if err := a.propose(); err != nil {
		return nil, ui.Usagef("%w", err)
	}
	if a.edit, err = specedit.Open(a.scope.Machine, r.Spec); err != nil {
		return nil, err
	}
	old, present := a.edit.Before.Server(a.Entry.Name)
	if present && r.Server == a.Entry.Name && r.Grants.Flags() == nil && r.Words == nil {
		a.Entry, err = specedit.EntryOf(old), a.edit.Before.Approved() // only more clients are wanted
	} else if err = a.edit.Check(); err == nil {
		// An entry that has no stand-ins stays the same server when it is added again.
		err = a.completeVariables(!present || old.Grants.SecretsFor != nil)
	}
	if err != nil {
		return nil, err
	}
	a.Entry.Grants.Lazy = a.Entry.Grants.Lazy || !present || old.Grants.Lazy
	a.Entry.Grants.Undo = a.Entry.Grants.Undo || old.Grants.Undo
	if !present && !a.Entry.Grants.Undo {
		var note string
		if a.Entry.Grants.Undo, note = ProposeUndo(a.Entry.Grants); note != "" {
			a.Notes = append(a.Notes, note)
		}
	}
	if a.Entry = Portable(a.Entry, r.Spec); present && !a.Entry.Equal(specedit.EntryOf(old)) {
		return nil, ui.Usagef("%s already has a different server called %s; change it with mcp-box grant, "+
			"or give this one a --name", r.Spec, a.Entry.Name)
	} else if !present {
		if err := a.edit.Add(a.Entry); err != nil {
			return nil, ui.Usagef("cannot add %s to %s: %w", a.Entry.Name, r.Spec, err)
		}
	}
	a.scope.Spec = &spec.File{Path: r.Spec, Servers: a.edit.Servers}
	a.server, _ = a.scope.Spec.Server(a.Entry.Name)
	t, err := a.scope.Target(launch.Request{Server: a.Entry.Name, ProjectDir: r.ProjectDir})
	if err != nil {
		return nil, err
	}
	for _, client := range r.Clients {
		if err := a.planClient(t, client); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (a *Addition) propose() error {
	r := a.request
	word, grants := r.Server, r.Grants.MapPaths(func(_, path string) string { return state.Absolute(path) })
	grants.Base = kinds.MapBase(grants.Base, state.Absolute)
	named, inCatalog := catalog.Named(word)
	if inCatalog {
		word = named.Server
	}
	source, err := kinds.Parse(word, catalog.Names()...)
	if err != nil {
		if f, _ := spec.Load(a.scope.Machine, r.Spec); slices.Contains(f.Names(), word) {
			a.Entry.Name = word
			return nil
		}
		return err
	}
	source = source.MapPaths(state.Absolute)
	a.Entry = specedit.Entry{Server: source.String(), Args: r.Words, Exec: r.Exec, Grants: grants}
	d := source.Describe()
	if err := checkNoKeyWrittenOut(d.URL, grants.Headers); err != nil {
		return err
	}
	known, found := catalog.Of(source)
	switch {
	case found:
		a.Known, a.Entry.Grants = known, known.Propose(source, grants)
		if len(r.Words) == 0 && !r.Exec && d.Kind+":" == known.Server[:len(d.Kind)+1] {
			a.Entry.Args = known.Arguments(a.Entry.Grants)
		}
		if known.Note != "" {
			a.Notes = append(a.Notes, known.Note)
		}
	case d.Builtin && d.Network == policy.None && grants.Workspace+grants.Project == "" && grants.Mounts == nil && !a.scope.InCluster():
		a.Entry.Grants.Project = map[bool]string{true: "ro", false: "rw"}[grants.Profile == "readonly"]
	}
	a.Entry.Name = cmp.Or(r.Name, known.Name, strings.Trim(fmt.Sprintf("%.64s", state.Slug(d.ShortName)), "._-"))
	if _, err := kinds.Parse(a.Entry.Name); err == nil && !d.Builtin && r.Name == "" {
		a.Entry.Name += "-" + d.Kind // or it would hide the bundled server
	}
	return nil
}

// completeVariables finds what the catalog says that the server cannot do without, and the hosts that its settings name.
func (a *Addition) completeVariables(withStandIns bool) error {
	g, name := &a.Entry.Grants, a.Entry.Name
	for _, key := range slices.Sorted(maps.Keys(a.Known.Settings)) {
		if v := a.Known.Settings[key]; v.Required && !catalog.Sets(*g, key) && g.EnvFiles == nil {
			return ui.Usagef("%s needs %s (%s); add -e %[2]s=VALUE", name, key, cmp.Or(v.About, "a setting"))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(a.Known.Secrets)) {
		inArgs := slices.ContainsFunc(a.Known.Args, func(arg string) bool { return strings.Contains(arg, "${"+key+"}") })
		switch _, noFile := os.Stat(SecretFile(name, key)); {
		case !a.Known.Secrets[key].Required || catalog.Sets(*g, key) || g.EnvFiles != nil:
		case inArgs && len(a.request.Words) > 0: // which take the place of the catalog's
		case noFile == nil:
			g.Secrets = append(g.Secrets, key+"=file:"+SecretFile(name, key))
		case a.request.AskSecret == nil:
			return ui.Usagef("%s needs the secret %s; add --secret %[2]s=file:PATH, or run this in a terminal", name, key)
		default:
			value, err := a.request.AskSecret(key)
			if err != nil {
				return err
			}
			a.secrets[key] = value
		}
	}
	g.Secrets = append(g.Secrets, a.secrets.Grants(name)...)
	c := a.configured()
	a.grantNamedHosts(c.Settings)
	if withStandIns {
		c.Grants = *g
		c.AddEnvFiles(a.scope.Machine)
		grants, notes := c.StandIns()
		g.SecretsFor, a.Notes = append(g.SecretsFor, grants...), append(a.Notes, notes...)
	}
	return checkStandIns(a.Entry.Server, *g)
}

func (a *Addition) configured() Configured {
	g, settings := &a.Entry.Grants, maps.Clone(a.secrets)
	c := Configured{Known: a.Known, Args: a.Entry.Args, Settings: settings}
	for i, arg := range a.Entry.Args {
		settings[fmt.Sprint(i)] = arg
	}
	p, _, _ := policy.Resolve(policy.Request{Flags: *g}) // whoever adds the entry reports what is wrong
	for _, v := range p.Variables {
		if v.Secret {
			c.Secrets = append(c.Secrets, v.Name)
		}
		if v.Kind == policy.Literal {
			settings[v.Name] = v.Ref
		} else if v.Kind == policy.FromFile && settings[v.Name] == "" {
			if file, err := a.scope.Machine.Open(admit.Input{Kind: admit.SecretFile, Path: v.Ref}); err == nil {
				text, _ := file.ReadText(1 << 16)
				settings[v.Name] = strings.TrimSpace(text)
			}
		}
	}
	return c
}

func (a *Addition) grantNamedHosts(settings map[string]string) {
	g := &a.Entry.Grants
	if g.Network != "" && g.Network != string(policy.Public) || g.Profile != "" {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if n, found := HostOfSetting(key, settings); found && n.Alias == "" && !policy.Covers(g.AllowHosts, n.Grant) {
			g.AllowHosts = append(g.AllowHosts, n.Grant)
		}
	}
}

func (a *Addition) planClient(t *launch.Target, client clients.Client) error {
	path, err := client.Path(map[bool]string{true: "user", false: "project"}[a.request.Project == ""])
	if err != nil {
		return ui.Usagef("%w", err)
	}
	e, err := entry.For(t, client, a.request.Project)
	if err = cmp.Or(err, clients.CheckInProject(path, a.request.Project)); err != nil {
		return err
	}
	present, _ := client.Read(path) // there may be no file yet
	if slices.ContainsFunc(present, func(old clients.Existing) bool {
		return old.Name == e.Name && (!old.RunsLauncher() || !starts(old.Args, a.Entry.Name, a.request.Spec, a.request.Project))
	}) {
		a.Notes = append(a.Notes, fmt.Sprintf("the entry %s in %s runs another server, and will be replaced", e.Name, path))
	}
	a.Files = append(a.Files, ClientFile{Client: client.Name, Path: path, Entry: e.Name, client: client, entry: e})
	return client.Check(path, []clients.Entry{e})
}

// Apply starts the server, and only if it lists its tools or asks for a login writes the spec and the clients' files.
func (a *Addition) Apply(ctx context.Context) (tools int, err error) {
	undo, err := a.secrets.Write(a.Entry.Name)
	if err == nil {
		tools, err = Try(ctx, a.request.Host, a.request.Spec, a.server, cmp.Or(a.request.ProjectDir, a.request.Project))
	}
	names := []string{a.Entry.Name}
	a.NeedsLogin, a.Untried = errors.Is(err, try.ErrLogin), errors.Is(err, ErrUntried)
	if a.NeedsLogin || a.Untried {
		names, err = nil, nil
	}
	var saved *spec.File
	if err == nil {
		saved, err = a.edit.Save(a.scope.Machine)
	}
	if err != nil {
		undo()
		return 0, fmt.Errorf("%s was not added: %w", a.Entry.Name, err)
	}
	if a.Untried {
		WarnUntried(saved, a.Entry.Name)
	}
	a.Login = LoginAdvice(saved, a.Entry.Name)
	if err := review.LockAlso(ctx, a.request.Host, saved, names...); err != nil {
		return 0, err
	}
	for i, f := range a.Files {
		if a.Files[i].Backup, err = f.client.Write(f.Path, []clients.Entry{f.entry}); err != nil {
			return 0, err
		}
	}
	return tools, nil
}
