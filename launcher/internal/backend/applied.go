package backend

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// ErrNoSandbox means that a sandbox has ended, or is on another engine.
var ErrNoSandbox = errors.New("no such container")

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
