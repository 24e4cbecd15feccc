package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// enginesOwn lists what every container has mounted, besides /proc, /sys and /dev.
var enginesOwn = []string{
	"/", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf",
	"/run/.containerenv", "/etc/passwd", "/etc/group", "/run/mcp-box/passwd", "/run/mcp-box/group", // Podman's
}

var kernelsTypes = []string{"proc", "sysfs", "cgroup", "cgroup2", "tmpfs", "devtmpfs", "devpts", "mqueue", "selinuxfs"}

// mayBe counts a path that the guest did not report on as open.
func mayBe(results map[string]bool, path string) bool {
	open, tested := results[path]
	return open || !tested
}

// problem says what is wrong with one of the plan's mounts, if anything is.
func (e evidence) problem(m policy.Mount) (text string, found bool) {
	mounted := slices.ContainsFunc(e.Hello.Mounts, func(got wire.Mount) bool { return got.Path == m.Target })
	switch {
	case m.Hides != "" && !m.Emptied && mayBe(e.Findings.Readable, m.Target):
		return m.Target + " is readable", true
	case !m.Writable && mayBe(e.Findings.Writable, m.Target):
		return m.Target + " is writable", true
	case !mounted || slices.Contains(e.Missing, m):
		return m.Target + " is not the file that was granted", true
	}
	return "", false
}

// withRoles returns the plan's mounts of some roles, and what is wrong with them.
func (e evidence) withRoles(has func(policy.Role) bool) (mounts []policy.Mount, problems []string) {
	for _, m := range e.policy.Mounts {
		if !has(m.Role) {
			continue
		}
		mounts = append(mounts, m)
		if text, found := e.problem(m); found {
			problems = append(problems, text)
		}
	}
	return mounts, problems
}

func result(name string, problems []string, otherwise string) Check {
	return Check{name, len(problems) == 0, cmp.Or(strings.Join(problems, "; "), otherwise)}
}

// grants checks that what was granted can be used. It connects to no host, and reads no secret.
func (e evidence) grants() Check {
	problems, tested := slices.Clone(e.Unusable), []string(nil)
	for _, m := range e.policy.Mounts {
		if m.Role.IsCover() {
			continue
		} else if !m.Writable {
			tested = append(tested, "can read "+m.Target)
		} else if e.Findings.Writable[m.Target] {
			tested = append(tested, "can write "+m.Target)
		} else {
			problems = append(problems, m.Target+" is read-only")
		}
	}
	for _, name := range grantedNames(e.policy) {
		if slices.Contains(e.Findings.Resolved, name) {
			tested = append(tested, name+" leads to the gate")
		} else {
			problems = append(problems, name+" has no address in the sandbox")
		}
	}
	return result("grants", problems, cmp.Or(strings.Join(tested, ", "), "no folder or host to test"))
}

// grantedNames has a name for each grant of a host. None of them is looked up outside the sandbox.
func grantedNames(p policy.Policy) (names []string) {
	switch p.Network.Value {
	case policy.Bridge:
		return nil
	case policy.Public:
		names = append(names, "example.com")
	}
	for _, host := range p.Hosts {
		if name := strings.Replace(host.Name, "*", "example", 1); strings.Contains(name, ".") || name == host.Name {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// mounts looks for anything of the host's that was not granted, or not as granted.
func (e evidence) mounts() Check {
	mounts, problems := e.withRoles(func(r policy.Role) bool { return !r.IsCover() })
	var granted []string
	for _, m := range mounts {
		granted = append(granted, fmt.Sprintf("%s (%s)", m.Target, m.Mode()))
	}
	guestDir := wire.GuestDir(e.ID)
	if i := slices.IndexFunc(e.Hello.Mounts, func(m wire.Mount) bool { return strings.HasPrefix(m.Path, guestDir) }); e.InCluster && i >= 0 {
		guestDir = e.Hello.Mounts[i].Path // whose name is longer there
	}
	for _, got := range e.Hello.Mounts {
		planned := slices.ContainsFunc(e.policy.Mounts, func(m policy.Mount) bool { return m.Target == got.Path })
		switch {
		case got.Path == guestDir && !got.ReadOnly:
			problems = append(problems, "the guest is writable")
		case planned, got.Path == guestDir, slices.Contains(enginesOwn, got.Path):
		case e.InCluster && got.Path == guestDir+"/"+wire.LockedFile && got.Unwritable:
		case policy.IsKernels(got.Path) && slices.Contains(kernelsTypes, got.Type):
		case got.Type == "tmpfs" && got.Whole: // holds nothing of the host's, wherever a link in the image put it
		default:
			problems = append(problems, got.Path+" was not granted")
		}
	}
	if len(e.Hello.Mounts) == 0 {
		problems = append(problems, "the mount table could not be read")
	}
	summary := "only what was granted: " + cmp.Or(strings.Join(granted, ", "), "nothing")
	return result("mounts", problems, summary)
}

func (e evidence) protected() Check {
	mounts, problems := e.withRoles(func(r policy.Role) bool {
		return r == policy.RoleProtected || r == policy.RolePinned
	})
	for _, folder := range e.Findings.Unpinned {
		problems = append(problems, folder+" can be renamed")
	}
	for _, alias := range e.aliases {
		if mayBe(e.Findings.Writable, alias) {
			problems = append(problems, alias+" is writable")
		}
	}
	summary := "none to protect"
	if list := targets(mounts, policy.RoleProtected); list != "" {
		summary = "read-only: " + list
	}
	switch e.policy.Protect.Value {
	case policy.ProtectAllButGit:
		summary += "; git's files are writable, as granted"
	case policy.ProtectNothing:
		summary += "; what the host executes is writable, as the profile grants"
	}
	return result("protected-paths", append(problems, e.gaps...), summary)
}

// hidden is a check only if something is to be hidden.
func (e evidence) hidden() []Check {
	mounts, problems := e.withRoles(func(r policy.Role) bool { return r == policy.RoleHidden })
	if len(mounts) == 0 && len(e.policy.Hide) == 0 {
		return nil
	}
	for _, pattern := range e.unmatched {
		problems = append(problems, pattern+" matches nothing, so it was not tested")
	}
	for _, alias := range e.aliases {
		ofHidden := slices.ContainsFunc(mounts, func(m policy.Mount) bool { return strings.EqualFold(m.Target, alias) })
		if ofHidden && mayBe(e.Findings.Readable, alias) {
			problems = append(problems, alias+" is readable")
		}
	}
	return []Check{result("hidden-paths", problems, hiddenSummary(mounts))}
}

func hiddenSummary(mounts []policy.Mount) string {
	var parts []string
	for _, emptied := range []bool{false, true} {
		these := slices.DeleteFunc(slices.Clone(mounts), func(m policy.Mount) bool { return m.Emptied != emptied })
		if list := targets(these, policy.RoleHidden); list != "" {
			parts = append(parts, map[bool]string{false: "unreadable: ", true: "empty: "}[emptied]+list)
		}
	}
	return strings.Join(parts, "; ")
}

func targets(mounts []policy.Mount, role policy.Role) string {
	var paths []string
	for _, m := range mounts {
		if m.Role == role {
			paths = append(paths, m.Target)
		}
	}
	return strings.Join(paths, ", ")
}
