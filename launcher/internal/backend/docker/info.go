package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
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

// askPodman reads an answer of Podman's own API.
func (e *Engine) askPodman(ctx context.Context, what string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.baseURL+"/v4.0.0/libpod/"+what, nil)
	if err != nil {
		return err
	}
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}

// checkPodmansRuntime is for a container that has been created. Podman takes any runtime's name, and uses its own.
func (e *Engine) checkPodmansRuntime(ctx context.Context, id, wanted string) error {
	var got struct{ OCIRuntime string }
	if err := e.askPodman(ctx, "containers/"+Name(id)+"/json", &got); err != nil {
		return fmt.Errorf("the engine does not say which runtime the sandbox has: %w; run mcp-box doctor", err)
	} else if path.Base(got.OCIRuntime) != wanted {
		return fmt.Errorf("the engine gave the sandbox the runtime %s, and not %s, since Podman's socket has only its default one; "+
			"set runtime in containers.conf, or use Docker", got.OCIRuntime, wanted)
	}
	return nil
}

// podmanInfo asks in Podman's own API. In Docker's, what it says of limits has nothing to do with its controllers.
func (e *Engine) podmanInfo(ctx context.Context) (Info, error) {
	var raw struct {
		Version struct{ Version string }
		Host    struct {
			Arch, CgroupVersion string
			CgroupControllers   []string
			Security            struct{ Rootless, SeccompEnabled, SELinuxEnabled bool }
		}
	}
	if err := e.askPodman(ctx, "info", &raw); err != nil {
		return Info{}, fmt.Errorf("the engine does not describe itself (%w); run podman info to see why", err)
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
