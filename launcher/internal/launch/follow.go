package launch

import (
	"slices"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/atomicfile"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/session"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// declaration lets a session follow the server's entry in the spec. A change counts
// as it would at a start: read past the same checks, and only once it is approved.
func (t *Target) declaration() session.Declaration {
	if t.Entry.Name == "" {
		return session.Declaration{}
	}
	path, seen, applied := t.Spec.Path, "", t.Entry.Grants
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
			// A sandbox that can write the file must not be able to hold off a revocation by spoiling it.
			if f = t.Spec.LastApproved(); f == nil {
				return policy.Grants{}, false
			}
		}
		entry, present := f.Server(t.Server)
		if !present || entry.Source != t.Entry.Source {
			entry.Grants = policy.Grants{Network: string(policy.None)}
		} else if holdsMore(t.Entry.Grants, entry.Grants) {
			wanted := entry.Grants.Flags()
			if entry.Grants = noWider(entry.Grants, applied); !slices.Equal(wanted, entry.Grants.Flags()) {
				ui.Warnf("the sandbox of %s has a folder, variable or secret that the spec has changed, "+
					"so it gets no new host until it restarts", t.Server)
			}
		}
		applied = entry.Grants
		return applied, true
	}
	if atomicfile.InNixStore(path) {
		return session.Declaration{Path: path} // which grant cannot edit
	}
	return session.Declaration{Path: path, GrantCommand: shellquote.Join(command...), Changed: changed}
}

// holdsMore reports whether a sandbox has files or secrets that the spec has since taken away.
func holdsMore(started, now policy.Grants) bool {
	held := func(g policy.Grants) []string {
		return policy.Grants{
			Workspace: g.Workspace, Project: g.Project, Mounts: g.Mounts, Secrets: g.Secrets, EnvFiles: g.EnvFiles,
			Headers: g.Headers, Env: g.Env, State: g.State, AllowGitWrite: g.AllowGitWrite, UnsafeMount: g.UnsafeMount,
		}.Lines()
	}
	return !slices.Equal(started.Hide, now.Hide) || !slices.Equal(started.SecretsFor, now.SecretsFor) ||
		slices.ContainsFunc(held(started), func(line string) bool { return !slices.Contains(held(now), line) })
}

// noWider drops the hosts that are new: the user never approved them beside what the sandbox holds.
func noWider(now, before policy.Grants) policy.Grants {
	now.AllowHosts = slices.DeleteFunc(slices.Clone(now.AllowHosts), func(host string) bool {
		return !slices.Contains(before.AllowHosts, host)
	})
	if now.Network != string(policy.None) && now.Network != before.Network || now.Profile != before.Profile {
		now.Network, now.AllowHosts = string(policy.None), nil
	}
	return now
}
