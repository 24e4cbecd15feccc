package admit

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// checkMounts resolves the links in p's mounts and refuses the unsafe ones.
func (d *Draft) checkMounts(p *policy.Policy) error {
	for i := range p.Mounts {
		m := &p.Mounts[i]
		t, err := d.follow(m.Source)
		if err != nil {
			return fmt.Errorf("cannot mount %s: %w; check the path", m.Source, err)
		}
		if t.real != m.Source {
			m.Given, m.Source = m.Source, t.real
		}
	}
	// A spec's server may open a protected path of one project. In the others, it has no such mount.
	project, _ := p.ProjectMount()
	p.Mounts = slices.DeleteFunc(slices.Clone(p.Mounts), func(m policy.Mount) bool {
		elsewhere := p.Project.Value != "" && (project.Source == "" || !policy.Within(m.Source, project.Source))
		return elsewhere && m.Role == policy.RoleMount && m.From == policy.Spec && m.Writable && m.Source == m.Target &&
			!p.UnsafeMount.Value && !reopens(*p, m) && decideProtectedSource(m.Source, p.Protect.Value).Refused()
	})
	for i := range p.Mounts {
		m := &p.Mounts[i]
		decision := d.host.DecideMount(m.Source, m.Writable)
		if !decision.Refused() && m.Writable && !reopens(*p, *m) {
			decision = decideProtectedSource(m.Source, p.Protect.Value)
		}
		if m.Role == policy.RoleProject && m.From != policy.Default && !p.UnsafeMount.Value {
			if unfit := d.host.DecideProject(m.Source); unfit.Refused() {
				return fmt.Errorf("the client works in %s, which cannot be a project: %s; "+
					"open a project's folder in it, or name one with --project-dir", m.Target, unfit.Reason)
			}
		}
		if decision.Refused() && !p.UnsafeMount.Value {
			return fmt.Errorf("refusing to mount %s: %s; %s", m.Source, decision.Reason,
				d.host.mountAdvice(*m, decision))
		}
		m.Unsafe = decision.Reason
		info, err := os.Stat(m.Source)
		if m.Role == policy.RoleWorkspace && err == nil && !info.IsDir() {
			return fmt.Errorf("the workspace %s is not a folder; mount a single file with --mount", m.Source)
		} else if m.Role != policy.RoleWorkspace && err != nil {
			return fmt.Errorf("cannot mount %s: it does not exist; create it, or check the path", m.Source)
		}
	}
	return checkNesting(*p)
}

// DecideProject says whether a real folder may be mounted at its own path, as a project is.
func (h *Host) DecideProject(dir string) policy.Decision {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return policy.Refuse(notAFile, "it is not a folder")
	} else if decision := h.DecideMount(dir, false); decision.Refused() || !imagesOwn().MatchString(dir) {
		return decision
	}
	return policy.Refuse(wholeFileSystem, "it would take the place of the image's own files")
}

var imagesOwn = lazily(`^(/usr(/local)?)?(/(s?bin|lib(64|exec)?|share))?$|^/(etc|opt|var|nix(/store)?)$`)

func (h *Host) mountAdvice(m policy.Mount, refused policy.Decision) string {
	switch {
	case refused.Verdict == insideGit:
		return "mount it read-only, or accept the risk with --allow-git-write"
	case !h.DecideMount(m.Source, false).Refused():
		return "mount it read-only, or accept the risk with --unsafe-mount"
	case h.DecideMount(m.Source+"/any", false).Refused():
		return "copy what the server needs to another folder, or accept the risk with --unsafe-mount"
	}
	return "mount a narrower folder, or accept the risk with --unsafe-mount"
}

// reopens reports whether m shows a path where another mount would show it
// anyway. That is how a user makes one protected path writable.
func reopens(p policy.Policy, m policy.Mount) bool {
	_, point, nested := liesOn(p, m)
	return nested && point == m.Source
}

// liesOn returns the mount that m is nested in, and the host path that m covers there.
func liesOn(p policy.Policy, m policy.Mount) (outer policy.Mount, point string, nested bool) {
	outer, nested = p.MountAt(path.Dir(m.Target))
	return outer, filepath.Join(outer.Source, strings.TrimPrefix(m.Target, outer.Target)), nested
}

// mountNotes warns of mounts that are allowed, but are new, or are where programs keep their private files.
func (h *Host) mountNotes(mounts []policy.Mount) (notes []string) {
	for _, m := range mounts {
		if _, err := os.Stat(m.Source); err != nil && m.Role == policy.RoleWorkspace && m.Unsafe == "" {
			notes = append(notes, fmt.Sprintf("the workspace %s does not exist, so it starts as a new, empty folder; "+
				"check its spelling if that is not meant", m.Source))
		}
		if folder := h.privateFolder(m.Source); folder != "" && m.Unsafe == "" && m.Role.IsUsers() {
			notes = append(notes, fmt.Sprintf("%s is where programs keep settings and often credentials; "+
				"check what the server gets in %s", folder, m.Source))
		}
	}
	return notes
}

// exposures returns what a sandbox with these mounts and covers can write.
func (h *Host) exposures(mounts []policy.Mount, covers []cover) (all []Exposure) {
	for _, m := range mounts {
		// A package's folder is written once and renamed. A sandbox that has the state folder could erase the record.
		if !m.Writable || m.Role == policy.RolePackage || m.Unsafe != "" && within(h.realStateDir(), m.Source) {
			continue
		}
		e := Exposure{Folder: m.Source}
		for _, c := range covers {
			if below(c.path, m.Source) && !c.leaky {
				e.Withheld = append(e.Withheld, Withheld{
					Path: c.path, Inode: inode(c.path), Hidden: c.hidden, Executed: c.executed,
					Given: c.given, SecretOf: c.secretOf,
				})
			}
		}
		all = append(all, e)
	}
	return all
}

func (h *Host) realStateDir() string {
	real, _ := Resolve(h.StateDir)
	return cmp.Or(real, h.StateDir)
}

// addOwnMounts adds the folders that mcp-box keeps for the server.
func (d *Draft) addOwnMounts(p *policy.Policy, trees []policy.Mount, engine Traits) error {
	if p.State.Value && !engine.Cluster { // which keeps it in a volume
		trees = append(slices.Clip(trees), policy.Mount{
			Role: policy.RoleState, Source: d.request.StateHome, Target: policy.HomeDir, Writable: true,
			From: p.State.From,
		})
	}
	for _, m := range trees {
		var err error
		if m.Source, err = Resolve(m.Source); err != nil {
			return err
		}
		p.Mounts = append(p.Mounts, m)
	}
	return nil
}

// A Confinement lists the paths that a spec gives relative to its folder. They
// must stay inside it, since links may have come with the project.
type Confinement struct {
	Origin string // the spec and line, for errors
	Folder string // with its links resolved
	Paths  []string
}

// Check refuses a path that links lead out of the folder.
func (c Confinement) Check() error { return c.check(follow) }

func (c Confinement) check(follow func(string) (trail, error)) error {
	for _, path := range c.Paths {
		t, err := follow(path)
		if err != nil {
			return fmt.Errorf("%s: %w; check the path", c.Origin, err)
		}
		if !within(t.real, c.Folder) {
			return fmt.Errorf("%s: %s leads to %s, outside the spec's folder; write that absolute path if it is meant",
				c.Origin, path, t.real)
		}
	}
	return nil
}

// checkNesting keeps the engine from making a mount point, as root, in a folder of the user's.
func checkNesting(p policy.Policy) error {
	for _, inner := range p.Mounts {
		outer, point, nested := liesOn(p, inner)
		if !nested {
			continue
		}
		if resolved, err := filepath.EvalSymlinks(point); err != nil || resolved != point {
			return fmt.Errorf("cannot mount at %s: %s is missing or is a link; create it, or mount outside %s",
				inner.Target, point, outer.Target)
		}
	}
	return nil
}
