package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"

	"github.com/lowcache/mcp-box/launcher/internal/backend"
	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// createSandbox makes the plan's container. Warnings name limits that the engine ignores.
func (e *Engine) createSandbox(ctx context.Context, p layout) (warnings []string, err error) {
	if err := p.check(e.Podman); err != nil {
		return nil, err
	}
	config, host := p.request(e.Podman)
	askedFor := p.Policy.CPUs.From == policy.Flag || p.Policy.CPUs.From == policy.Spec
	if askedFor && slices.Contains(e.known.Unenforced, "cpus") {
		return nil, errors.New("the engine cannot limit CPU time; drop --cpus, or see mcp-box doctor for the fix")
	}
	if hostHasSELinux() {
		if err := labelOwnFiles(p.Policy.Mounts); err != nil {
			return nil, err
		}
	}
	warnings, err = e.create(ctx, p.ID, config, host)
	if strings.Contains(fmt.Sprint(err), "already in use") { // by the session's last sandbox, if the engine went down under it
		e.discard(p.ID)
		warnings, err = e.create(ctx, p.ID, config, host)
	}
	said := strings.ToLower(fmt.Sprint(err))
	beyondMachine := strings.Contains(said, "range of cpus") // which is no limit at all
	if beyondMachine || strings.Contains(said, "nanocpus can not be set") && !askedFor {
		host.NanoCPUs = 0
		warnings, err = e.create(ctx, p.ID, config, host)
		if !beyondMachine {
			warnings = append(warnings, "CPU time cannot be limited")
		}
	}
	if unshared := p.unshared(err); unshared != nil {
		return nil, unshared
	} else if err != nil {
		return nil, fmt.Errorf("the engine refused the sandbox: %w; check the grants, or run mcp-box doctor", err)
	} else if runtime := p.Policy.Runtime.Value; e.Podman && runtime != "" {
		return warnings, e.checkPodmansRuntime(ctx, p.ID, runtime)
	}
	return warnings, nil
}

func (e *Engine) create(ctx context.Context, id string, config *container.Config, host *container.HostConfig) ([]string, error) {
	suited := *host
	warnings := e.dropUnenforced(&suited)
	if e.Podman {
		e.suitPodman(&suited)
	}
	if e.known.SELinux || hostHasSELinux() {
		suited.SecurityOpt = append(slices.Clip(suited.SecurityOpt), sharedLevel)
	}
	created, err := e.api.ContainerCreate(ctx, config, &suited, nil, nil, Name(id))
	return append(warnings, created.Warnings...), cause(err)
}

func (e *Engine) suitPodman(host *container.HostConfig) {
	host.Ulimits = append(slices.Clip(host.Ulimits), podmanLimits()...)
	if e.known.Rootless {
		host.UsernsMode = "host" // in which 0:0 is the user, whatever containers.conf says
	}
}

// dropUnenforced names the limits that the engine has no controller for.
// With them Podman would start nothing, and rootless Docker would drop them without a word.
func (e *Engine) dropUnenforced(host *container.HostConfig) (warnings []string) {
	for _, limit := range e.known.Unenforced {
		switch limit {
		case "cpus":
			host.NanoCPUs, warnings = 0, append(warnings, "CPU time cannot be limited")
		case "memory":
			host.Memory, host.MemorySwap, warnings = 0, 0, append(warnings, "memory cannot be limited")
		case "pids":
			host.PidsLimit, warnings = new(int64(-1)), append(warnings, "processes cannot be limited")
		}
	}
	return warnings
}

// unshared explains an engine's error, if that is about a path which it lacks. This machine has them all.
func (p layout) unshared(err error) error {
	said := strings.ToLower(fmt.Sprint(err))
	signs := []string{"source path does not exist", "not shared", "mounts denied", "statfs ", "making volume mountpoint"}
	if !slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(said, sign) }) {
		return nil
	}
	return fmt.Errorf("the engine cannot see a path of this machine (%w); %s", err, box.ShareAdvice)
}

// start starts a sandbox's container.
func (e *Engine) start(ctx context.Context, id string) error {
	return cause(e.api.ContainerStart(ctx, Name(id), container.StartOptions{}))
}

// removed returns a channel that gets the container's exit status once it is
// gone, or box.StatusUnknown. Call it before start.
func (e *Engine) removed(ctx context.Context, id string) <-chan int {
	results, failures := e.api.ContainerWait(ctx, Name(id), container.WaitConditionRemoved)
	status := make(chan int, 1)
	go func() {
		select {
		case result := <-results:
			status <- int(result.StatusCode)
		case <-failures:
			status <- box.StatusUnknown
		}
	}()
	return status
}

// Stop signals a sandbox, kills it after grace, and waits until it is gone.
func (e *Engine) Stop(ctx context.Context, id string, grace time.Duration) error {
	err := e.api.ContainerStop(ctx, Name(id), container.StopOptions{Timeout: new(int(grace.Seconds()))})
	if err != nil && !errdefs.IsNotFound(err) {
		return cause(err)
	}
	return e.remove(ctx, id)
}

// remove kills and removes a sandbox's container, and waits until it is gone.
func (e *Engine) remove(ctx context.Context, id string) error {
	for {
		err := e.api.ContainerRemove(ctx, Name(id), container.RemoveOptions{Force: true, RemoveVolumes: true})
		if err == nil || errdefs.IsNotFound(err) {
			return nil
		} else if !errdefs.IsConflict(err) { // which means that the engine is removing it
			return cause(err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// containers lists every sandbox, in any state, newest first.
func (e *Engine) containers(ctx context.Context) ([]backend.Sandbox, error) {
	options := container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", labelID))}
	raw, err := e.api.ContainerList(ctx, options)
	for tries := 1; err != nil && e.Podman && tries < 5; tries++ { // which fails if one ends meanwhile
		raw, err = e.api.ContainerList(ctx, options)
	}
	all := []backend.Sandbox{}
	for _, c := range raw {
		// Any image can carry our labels; only we give the matching name.
		if id := c.Labels[labelID]; len(c.Names) > 0 && c.Names[0] == "/"+Name(id) {
			all = append(all, backend.Sandbox{
				ID: id, Server: c.Labels[labelServer], Owner: c.Labels[labelOwner], Name: Name(id),
				State: c.State, Created: time.Unix(c.Created, 0).UTC(), Image: c.ImageID,
			})
		}
	}
	return all, cause(err)
}

// UsedImages returns the IDs of the images of all containers, ours or not.
func (e *Engine) UsedImages(ctx context.Context) (ids []string, err error) {
	raw, err := e.api.ContainerList(ctx, container.ListOptions{All: true})
	for _, c := range raw {
		ids = append(ids, c.ImageID)
	}
	return ids, cause(err)
}

// UnusedGuestVolumes lists the guest volumes that no container mounts.
func (e *Engine) UnusedGuestVolumes(ctx context.Context) (names []string, err error) {
	raw, err := e.api.VolumeList(ctx, volume.ListOptions{Filters: filters.NewArgs(filters.Arg("dangling", "true"))})
	for _, v := range raw.Volumes {
		if strings.HasPrefix(v.Name, GuestVolume(Image{})) {
			names = append(names, v.Name)
		}
	}
	return names, cause(err)
}

// RemoveVolume removes a volume. The engine refuses if a container mounts it.
func (e *Engine) RemoveVolume(ctx context.Context, name string) error {
	return cause(e.api.VolumeRemove(ctx, name, false))
}
