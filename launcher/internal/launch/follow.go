package launch

import (
	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/atomicfile"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/session"
)

// declaration lets a session follow the server's entry in the spec. A change counts
// as it would at a start: read past the same checks, and only once it is approved.
func (t *Target) declaration() session.Declaration {
	if t.Entry.Name == "" {
		return session.Declaration{}
	}
	path, seen := t.Spec.Path, ""
	command := []string{"mcp-box", "grant", t.Server}
	if path != spec.DefaultPath() {
		command = append(command, "-f", path)
	}
	changed := func() (policy.Grants, bool) {
		now := t.Spec.Stamp()
		if now == seen {
			return policy.Grants{}, false
		}
		seen = now
		f, err := spec.Load(host.Describe(t.Host), path)
		if err != nil || f.Approved() != nil {
			return policy.Grants{}, false
		}
		entry, present := f.Server(t.Server)
		return entry.Grants, present && entry.Source == t.Entry.Source
	}
	if atomicfile.InNixStore(path) {
		return session.Declaration{Path: path} // which grant cannot edit
	}
	return session.Declaration{Path: path, GrantCommand: shellquote.Join(command...), Changed: changed}
}
