package launch

import (
	"fmt"
	"path/filepath"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

func (t *Target) findPin() error {
	if t.Entry.Name == "" || t.Lock == nil {
		return nil
	}
	locked, found := t.Lock.Servers[t.Server]
	if !found || !locked.IsOf(t.AsLocked()) {
		return fmt.Errorf("%s does not pin %s as the spec now has it; review the change with mcp-box lock%s",
			t.Spec.LockPath(), t.Server, t.Spec.Flag())
	}
	differs := func(flag, spec string) bool { return flag != "" && flag != spec }
	if len(t.Grants.With) > 0 || differs(t.Grants.Base, t.Entry.Grants.Base) ||
		differs(t.Grants.Program, locked.Program) {
		return ui.Usagef("%s pins what %s runs, which --base, --with and --program would change; "+
			"put them in the spec, and run mcp-box lock%s", t.Spec.LockPath(), t.Server, t.Spec.Flag())
	}
	if t.Source.Describe().Installed && locked.Tree == nil && locked.Python == nil {
		return fmt.Errorf("%s has no package tree for %s; run mcp-box lock%s", t.Spec.LockPath(), t.Server, t.Spec.Flag())
	}
	t.Pin = locked.Pin()
	return t.pinTools()
}

func (t *Target) pinTools() (err error) {
	if t.Entry.Name != "" && t.Lock != nil {
		t.asked.Tools, err = t.Lock.Servers[t.Server].Pinned(t.Paths())
	}
	return err
}

// Paths returns the folders that the server sees at their paths on this machine.
func (t *Target) Paths() (paths lock.Paths) {
	if project, granted := t.Policy.ProjectMount(); granted {
		paths = append(paths, lock.Path{Name: "project", Here: project.Target})
	}
	if t.asked.Code != "" {
		paths = append(paths, lock.Path{Name: "script", Here: t.asked.Code})
	}
	for i, grant := range t.Entry.Grants.Mounts {
		m, _ := policy.ParseMount(grant) // the spec's parser has checked it
		expanded := grant != t.Entry.WrittenGrants.Mounts[i]
		if expanded && m.Target == filepath.Clean(m.Source) {
			paths = append(paths, lock.Path{Name: fmt.Sprint("mount-", i+1), Here: m.Target})
		}
	}
	return paths
}

// AsLocked returns the words of the spec that a lock of this server is tied to.
func (t *Target) AsLocked() lock.Server {
	g := t.Entry.WrittenGrants
	return lock.Server{Source: t.Entry.Written, Base: g.Base, With: g.With, Program: g.Program}
}

// Relock has a server that is being locked again keep each part of an earlier pin that still fits.
func (t *Target) Relock(old lock.Pin) { t.Pin, t.relocking = old, true }
