package policy

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
)

// Role says why a mount exists.
type Role string

// The roles of mounts. Resolve makes the first three; admit adds the rest.
const (
	RoleWorkspace Role = "workspace"
	RoleMount     Role = "mount"
	RoleProject   Role = "project"
	RoleProtected Role = "protected"
	RoleState     Role = "state"
	RolePackage   Role = "package"
	RoleHidden    Role = "hidden" // an unreadable file or folder, on top of one of the user's
	RolePinned    Role = "pinned" // keeps a folder from being renamed
)

// IsUsers reports whether the mount shows files of the user's.
func (r Role) IsUsers() bool { return r == RoleWorkspace || r == RoleMount || r == RoleProject }

// IsCover reports whether the mount lies on top of another, to keep something from the sandbox.
func (r Role) IsCover() bool { return r == RoleProtected || r == RoleHidden || r == RolePinned }

// Mount is a host path that the sandbox can see.
type Mount struct {
	Role     Role   `json:"role"`
	Source   string `json:"source"`
	Target   string `json:"target"`
	Writable bool   `json:"writable"`
	From     Source `json:"from"`
	// Given is Source before links were resolved, if that differs.
	Given string `json:"given,omitempty"`
	// Unsafe is the refusal that --unsafe-mount overrode.
	Unsafe string `json:"unsafe,omitempty"`
	// Hides is the host path that a hidden mount covers.
	Hides string `json:"hides,omitempty"`
	// Emptied means that a hidden file reads as empty, instead of being unreadable.
	Emptied bool `json:"emptied,omitempty"`
}

// Mode is "ro" or "rw".
func (m Mount) Mode() string {
	if m.Writable {
		return "rw"
	}
	return "ro"
}

func (m Mount) String() string {
	if m.Hides != "" {
		return fmt.Sprintf("%s at %s", m.Hides, m.Target)
	}
	return fmt.Sprintf("%s -> %s (%s)", m.Source, m.Target, m.Mode())
}

// Within reports whether the clean path p is dir or lies below it.
func Within(p, dir string) bool {
	return p == dir || strings.HasPrefix(p, strings.TrimSuffix(dir, "/")+"/")
}

// IsKernels reports whether a path in a sandbox belongs to /proc, /sys or /dev.
func IsKernels(p string) bool { return Within(p, "/proc") || Within(p, "/sys") || Within(p, "/dev") }

func cutMode(s string) (rest, mode string) {
	for _, mode := range []string{"ro", "rw"} {
		if rest, found := strings.CutSuffix(s, ":"+mode); found {
			return rest, mode
		}
	}
	return s, ""
}

// ParseMount splits at the last ":/", so that a host path may hold colons.
func ParseMount(s string) (Mount, error) {
	rest, mode := cutMode(s)
	if rest != "" && !strings.Contains(rest, ":") {
		return Mount{Role: RoleMount, Source: rest, Target: path.Clean(rest), Writable: mode == "rw"}, nil
	}
	i := strings.LastIndex(rest, ":/")
	if i < 1 || strings.Contains(rest[i+1:], ":") {
		return Mount{}, fmt.Errorf("%q is not HOST or HOST:PATH, with an optional :rw; PATH is absolute, as in ./data:/data", s)
	}
	return Mount{Role: RoleMount, Source: rest[:i], Target: path.Clean(rest[i+1:]), Writable: mode == "rw"}, nil
}

func (r *resolver) addMount(text string, from Source) error {
	m, err := ParseMount(text)
	if err != nil {
		return err
	}
	if m.Target == WorkspaceDir {
		return errors.New("/workspace has a flag of its own; use --workspace DIR")
	}
	return cmp.Or(CheckTarget(m.Target), r.place(m, from))
}

// CheckTarget refuses a mount at a path that the sandbox needs for itself.
func CheckTarget(target string) error {
	scratch := slices.Contains([]string{"/", "/tmp", "/run", "/home", HomeDir}, target)
	guests := strings.HasPrefix(target, "/.mcp-box") || Within(target, "/run/mcp-box")
	if scratch || guests || IsKernels(target) {
		return fmt.Errorf("the sandbox needs its own %s; mount at another path, such as /data", target)
	}
	return nil
}

func (r *resolver) addWorkspace(text string, from Source) error {
	dir, mode := cutMode(text)
	if dir == "" {
		return errors.New("the folder is missing; write DIR or DIR:ro")
	}
	switch {
	case mode != "":
	case r.workspaceMode == "none":
		r.notes = append(r.notes, fmt.Sprintf(
			"this server takes no workspace, so %s is not mounted; to mount it anyway, add :ro or :rw", dir))
		return nil
	case r.preset.readOnly:
		mode = "ro"
	default:
		mode = r.workspaceMode
	}
	return r.place(Mount{Role: RoleWorkspace, Source: dir, Target: WorkspaceDir, Writable: mode == "rw"}, from)
}

func (r *resolver) grantProject(mode string, from Source) error {
	if mode != "rw" && mode != "ro" {
		return fmt.Errorf("%q is not rw or ro; to name the folder, add --project-dir", mode)
	}
	r.Project.set(mode, from)
	return r.preset.forbidIf(r.preset.readOnly && mode == "rw")
}

func (r *resolver) addProject(dir string) error {
	if r.Project.Value == "" || dir == "" {
		return nil
	}
	project := Mount{Role: RoleProject, Source: dir, Target: dir, Writable: r.Project.Value == "rw", From: r.Project.From}
	switch i := slices.IndexFunc(r.Mounts, func(m Mount) bool { return m.Target == dir }); {
	case i < 0:
		r.Mounts = append(r.Mounts, project)
	case r.Mounts[i].Source == dir:
		r.Mounts[i].Role, r.Mounts[i].Writable = RoleProject, project.Writable || r.Mounts[i].Writable
	default:
		return fmt.Errorf("the project is at %s, so %s cannot be there; mount it elsewhere", dir, r.Mounts[i].Source)
	}
	if CheckTarget(dir) != nil {
		return fmt.Errorf("the client works in %s, which cannot be a project; "+
			"open a project's folder in it, or name one with --project-dir", dir)
	}
	return nil
}

// addCode leaves the folder to a mount that the user gave for it, which may be writable.
func (r *resolver) addCode(path string) error {
	m, found := r.MountAt(path)
	switch {
	case path == "", found && m.Source == m.Target:
	case found && m.Target == path:
		return fmt.Errorf("the server's own files are at %s, so %s cannot be there; mount it elsewhere", path, m.Source)
	default:
		r.Mounts = append(r.Mounts, Mount{Role: RoleProject, Source: path, Target: path, From: Default})
	}
	return nil
}

var starsInsideName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\*\*[^/,}]|[^/,{]\*\*`) })

func (r *resolver) addHide(text string, from Source) error {
	glob := strings.TrimPrefix(text, "!")
	if path.Clean("/"+glob) == "/" || !doublestar.ValidatePattern(glob) {
		return fmt.Errorf("%q is not a pattern; write one such as .env, secrets or **/*.pem", glob)
	}
	if slices.Contains(strings.Split(glob, "/"), "..") || strings.HasPrefix(glob, "!") {
		return fmt.Errorf("%q has .. or a second !, which patterns do not know; "+
			"name what to hide in a mounted folder", glob)
	}
	if starsInsideName().MatchString(glob) {
		return fmt.Errorf("%q has ** inside a name, where it would match at one depth only; "+
			"write one such as **/*.pem", glob)
	}
	r.Hide = append(r.Hide, Setting[string]{text, from})
	return nil
}

// place lets a flag replace the spec's mount at the same path.
func (r *resolver) place(m Mount, from Source) error {
	m.From = from
	switch i := slices.IndexFunc(r.Mounts, func(old Mount) bool { return old.Target == m.Target }); {
	case i < 0:
		r.Mounts = append(r.Mounts, m)
	case r.Mounts[i].From == from:
		return fmt.Errorf("two mounts share the path %s; give each its own", m.Target)
	default:
		r.Mounts[i] = m
	}
	return r.preset.forbidIf(r.preset.readOnly && m.Writable)
}

// Protection says how much of what the host executes is read-only in a writable folder.
type Protection string

// The levels of protection.
const (
	ProtectAll       Protection = "all"
	ProtectAllButGit Protection = "all-but-git"
	ProtectNothing   Protection = "nothing"
)

// MountAt returns the mount that shows a path of the sandbox, if any does.
func (p Policy) MountAt(path string) (closest Mount, found bool) {
	for _, m := range p.Mounts {
		if Within(path, m.Target) && len(m.Target) > len(closest.Target) {
			closest, found = m, true
		}
	}
	return closest, found
}
