package admit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// checkMounts resolves the links in p's mounts and refuses the unsafe ones.
func (d *Draft) checkMounts(p *policy.Policy) error {
	for i := range p.Mounts {
		m := &p.Mounts[i]
		resolved, err := Resolve(m.Source)
		if err != nil {
			return fmt.Errorf("cannot mount %s: %w; check the path", m.Source, err)
		}
		if resolved != m.Source {
			m.Given, m.Source = m.Source, resolved
		}
		decision := d.host.DecideMount(m.Source, m.Writable)
		if decision.Refused() && !p.UnsafeMount.Value {
			return fmt.Errorf("refusing to mount %s: %s; mount a narrower folder, or accept the risk with --unsafe-mount",
				m.Source, decision.Reason)
		}
		m.Unsafe = decision.Reason
		info, err := os.Stat(m.Source)
		if m.Role == policy.RoleWorkspace && err == nil && !info.IsDir() {
			return fmt.Errorf("the workspace %s is not a folder; mount a single file with --mount", m.Source)
		} else if m.Role != policy.RoleWorkspace && err != nil {
			return fmt.Errorf("cannot mount %s: it does not exist; create it, or check the path", m.Source)
		}
	}
	if err := checkNesting(p.Mounts); err != nil {
		return err
	}
	return d.request.Confined.check(p.Mounts)
}

// addOwnMounts adds the folders that mcp-box keeps for the server.
func (d *Draft) addOwnMounts(p *policy.Policy, trees []policy.Mount) error {
	if p.State.Value {
		trees = append(slices.Clip(trees), policy.Mount{
			Role: policy.RoleState, Source: d.request.StateDir, Target: policy.HomeDir, Writable: true, From: p.State.From,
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
	Folder string
	Paths  []string
}

// Check refuses a path that links lead out of the folder.
func (c Confinement) Check() error { return c.check(nil) }

// check judges mounts as they were resolved.
func (c Confinement) check(mounts []policy.Mount) error {
	for _, path := range c.Paths {
		dir, dirErr := Resolve(c.Folder)
		resolved, err := Resolve(path)
		if err := errors.Join(dirErr, err); err != nil {
			return fmt.Errorf("%s: %w; check the path", c.Origin, err)
		}
		for _, m := range mounts {
			if m.Given == path && m.From == policy.Spec {
				resolved = m.Source
			}
		}
		if !policy.Within(resolved, dir) {
			return fmt.Errorf("%s: %s leads to %s, outside the spec's folder; write that absolute path if it is meant",
				c.Origin, path, resolved)
		}
	}
	return nil
}

// checkNesting keeps the engine from making a mount point, as root, in a folder of the user's.
func checkNesting(mounts []policy.Mount) error {
	for _, inner := range mounts {
		var outer policy.Mount
		for _, m := range mounts {
			if m.Target != inner.Target && policy.Within(inner.Target, m.Target) && len(m.Target) > len(outer.Target) {
				outer = m
			}
		}
		if outer.Target == "" {
			continue
		}
		point := filepath.Join(outer.Source, strings.TrimPrefix(inner.Target, outer.Target))
		if resolved, err := filepath.EvalSymlinks(point); err != nil || resolved != point {
			return fmt.Errorf("cannot mount at %s: %s is missing or is a link; create it, or mount outside %s", inner.Target, point, outer.Target)
		}
	}
	return nil
}
