// Package launch turns a SERVER word and its grants into a sandbox to start.
//
// New does every check that needs no engine, so that a mistake costs no build
// or pull. Prepare does the slow part.
package launch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/image"
	"github.com/lowcache/mcp-box/launcher/internal/source/npm"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Catalog is where names are looked up, and the engine that they run on.
type Catalog struct {
	Spec *spec.File // nil if there is none
	Lock *lock.File // nil if there is none, or it is to be ignored
	Host string     // the --host flag

	fetchOnly bool // nothing will be mounted, so the mounts need not exist yet
}

// Open reads the spec at path, or the default one, and its lock.
func Open(path, engineHost string) (c Catalog, err error) {
	c.Host = engineHost
	if c.Spec, err = spec.Load(path); err == nil && c.Spec != nil && c.Spec.Lock != nil {
		c.Lock, err = lock.Parse(c.Spec.LockPath(), c.Spec.Lock)
	}
	return c, err
}

// Request is a server as the command line asks for it.
type Request struct {
	Server string
	Grants policy.Grants
	Words  []string
	Exec   bool
}

// MayBeCommand reports whether the words would run in a bundled server's place.
func (r Request) MayBeCommand() bool {
	return r.Exec || len(r.Words) > 0 && !strings.Contains(r.Server, ":") && startsCommand(r.Words[0])
}

func startsCommand(word string) bool {
	return !strings.HasPrefix(word, "-") && word != policy.WorkspaceDir
}

// Target is a server that has passed every check that needs no engine.
type Target struct {
	Catalog
	Request // with its paths made absolute
	Source  image.Source
	Entry   spec.Server  // empty unless the server is the spec's
	Pin     *lock.Server // nil without a lock

	request admit.Request
	draft   *admit.Draft
	policy  policy.Policy // as it would be without labels
	tree    npm.Tree      // the package tree to install, if not the newest
}

// Target checks a request. It does not ask whether the spec is approved: Prepare does.
func (c Catalog) Target(req Request) (*Target, error) {
	t := &Target{Catalog: c, Request: req}
	t.Grants = req.Grants.MapPaths(func(_, path string) string { return host.Absolute(path) })
	if err := t.findSource(); err != nil {
		return nil, err
	}
	if t.Exec && len(t.Words) == 0 {
		return nil, ui.Usagef("--exec needs a command; put it after --")
	}
	var err error
	t.request = admit.Request{
		Server: t.Server, Spec: t.Entry.Grants, Flags: t.Grants, Confined: t.Spec.Confinement(t.Entry),
		StateDir: state.Path(state.Servers, t.StateName()),
	}
	if t.Pin != nil {
		if t.request.Tools, err = t.Pin.Pinned(); err != nil {
			return nil, err
		}
	}
	if t.policy, _, err = t.request.Policy(nil, false); err != nil {
		return nil, ui.Usagef("%w", err)
	}
	if t.fetchOnly {
		err = t.request.Confined.Check()
	} else {
		t.draft, err = admit.Check(t.Machine(), t.request)
	}
	if err != nil {
		return nil, err
	}
	if t.policy.InstallScripts.Value && t.Source.Kind != image.Package {
		return nil, ui.Usagef("--install-scripts is only for npm: servers; drop it")
	}
	return t, nil
}

func (t *Target) findSource() (err error) {
	var inSpec bool
	if t.Entry, inSpec = t.Spec.Server(t.Server); !inSpec {
		if t.Source, err = image.Parse(t.Server, t.Spec.Names()...); err != nil {
			return ui.Usagef("%w", err)
		} else if t.Source.Kind == image.Archive {
			t.Source.Ref = host.Absolute(t.Source.Ref)
			t.Server = t.Source.String()
		}
		return nil
	}
	if t.Source = t.Entry.Source; t.Lock == nil {
		return nil
	}
	pin, locked := t.Lock.Servers[t.Server]
	if !locked || pin.Source != t.Entry.Written {
		return fmt.Errorf("%s does not pin %s as the spec now has it; review the change with mcp-box lock", t.Spec.LockPath(), t.Server)
	}
	if t.Pin, t.tree = &pin, pin.Tree; t.Source.Kind == image.Package && t.tree == nil {
		return fmt.Errorf("%s has no package tree for %s; run mcp-box lock", t.Spec.LockPath(), t.Server)
	}
	return nil
}

// isCommand says whether words run in the server's place.
func (t *Target) isCommand(words []string, exec bool) bool {
	return exec || t.Source.Kind == image.Bundled && len(words) > 0 && startsCommand(words[0])
}

// words returns the spec's arguments and the command line's, or the command that replaces them.
func (t *Target) words() (words []string, command bool) {
	if t.isCommand(t.Words, t.Exec) && !t.Entry.Exec || t.Exec {
		return t.Words, true
	}
	return slices.Concat(t.Entry.Args, t.Words), t.isCommand(t.Entry.Args, t.Entry.Exec)
}

// Relayed reports whether the streams carry MCP. A command's do not, unless a
// spec declares it as the server, or it comes with tool rules or a lock.
func (t *Target) Relayed() bool {
	words, command := t.words()
	fromSpec := len(words) > len(t.Words)
	return !command || hasRules(t.Grants) || fromSpec && (t.Entry.Exec || t.specRestrictsTools())
}

func hasRules(g policy.Grants) bool { return len(g.AllowTools)+len(g.DenyTools) > 0 }

func (t *Target) specRestrictsTools() bool { return hasRules(t.Entry.Grants) || t.Pin != nil }

// StateName names the folder that --state gives this server. Versions of one
// server share it; same-named servers of two projects do not.
func (t *Target) StateName() string {
	switch {
	case t.Entry.Name != "" && !t.Spec.Trusted():
		return fmt.Sprintf("%s@%.12s", t.Server, state.Hash(t.Spec.Path))
	case t.Entry.Name != "" || t.Source.Kind == image.Bundled:
		return t.Server
	}
	return fmt.Sprintf("%s@%.12s", state.Slug(t.Source.ShortName()), state.Hash(string(t.Source.Kind), t.Source.Name()))
}
