package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
)

// Info is what an engine says of itself.
type Info struct {
	Version      string
	Rootless     bool
	Remapped     bool // userns-remap: files are not the caller's
	SELinux      bool
	Seccomp      bool
	Unenforced   []string // limits that it cannot enforce
	Architecture string
	Snap         bool
	Desktop      bool // Docker Desktop
}

// Info is slow on both engines; keep it off the path of a start.
func (e *Engine) Info(ctx context.Context) (Info, error) {
	if e.Podman {
		return e.podmanInfo(ctx)
	}
	raw, err := e.api.Info(ctx)
	has := func(option string) bool {
		return slices.ContainsFunc(raw.SecurityOptions, func(o string) bool {
			return strings.HasPrefix(o, "name="+option) && !strings.Contains(o, "unconfined")
		})
	}
	return Info{
		Version: raw.ServerVersion, Architecture: raw.Architecture,
		Rootless: has("rootless"), Remapped: has("userns"), SELinux: has("selinux"), Seccomp: has("seccomp"),
		Snap: strings.HasPrefix(raw.DockerRootDir, "/var/snap/"), Desktop: raw.OperatingSystem == "Docker Desktop",
		Unenforced: lacking(map[string]bool{
			"memory": raw.MemoryLimit, "swap": raw.SwapLimit, "pids": raw.PidsLimit, "cpus": raw.CPUCfsQuota,
		}),
	}, cause(err)
}

// podmanInfo asks in Podman's own API. In Docker's, what it says of limits has nothing to do with its controllers.
func (e *Engine) podmanInfo(ctx context.Context) (Info, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.baseURL+"/v4.0.0/libpod/info", nil)
	if err != nil {
		return Info{}, err
	}
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		return Info{}, err
	}
	defer response.Body.Close()
	var raw struct {
		Version struct{ Version string }
		Host    struct {
			Arch, CgroupVersion string
			CgroupControllers   []string
			Security            struct{ Rootless, SeccompEnabled, SELinuxEnabled bool }
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&raw); err != nil || raw.Version.Version == "" {
		return Info{}, fmt.Errorf("the engine does not describe itself (%s); run podman info to see why", response.Status)
	}
	security := raw.Host.Security
	has := func(controller string) bool {
		delegated := !security.Rootless || raw.Host.CgroupVersion == "v2"
		return delegated && slices.Contains(raw.Host.CgroupControllers, controller)
	}
	return Info{
		Version: raw.Version.Version, Architecture: raw.Host.Arch,
		Rootless: security.Rootless, SELinux: security.SELinuxEnabled, Seccomp: security.SeccompEnabled,
		Unenforced: lacking(map[string]bool{
			"memory": has("memory"), "swap": has("memory"), "pids": has("pids"), "cpus": has("cpu"),
		}),
	}, nil
}

func lacking(enforced map[string]bool) (names []string) {
	for name, yes := range enforced {
		if !yes {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Rootless reports whether root in a container is the engine's own user. A socket that root
// owns answers that without asking. Call it before a start, which goes by what it has learnt.
func (e *Engine) Rootless(ctx context.Context) (_ bool, err error) {
	if path, ok := e.Socket(); ok {
		if file, err := os.Stat(path); err == nil && file.Sys().(*syscall.Stat_t).Uid == 0 {
			return false, nil
		}
	}
	e.known, err = e.Info(ctx)
	return e.known.Rootless, err
}
