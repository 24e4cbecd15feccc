package docker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/containerd/errdefs"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// ErrNoContainer means that a sandbox has ended, or is on another engine.
var ErrNoContainer = errors.New("no such container")

// Applied is the engine's own account of a container.
type Applied struct {
	Container    string            `json:"container"`
	State        string            `json:"state"`
	Image        string            `json:"image"`
	User         string            `json:"user"`
	ReadOnlyRoot bool              `json:"read_only_root"`
	Privileged   bool              `json:"privileged"`
	CapDrop      []string          `json:"cap_drop"`
	CapAdd       []string          `json:"cap_add"`
	SecurityOpt  []string          `json:"security_opt"`
	Network      string            `json:"network"`
	Memory       int64             `json:"memory"`
	MemorySwap   int64             `json:"memory_swap"`
	CPUs         float64           `json:"cpus"`
	Pids         int64             `json:"pids"`
	LogDriver    string            `json:"log_driver"`
	Runtime      string            `json:"runtime"`
	Mounts       []AppliedMount    `json:"mounts"`
	Tmpfs        map[string]string `json:"tmpfs"`
}

// AppliedMount is a bind or a volume.
type AppliedMount struct {
	Type     string `json:"type"`
	Source   string `json:"source"`
	Target   string `json:"target"`
	Writable bool   `json:"writable"`
}

// Applied asks the engine what it did with a sandbox's plan.
func (e *Engine) Applied(ctx context.Context, id string) (*Applied, error) {
	raw, err := e.api.ContainerInspect(ctx, Name(id))
	if errdefs.IsNotFound(err) {
		return nil, ErrNoContainer
	} else if err != nil {
		return nil, cause(err)
	}
	h := raw.HostConfig
	a := &Applied{
		Container: raw.ID, State: raw.State.Status, Image: raw.Image, User: raw.Config.User,
		ReadOnlyRoot: h.ReadonlyRootfs, Privileged: h.Privileged, CapDrop: h.CapDrop, CapAdd: h.CapAdd, SecurityOpt: h.SecurityOpt,
		Network: string(h.NetworkMode), Memory: h.Memory, MemorySwap: h.MemorySwap, CPUs: float64(h.NanoCPUs) / 1e9,
		LogDriver: h.LogConfig.Type, Runtime: h.Runtime, Tmpfs: h.Tmpfs,
	}
	if h.PidsLimit != nil {
		a.Pids = *h.PidsLimit
	}
	for _, m := range raw.Mounts {
		a.Mounts = append(a.Mounts, AppliedMount{string(m.Type), m.Source, m.Destination, m.RW})
	}
	slices.SortFunc(a.Mounts, func(x, y AppliedMount) int { return strings.Compare(x.Target, y.Target) })
	return a, nil
}

// Rows describes a for people.
func (a Applied) Rows() [][]string {
	rows := [][]string{
		{"state", a.State},
		{"user", a.User},
		{"read-only root", fmt.Sprint(a.ReadOnlyRoot)},
		{"privileged", fmt.Sprint(a.Privileged)},
		{"capabilities", fmt.Sprintf("dropped %v, added %v", a.CapDrop, a.CapAdd)},
		{"security options", strings.Join(a.SecurityOpt, " ")},
		{"network", a.Network},
		{"memory", fmt.Sprintf("%s, %s with swap", policy.FormatSize(a.Memory), policy.FormatSize(a.MemorySwap))},
		{"cpus", fmt.Sprint(a.CPUs)},
		{"pids", fmt.Sprint(a.Pids)},
		{"log driver", a.LogDriver},
		{"runtime", a.Runtime},
	}
	for _, m := range a.Mounts {
		rows = append(rows, []string{m.Type,
			policy.Mount{Source: m.Source, Target: m.Target, Writable: m.Writable}.String()})
	}
	for _, dir := range slices.Sorted(maps.Keys(a.Tmpfs)) {
		rows = append(rows, []string{"tmpfs", dir + " " + a.Tmpfs[dir]})
	}
	return rows
}
