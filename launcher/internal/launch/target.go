// Package launch puts the parts together: from a SERVER word and its grants, by
// way of its source and admit, to a plan and a backend that a session can start.
//
// Scope.Target does every check that needs no engine, so that a mistake costs no
// build or pull. The methods of Target do the slow part.
package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/config/catalog"
	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// A Scope is where names are looked up, and the machine and engine that they run on.
type Scope struct {
	Spec    *spec.File // nil if there is none
	Lock    *lock.File // nil if there is none, or it is to be ignored
	Beside  *spec.File // with no Spec, one whose files and secrets are kept from the server all the same
	Host    string     // the --host flag
	Machine *admit.Host
	// Private are further files to keep from every server, such as those of serve's tokens.
	Private []admit.Input
}

// NewScope returns a scope with no spec.
func NewScope(engineHost string) Scope {
	return Scope{Host: engineHost, Machine: host.Describe(engineHost)}
}

// Open reads the spec at path, or the default one, and its lock.
func Open(path, engineHost string) (s Scope, err error) {
	s = NewScope(engineHost)
	err = s.load(path)
	return s, err
}

func (s *Scope) load(path string) error {
	f, err := spec.Load(s.Machine, path)
	if err != nil {
		return err
	}
	return s.use(f)
}

func (s *Scope) use(f *spec.File) (err error) {
	if s.Spec, s.Lock = f, nil; f != nil && f.Lock != nil {
		s.Lock, err = lock.Parse(f.LockPath(), f.Lock)
	}
	return err
}

// Request is a server as the command line asks for it.
type Request struct {
	Server string
	Grants policy.Grants
	Words  []string
	Exec   bool
	// ProjectDir is the folder for --project. Without it, the server is checked and has no project.
	ProjectDir string
	MCP        bool   // a command's streams carry MCP
	Token      string // names the bearer that it runs for, who has a state of their own
}

// A Target is one server, with all that the spec, the lock and the command line say of it.
type Target struct {
	Scope
	Request // with its paths made absolute
	Source  source.Source
	Base    source.Source // nil unless the user chose one
	Entry   spec.Server   // empty unless the server is the spec's
	Pin     lock.Pin      // empty without a lock
	Policy  policy.Policy // as it would be without labels

	relocking bool
	asked     admit.Request
	draft     *admit.Draft
}

// Target returns a server that has passed every check that needs no engine. It
// does not ask whether the spec is approved: whatever uses the engine does.
func (s Scope) Target(req Request) (*Target, error) {
	t, err := s.Lookup(req)
	if err == nil {
		err = t.checkForCluster()
	}
	if err == nil && t.Policy.Project.Value != "" && strings.Contains(req.ProjectDir, "${") {
		err = errors.New("the client has no project open, and this server works on one; open a folder in the client")
	}
	if err == nil {
		err = t.findProject()
	}
	if err == nil {
		err = t.pinTools() // again, now that every path is known
	}
	if err == nil {
		err = t.checkPrivate()
	}
	if err == nil && t.Policy.UnsafeMount.Value {
		err = t.hideLogins()
	}
	if err == nil {
		t.draft, err = admit.Check(s.Machine, t.asked)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Lookup is Target without a look at the folders to mount, which need not exist
// yet. Its result can be fetched, and cannot be run.
func (s Scope) Lookup(req Request) (t *Target, err error) {
	t = &Target{Scope: s, Request: req}
	t.Grants = req.Grants.MapPaths(func(_, path string) string { return state.Absolute(path) })
	t.Grants.Base = kinds.MapBase(t.Grants.Base, state.Absolute)
	if err := t.findSource(); err != nil {
		return nil, err
	}
	if t.Exec && len(t.Words) == 0 {
		return nil, ui.Usagef("--exec needs a command; put it after --")
	}
	t.asked = admit.Request{
		Server: t.Server, Spec: t.Entry.Grants, Flags: t.Grants, Confined: t.Spec.Confinement(t.Entry),
		ProjectDir: req.ProjectDir, StateHome: state.Path(state.Servers, t.StateName()+tokenSuffix(req.Token)),
		Inputs:     slices.Concat(cmp.Or(t.Spec, t.Beside).Inputs(), t.Source.Describe().Inputs),
		Neighbours: t.neighbours, URL: t.Source.Describe().URL,
	}
	if err := t.findPin(); err != nil {
		return nil, err
	}
	if t.Policy, _, err = t.asked.Policy(admit.Program{}); err != nil {
		return nil, ui.Usagef("%w", err)
	}
	if t.Base, err = kinds.ParseBase(t.Policy.Base.Value); err != nil {
		return nil, ui.Usagef("--base: %w", err)
	}
	if _, err := admit.CheckStandIns(t.Policy); err != nil {
		return nil, ui.Usagef("%w", err)
	}
	return t, cmp.Or(t.checkOptions(), t.asked.Confined.Check())
}

// checkOptions refuses the flags that mean nothing to this kind of server.
func (t *Target) checkOptions() error {
	if (t.Grants.Lazy || t.Grants.Idle != "") && !t.SpeaksMCP() {
		return ui.Usagef("--lazy and --idle are for servers, and this is a command; drop them, or add --mcp if it is one")
	}
	if words, _ := t.words(); t.Policy.Remote.URL != "" && len(words) > 0 {
		return ui.Usagef("a url: server takes no arguments or command; give it headers with --header")
	}
	for _, o := range []struct {
		flag   string
		given  bool
		takers string
	}{
		{"install-scripts", t.Policy.InstallScripts.Value, "npm:, pypi: and script:"},
		{"with", len(t.Policy.With) > 0, "npm:, pypi: and script:"},
		{"program", t.Policy.Program.Value != "", "npm:, pypi:, script: and nix:"},
		{"base", t.Base != nil, "bundled, npm:, pypi: and script:"},
	} {
		if o.given && !slices.Contains(t.Source.Describe().Takes, o.flag) {
			return ui.Usagef("--%s is only for %s servers, and %s is not one; drop it", o.flag, o.takers, t.Server)
		}
	}
	return nil
}

// checkForCluster refuses what is on this machine, before anything is fetched or made.
func (t *Target) checkForCluster() error {
	d := t.Source.Describe()
	switch {
	case !t.InCluster():
		return nil
	case !d.Builtin && d.URL == "" && d.Kind != "image" || t.Base != nil:
		p := t.Policy
		parts := policy.Grants{Base: p.Base.Value, Program: p.Program.Value, InstallScripts: p.InstallScripts.Value}
		parts.With = source.Request{Policy: p}.With()
		return ui.Usagef("%s is put together on this machine, and a pod needs all of it in one image; make that on Docker "+
			"with mcp-box build %s --push REF, and run image:REF", t.Server, shellquote.Join(append([]string{t.Source.String()}, parts.Flags()...)...))
	}
	if err := admit.CheckForCluster(t.Policy); err != nil {
		return ui.Usagef("%w", err)
	}
	return nil
}

// UnfitForCluster says why each of the spec's servers that could not run as a pod cannot. It is empty outside a cluster.
func (s Scope) UnfitForCluster() (reasons []error) {
	if !s.InCluster() {
		return nil
	}
	for _, name := range s.Spec.Names() {
		t, err := s.Lookup(Request{Server: name})
		if err == nil {
			err = t.checkForCluster()
		}
		if err != nil {
			reasons = append(reasons, fmt.Errorf("%s: %w", name, err))
		}
	}
	return reasons
}

// checkPrivate refuses a mount of one of the launcher's own secrets, which no cover could lie on.
func (t *Target) checkPrivate() error {
	for _, in := range t.Private {
		private, _ := os.Stat(in.Path)
		for _, m := range t.Policy.Mounts {
			if mounted, _ := os.Stat(m.Source); in.Kind == admit.SecretFile && os.SameFile(private, mounted) {
				return fmt.Errorf("refusing to mount %s: it holds a token or the key of this endpoint; drop that mount", m.Source)
			}
		}
	}
	return nil
}

// findProject looks for the folder that a local server runs from, once.
func (t *Target) findProject() (err error) {
	if find := t.Source.Describe().Project; find != nil && t.asked.Code == "" {
		t.asked.Code, err = find(t.Machine)
	}
	return err
}

// Each returns what find makes of the named server, or with no name of every server of the spec.
func (s Scope) Each(req Request, find func(Request) (*Target, error)) (targets []*Target, err error) {
	names := []string{req.Server}
	if req.Server == "" {
		names = s.Spec.Names()
	}
	if len(names) == 0 {
		return nil, ui.Usagef("name a server, or a spec with -f; mcp-box list shows the servers")
	}
	for _, req.Server = range names {
		t, err := find(req)
		if err != nil {
			return nil, err
		}
		targets = append(targets, t)
	}
	return targets, nil
}

func (t *Target) findSource() error {
	if entry, inSpec := t.Spec.Server(t.Server); inSpec {
		t.Entry, t.Source = entry, entry.Source
		return nil
	}
	if known, found := catalog.Named(t.Server); found {
		return ui.Usagef("%s is in the catalog, and not yet among your servers; add it with mcp-box add %[1]s, "+
			"or run %s with grants of your own", t.Server, known.Server)
	}
	parsed, err := kinds.Parse(t.Server, t.Spec.Names()...)
	if err != nil {
		return ui.Usagef("%w%s", err, t.Spec.ProjectHint())
	}
	t.Source = parsed.MapPaths(state.Absolute)
	t.Server = t.Source.String()
	return nil
}

// neighbours returns the files that the host reads for itself, and for the spec's other servers.
func (t *Target) neighbours() []admit.Input {
	inputs, f := t.Private, cmp.Or(t.Spec, t.Beside)
	if f == nil {
		return inputs
	}
	for _, other := range f.Servers {
		if other.Name != t.Entry.Name {
			p, _, _ := policy.Resolve(policy.Request{Spec: other.Grants}) // the spec's parser has checked them
			inputs = slices.Concat(inputs, t.Machine.Inputs(p), other.Source.Describe().Inputs)
		}
	}
	return inputs
}

// StateName names the folder that --state gives this server. Versions of one
// server share it; same-named servers of two projects do not.
func (t *Target) StateName() string {
	d := t.Source.Describe()
	switch {
	case t.Entry.Name != "" && !t.Spec.Trusted():
		return fmt.Sprintf("%s@%.12s", t.Server, state.Hash(t.Spec.Path))
	case t.Entry.Name != "" || d.Builtin:
		return t.Server
	}
	return fmt.Sprintf("%s@%.12s", state.Slug(d.ShortName), state.Hash(d.Kind, d.Name))
}

// tokenSuffix has a character that no server's name can have.
func tokenSuffix(token string) string {
	if token == "" {
		return ""
	}
	return "+" + token
}
