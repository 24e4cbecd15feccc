package docker

import (
	"context"
	"slices"
	"strings"

	"github.com/containerd/errdefs"

	"github.com/lowcache/mcp-box/launcher/internal/backend"
)

// Applied asks the engine what it did with a sandbox's plan.
func (e *Engine) Applied(ctx context.Context, id string) (*backend.Applied, error) {
	raw, err := e.api.ContainerInspect(ctx, Name(id))
	if errdefs.IsNotFound(err) {
		return nil, backend.ErrNoSandbox
	} else if err != nil {
		return nil, cause(err)
	}
	h := raw.HostConfig
	a := &backend.Applied{
		Container: raw.ID, State: raw.State.Status, Image: raw.Image, User: raw.Config.User,
		ReadOnlyRoot: h.ReadonlyRootfs, Privileged: h.Privileged, CapDrop: h.CapDrop, CapAdd: h.CapAdd, SecurityOpt: h.SecurityOpt,
		Network: string(h.NetworkMode), Memory: h.Memory, MemorySwap: h.MemorySwap, CPUs: float64(h.NanoCPUs) / 1e9,
		LogDriver: h.LogConfig.Type, Runtime: h.Runtime, Tmpfs: h.Tmpfs,
	}
	if h.PidsLimit != nil {
		a.Pids = *h.PidsLimit
	}
	for _, m := range raw.Mounts {
		a.Mounts = append(a.Mounts, backend.AppliedMount{Type: string(m.Type), Source: m.Source, Target: m.Destination, Writable: m.RW})
	}
	slices.SortFunc(a.Mounts, func(x, y backend.AppliedMount) int { return strings.Compare(x.Target, y.Target) })
	return a, nil
}
