// Package verify starts a real sandbox and has the guest test it from inside.
// None of the image's own code runs, so it needs no shell and cannot lie.
package verify

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
	"github.com/lowcache/mcp-box/launcher/internal/session"
)

// Check is the result of one probe.
type Check struct {
	Name   string `json:"name"`
	Pass   bool   `json:"pass"`
	Detail string `json:"detail"`
}

// Run probes the sandbox that c describes.
func Run(ctx context.Context, c session.Config) ([]Check, error) {
	var probe wire.Probe
	for _, m := range c.Plan.Policy().Mounts {
		probe.Paths = append(probe.Paths, m.Target)
	}
	found, err := session.Probe(ctx, c, probe)
	if err != nil {
		return nil, err
	}
	return assess(c.Plan.Policy(), wire.GuestDir(found.ID), found.Hello, found.Findings), nil
}

func assess(p policy.Policy, guestDir string, h wire.Hello, f wire.Findings) []Check {
	user := fmt.Sprintf("%d:%d", h.UID, h.GID)
	attempt := func(what, errno string) string { return what + ": " + cmp.Or(errno, "it worked") }
	size := func(n int64) string {
		if n < 0 {
			return "unlimited"
		}
		return policy.FormatSize(n)
	}
	tmp := Check{"tmp-noexec", f.TmpExec == "EACCES", attempt("running a program in /tmp", f.TmpExec)}
	if p.TmpExec.Value {
		tmp.Pass, tmp.Detail = f.TmpExec == "", tmp.Detail+", as the profile grants"
	}
	network := Check{"interfaces", slices.Equal(f.Interfaces, []string{"lo"}), strings.Join(f.Interfaces, ", ")}
	if p.Network.Value == policy.Bridge {
		network.Pass, network.Detail = len(f.Interfaces) <= 2, network.Detail+", as --network bridge grants"
	}
	cpus := Check{"cpus", math.Abs(f.CPUs-p.CPUs.Value) < 0.005, fmt.Sprintf("limit %g", f.CPUs)}
	if f.CPUs < 0 {
		cpus.Pass, cpus.Detail = p.CPUs.Value >= float64(f.MachineCPUs), fmt.Sprintf("all %d of the machine", f.MachineCPUs)
	}
	return []Check{
		{"read-only-root", f.RootWrite == "EROFS", attempt("creating a file in /", f.RootWrite)},
		{"capabilities", h.Capabilities == 0, fmt.Sprintf("effective, permitted and bounding: %#x", h.Capabilities)},
		{"no-new-privileges", h.NoNewPrivs, fmt.Sprint("set: ", h.NoNewPrivs)},
		{"seccomp", h.Seccomp, fmt.Sprint("filter on: ", h.Seccomp)},
		{"user", user == p.User.Value.String(), user},
		mounts(p, guestDir, h, f),
		protected(p, f),
		tmp,
		network,
		{"memory", f.Memory > 0 && f.Memory <= p.Memory.Value && f.Swap == 0, fmt.Sprintf("limit %s, swap %s", size(f.Memory), size(f.Swap))},
		{"pids", f.Pids > 0 && f.Pids <= p.Pids.Value, strings.Replace(fmt.Sprint("limit ", f.Pids), "-1", "none", 1)},
		cpus,
	}
}

// enginesOwn lists what every container has mounted, besides /proc, /sys and /dev.
func enginesOwn() []string {
	return []string{
		"/", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf",
		"/run/.containerenv", "/etc/passwd", "/etc/group", "/run/mcp-box/passwd", "/run/mcp-box/group", // Podman's
	}
}

// mounts looks for anything of the host's that was not granted, or not as granted.
func mounts(p policy.Policy, guestDir string, h wire.Hello, f wire.Findings) Check {
	var problems, granted []string
	expected := append(enginesOwn(), guestDir)
	for _, m := range p.Mounts {
		expected = append(expected, m.Target)
		if m.Role == policy.RoleProtected {
			continue
		}
		granted = append(granted, fmt.Sprintf("%s (%s)", m.Target, m.Mode()))
		if f.Writable[m.Target] && !m.Writable {
			problems = append(problems, m.Target+" is writable")
		}
	}
	for _, m := range h.Mounts {
		kernels := slices.ContainsFunc([]string{"/proc", "/sys", "/dev"}, func(dir string) bool { return policy.Within(m.Path, dir) }) &&
			slices.Contains([]string{"proc", "sysfs", "cgroup", "cgroup2", "tmpfs", "devtmpfs", "devpts", "mqueue", "selinuxfs"}, m.Type)
		// A tmpfs of the sandbox's own holds nothing of the host's, wherever a link in the image put it.
		if !kernels && !slices.Contains(expected, m.Path) && (m.Type != "tmpfs" || !m.Whole) {
			problems = append(problems, m.Path+" was not granted")
		} else if m.Path == guestDir && !m.ReadOnly {
			problems = append(problems, "the guest is writable")
		}
	}
	if len(problems) > 0 {
		return Check{"mounts", false, strings.Join(problems, "; ")}
	}
	return Check{"mounts", true, "only what was granted: " + cmp.Or(strings.Join(granted, ", "), "nothing")}
}

func protected(p policy.Policy, f wire.Findings) Check {
	var safe, open []string
	for _, m := range p.Mounts {
		if m.Role == policy.RoleProtected && f.Writable[m.Target] {
			open = append(open, m.Target)
		} else if m.Role == policy.RoleProtected {
			safe = append(safe, m.Target)
		}
	}
	if len(open) > 0 {
		return Check{"protected-paths", false, "writable: " + strings.Join(open, ", ")}
	} else if len(safe) == 0 {
		return Check{"protected-paths", true, "none to protect"}
	}
	return Check{"protected-paths", true, "read-only: " + strings.Join(safe, ", ")}
}
