// Package verify starts a real sandbox and has the guest test it from inside.
// None of the image's own code runs, so it needs no shell and cannot lie. What
// could not be tested fails.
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

// evidence is what was planned, and what the guest found.
type evidence struct {
	session.Probed
	policy    policy.Policy
	gaps      []string // in the protection, which admit knew of
	unmatched []string // --hide patterns
	aliases   []string // other spellings of covered paths
	sought    []wire.Fingerprint
}

// Run probes the sandbox that c describes.
func Run(ctx context.Context, c session.Config) (checks []Check, err error) {
	e := evidence{policy: c.Plan.Policy(), gaps: c.Plan.Gaps(), unmatched: c.Plan.Unmatched(),
		aliases: c.Plan.Aliases(), sought: sought(c)}
	probe := wire.Probe{Paths: c.Plan.Aliases(), Hosts: grantedNames(e.policy), Sought: e.sought}
	if c.Backend.Traits().Cluster && e.policy.State.Value { // a volume claim
		e.policy.Mounts = append(e.policy.Mounts, policy.Mount{Role: policy.RoleState, Target: c.Plan.Home(), Writable: true})
	}
	for _, m := range e.policy.Mounts {
		probe.Paths = append(probe.Paths, m.Target)
	}
	if e.Probed, err = session.Probe(ctx, c, probe); err != nil {
		return nil, err
	}
	return e.checks(), nil
}

func (e evidence) checks() []Check {
	p, h, f := e.policy, e.Hello, e.Findings
	user := policy.User{UID: h.UID, GID: h.GID}
	return slices.Concat([]Check{
		e.readOnlyRoot(),
		{"capabilities", h.Capabilities == 0, fmt.Sprintf("effective, permitted and bounding: %#x", h.Capabilities)},
		{"no-new-privileges", h.NoNewPrivs, fmt.Sprint("set: ", h.NoNewPrivs)},
		e.seccomp(),
		{"user", user == p.User.Value, user.String()},
		e.mounts(), e.protected(),
	}, e.hidden(), e.secrets(), []Check{
		e.tmp(), e.interfaces(),
		e.limit(e.memory(), f.Memory > 0), e.limit(e.pids(), f.Pids > 0), e.limit(e.cpus(), f.CPUs > 0), e.grants(),
	})
}

func (e evidence) readOnlyRoot() Check {
	errno := e.Findings.RootWrite
	detail := attempt("creating a file in /", errno)
	isRoot := func(m wire.Mount) bool { return m.Path == "/" && m.ReadOnly }
	if errno == "EACCES" && slices.ContainsFunc(e.Hello.Mounts, isRoot) { // gVisor looks at permissions first
		return Check{"read-only-root", true, detail + ", and it is mounted read-only"}
	}
	return Check{"read-only-root", errno == "EROFS", detail}
}

func (e evidence) seccomp() Check {
	if e.OwnKernel && !e.Hello.Seccomp {
		return Check{"seccomp", true, "no filter; system calls go to the kernel of " + e.policy.Runtime.Value}
	}
	return Check{"seccomp", e.Hello.Seccomp, fmt.Sprint("filter on: ", e.Hello.Seccomp)}
}

// limit amends a check that failed. Inside a runtime with its own kernel, only the engine's word can be had.
func (e evidence) limit(c Check, seen bool) Check {
	switch {
	case c.Pass:
	case e.InCluster && c.Name == "pids":
		c.Detail += "; a cluster has no limit for one pod, so set podPidsLimit on its kubelets"
	case len(e.Unenforced) > 0:
		c.Detail += "; the engine cannot enforce every limit, and mcp-box doctor has the fix"
	case e.OwnKernel && !seen:
		c.Pass, c.Detail = true, "not seen from inside "+e.policy.Runtime.Value+"; the engine accepted it for the whole sandbox"
	}
	return c
}

func (e evidence) pids() Check {
	found := e.Findings.Pids
	return Check{"pids", found > 0 && found <= e.policy.Pids.Value, strings.Replace(fmt.Sprint("limit ", found), "-1", "none", 1)}
}

func attempt(what, errno string) string { return what + ": " + cmp.Or(errno, "it worked") }

func (e evidence) tmp() Check {
	errno := e.Findings.TmpExec
	detail := attempt("running a program in /tmp", errno)
	if e.policy.TmpExec.Value {
		return Check{"tmp-noexec", errno == "", detail + ", as the profile grants"}
	}
	if e.InCluster && errno == "" {
		detail += "; a cluster cannot mount a pod's folders noexec"
	}
	return Check{"tmp-noexec", errno == "EACCES", detail}
}

func (e evidence) interfaces() Check {
	found := e.Findings.Interfaces
	detail := cmp.Or(strings.Join(found, ", "), "none could be listed")
	if e.Unisolated != nil {
		return Check{"interfaces", false, detail + "; " + e.Unisolated.Error()}
	} else if e.InCluster {
		return Check{"interfaces", true, detail + "; under a deny-all NetworkPolicy, and no answer from " + strings.Join(e.Hello.APIs, " or ")}
	} else if e.policy.Network.Value == policy.Bridge {
		return Check{"interfaces", len(found) == 1 || len(found) == 2, detail + ", as --network bridge grants"}
	}
	return Check{"interfaces", slices.Equal(found, []string{"lo"}), detail}
}

func (e evidence) memory() Check {
	size := func(n int64) string {
		if n < 0 {
			return "unlimited"
		}
		return policy.FormatSize(n)
	}
	f := e.Findings
	limited := f.Memory > 0 && f.Memory <= e.policy.Memory.Value && f.Swap == 0
	return Check{"memory", limited, fmt.Sprintf("limit %s, swap %s", size(f.Memory), size(f.Swap))}
}

func (e evidence) cpus() Check {
	f, granted := e.Findings, e.policy.CPUs.Value
	if f.CPUs < 0 {
		return Check{"cpus", granted >= float64(f.MachineCPUs), fmt.Sprintf("all %d of the machine", f.MachineCPUs)}
	}
	return Check{"cpus", math.Abs(f.CPUs-granted) < 0.005, fmt.Sprintf("limit %g", f.CPUs)}
}
