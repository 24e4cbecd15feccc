package docker

import (
	"fmt"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// Labels of what the launcher creates in an engine.
const (
	labelID     = policy.LabelPrefix + "sandbox"
	labelServer = policy.LabelPrefix + "server"
	labelOwner  = policy.LabelPrefix + "owner"
	labelGuest  = policy.LabelPrefix + "guest"
)

// Name returns the container name of a sandbox.
func Name(id string) string { return "mcp-box-" + id }

// A layout is one container: a policy, applied to an image.
type layout struct {
	ID     string // random
	Server string
	Owner  string // identifies the state folder that knows if its launcher lives
	Policy policy.Policy
	Image  Image
	Guest  Image
	Home   string
	Dir    string
	Links  []string // to the workspace, which the guest makes
}

// GuestVolume names the volume that holds a guest image's program.
func GuestVolume(guest Image) string {
	return "mcp-box-guest-" + fmt.Sprintf("%.32s", strings.TrimPrefix(guest.ID, "sha256:"))
}

// tmpfs returns the sandbox's scratch folders and their options. An image's
// VOLUME would otherwise be writable, executable and uncapped host disk.
func (p layout) tmpfs(podman bool) map[string]string {
	user := p.Policy.User.Value
	owner, scratch := fmt.Sprintf("uid=%d,gid=%d", user.UID, user.GID), []string{policy.WorkspaceDir, p.Home}
	if podman {
		// Podman has its own words for the same, and would add an uncapped /var/tmp.
		owner, scratch = "U,notmpcopyup", append(scratch, "/var/tmp")
	}
	options := func(size int64, exec bool, mode string) string {
		run := "noexec"
		if exec {
			run = "exec"
		}
		return fmt.Sprintf("rw,nosuid,nodev,%s,size=%d,mode=%s,%s", run, size, mode, owner)
	}
	tmpfs := map[string]string{}
	for _, link := range p.Links {
		top, _, _ := strings.Cut(link[1:], "/")
		tmpfs["/"+top] = options(1<<16, false, "0755")
	}
	for _, dir := range append(scratch, p.Image.Volumes...) {
		if _, mounted := p.Policy.MountAt(dir); !mounted {
			tmpfs[dir] = options(p.Policy.TmpSize.Value, p.Policy.TmpExec.Value, "0755")
		}
	}
	tmpfs["/tmp"] = options(p.Policy.TmpSize.Value, p.Policy.TmpExec.Value, "1777")
	tmpfs["/run"] = options(16<<20, false, "0755")
	if _, mounted := p.Policy.MountAt("/run/secrets"); podman && !mounted {
		tmpfs["/run/secrets"] = options(1<<16, false, "0755") // or Fedora's Podman puts the host's subscriptions there
	}
	return tmpfs
}

// check refuses paths that the engine would misread.
func (p layout) check(podman bool) error {
	for _, m := range p.Policy.Mounts {
		if podman && breaksCSV(m) && strings.Contains(m.Source+m.Target, ":") {
			return fmt.Errorf("%s has both a colon and a comma, quote or =, which Podman cannot mount; rename it",
				m.Source)
		}
	}
	return nil
}

// floor is what every container gets, whatever its policy. It names no seccomp
// profile and no PID namespace, which leaves the engine's filter and a private one.
func floor(p layout) (*container.Config, *container.HostConfig) {
	pids := p.Policy.Pids.Value
	return &container.Config{
			Hostname:        "mcp-box",
			User:            p.Policy.User.Value.String(),
			Labels:          map[string]string{labelID: p.ID, labelServer: p.Server, labelOwner: p.Owner},
			Healthcheck:     &container.HealthConfig{Test: []string{"NONE"}},
			StopSignal:      "SIGTERM",
			NetworkDisabled: true, // halves the time of a start
		}, &container.HostConfig{
			ReadonlyRootfs: true,
			CapDrop:        []string{"ALL"},
			SecurityOpt:    []string{"no-new-privileges"},
			IpcMode:        container.IPCModePrivate,
			NetworkMode:    "none",
			LogConfig:      container.LogConfig{Type: "none"}, // or every tool result lands on disk
			AutoRemove:     true,
			Init:           new(false), // the guest is PID 1
			Resources: container.Resources{
				Memory:     p.Policy.Memory.Value,
				MemorySwap: p.Policy.Memory.Value,
				PidsLimit:  &pids,
				Ulimits:    []*container.Ulimit{{Name: "core"}}, // a dump would put secrets on the host's disk
			},
		}
}

// request is the floor plus what the policy grants.
func (p layout) request(podman bool) (*container.Config, *container.HostConfig) {
	config, host := floor(p)
	config.Image, config.WorkingDir = p.Image.ID, p.Dir
	config.Entrypoint, config.Cmd = []string{wire.GuestDir(p.ID) + "/" + wire.GuestFile}, []string{"serve"}
	config.AttachStdin, config.AttachStdout, config.AttachStderr = true, true, true
	config.OpenStdin, config.StdinOnce = true, true // so that the guest sees the launcher die

	host.NanoCPUs = int64(p.Policy.CPUs.Value * 1e9)
	host.Runtime = p.Policy.Runtime.Value
	host.Tmpfs = p.tmpfs(podman)
	if p.Policy.Network.Value == policy.Bridge {
		config.NetworkDisabled, host.NetworkMode = false, "bridge"
	} else {
		config.NetworkDisabled = host.Runtime == ""                                  // gVisor's own network stack needs the engine to bring lo up
		host.Sysctls = map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"} // for the guest's DNS
	}
	host.Mounts = []mount.Mount{guestMount(p.Guest, wire.GuestDir(p.ID), true)}
	for _, m := range p.Policy.Mounts {
		if podman && breaksCSV(m) {
			host.Binds = append(host.Binds, m.Source+":"+m.Target+":"+m.Mode()+",bind")
			continue
		}
		host.Mounts = append(host.Mounts, mount.Mount{
			Type: mount.TypeBind, Source: m.Source, Target: m.Target, ReadOnly: !m.Writable,
			BindOptions: &mount.BindOptions{NonRecursive: true},
		})
	}
	return config, host
}

// breaksCSV reports whether Podman, which turns a mount back into a --mount
// string without quoting it, would read options out of its paths.
func breaksCSV(m policy.Mount) bool { return strings.ContainsAny(m.Source+m.Target, ",\"=\n") }

// guestMount sets NoCopy, or the first image to mount the volume would fill it.
func guestMount(guest Image, target string, readOnly bool) mount.Mount {
	return mount.Mount{
		Type: mount.TypeVolume, Source: GuestVolume(guest), Target: target, ReadOnly: readOnly,
		VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: map[string]string{labelGuest: guest.ID}},
	}
}

// podmanLimits stays within our own limits; Podman's defaults may exceed the
// machine's, and then nothing starts.
func podmanLimits() (limits []*container.Ulimit) {
	for name, resource := range map[string]int{"nofile": unix.RLIMIT_NOFILE, "nproc": unix.RLIMIT_NPROC} {
		var own unix.Rlimit
		if unix.Getrlimit(resource, &own) == nil {
			n := int64(min(own.Max, 1<<15)) // Podman lowers its own to the kernel's usual pid_max
			limits = append(limits, &container.Ulimit{Name: name, Soft: n, Hard: n})
		}
	}
	return limits
}
