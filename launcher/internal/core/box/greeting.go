package box

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// Mounted is how a sandbox's mounts compare with its plan.
type Mounted struct {
	Missing    []policy.Mount // not made as they were admitted
	SameKernel bool
	// Unusable says why each grant that the sandbox's user cannot make full use of fails, and the fix.
	Unusable []string
}

// checkHello checks the guest's greeting, which is sent before any of the
// image's code has run, and so can still be believed.
func (b *Box) checkHello() error {
	h := b.hello
	if h.Version != wire.Version {
		return fmt.Errorf("the guest speaks protocol %d, and this launcher %d; run mcp-box build guest",
			h.Version, wire.Version)
	}
	refusal := b.checkMounts()
	if b.config.Probe != nil {
		return nil // verify reports what is amiss, and runs none of the image's code
	}
	if !h.Seccomp && !b.OwnKernel() || !h.NoNewPrivs || h.Capabilities != 0 {
		return errors.New("the engine did not apply its seccomp filter, " +
			"no-new-privileges or the dropped capabilities; " +
			"mcp-box verify shows which, and mcp-box doctor the fix")
	} else if refusal = cmp.Or(refusal, b.Unisolated()); refusal != nil {
		return refusal
	}
	for _, why := range b.mounted.Unusable {
		_ = b.warn("mount", why)
	}
	return b.hold.Intact()
}

// Unisolated says why a pod may have a network. A cluster accepts a NetworkPolicy whether or not anything enforces it.
func (b *Box) Unisolated() error {
	switch {
	case !b.config.Backend.Traits().Cluster:
	case b.hello.Reached != "":
		return fmt.Errorf("the pod can reach the cluster's API at %s, so its deny-all NetworkPolicy is not enforced; "+
			"use a network plugin that enforces it, such as Calico or Cilium", b.hello.Reached)
	case len(b.hello.APIs) == 0:
		return errors.New("the pod knows no address of the cluster's API, so its NetworkPolicy cannot be tested; " +
			"check the service kubernetes in the namespace default")
	}
	return nil
}

// OwnKernel reports whether the sandbox has a runtime such as gVisor, whose kernel stands in for a seccomp filter.
// In a virtual machine every runtime has another kernel than ours, so the usual ones are known by name.
func (b *Box) OwnKernel() bool {
	runtime := b.policy.Runtime.Value
	isUsual := func(name string) bool { return strings.Contains(runtime, name) }
	return runtime != "" && !b.mounted.SameKernel && !slices.ContainsFunc([]string{"runc", "crun", "youki", "nvidia"}, isUsual)
}

// checkMounts fills in b.mounted, and returns the reason not to start, if there is one.
func (b *Box) checkMounts() (refusal error) {
	for _, m := range b.policy.Mounts {
		if why, barred := b.whyUnusable(m); why != "" {
			b.mounted.Unusable = append(b.mounted.Unusable, why)
			if barred && refusal == nil {
				refusal = errors.New(why)
			}
		}
	}
	b.mounted.Missing, b.mounted.SameKernel = b.hold.Missing(b.hello)
	fix := "check the permissions, and that no link in the image is in the way"
	if !b.mounted.SameKernel {
		unshared, err := b.hold.Unshared(b.look)
		for tries := 1; tries < 3 && len(unshared) > 0 && err == nil; tries++ { // a file may be changing
			unshared, err = b.hold.Unshared(b.look)
		}
		b.mounted.Missing, refusal = append(unshared, b.mounted.Missing...), cmp.Or(refusal, err)
		fix = "the engine has another kernel, so " + ShareAdvice
	}
	if missing := b.mounted.Missing; len(missing) > 0 && refusal == nil {
		if why, _ := b.whyUnusable(missing[0]); why != "" && !b.mounted.SameKernel {
			fix = why + "; or else " + fix
		}
		return fmt.Errorf("the sandbox does not have %s at %s, but another file or none that its user can reach; %s",
			missing[0].Source, missing[0].Target, fix)
	}
	return refusal
}

// ShareAdvice is the fix for a path that an engine lacks, or has one of its own for.
const ShareAdvice = "share that path with its virtual machine, under the same name; an engine on another host " +
	"cannot have your files"

// look asks the guest what it has at some paths.
func (b *Box) look(paths []string) ([]string, error) {
	var event wire.Event
	err := wire.Send(b.control, wire.Start{Look: paths})
	if err == nil {
		err = wire.Receive(b.control, wire.MaxEvent, &event)
	}
	return event.Digests, err
}

// whyUnusable explains a mount that the guest could not read, or write as granted.
// barred means that SELinux keeps the sandbox out of it altogether.
func (b *Box) whyUnusable(m policy.Mount) (why string, barred bool) {
	i := slices.IndexFunc(b.hello.Mounts, func(got wire.Mount) bool { return got.Path == m.Target })
	if i < 0 || m.Role.IsCover() {
		return "", false
	}
	got, user, verb := b.hello.Mounts[i], b.policy.User, "read"
	if !got.Unreadable {
		verb = "write"
	}
	switch {
	case !got.Unreadable && (!got.Unwritable || !m.Writable):
		return "", false
	case b.hello.Confined && !got.ForContainers:
		return fmt.Sprintf("SELinux does not let the sandbox %s %s; if containers may, label it: %s", verb, m.Source,
			shellquote.Join("chcon", "-R", "-t", "container_file_t", "-l", "s0", m.Source)), got.Unreadable
	case user.From != policy.Default && b.config.Backend.Traits().Rootless:
		return fmt.Sprintf("the sandbox cannot %s %s, since on a rootless engine only 0:0 is you, and its user is %s; "+
			"drop --user", verb, m.Source, user.Value), false
	}
	return fmt.Sprintf("the sandbox's user, %s, cannot %s %s; change its permissions, or --user",
		user.Value, verb, m.Source), false
}
