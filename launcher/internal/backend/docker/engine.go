// Package docker is the only package that talks to Docker or Podman. It speaks
// the Engine API itself, so the docker program is never needed.
package docker

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/docker/docker/client"
)

const (
	pingTimeout = 10 * time.Second
	oldestAPI   = "1.40" // the first with non-recursive binds
)

// Engine is a connection to one engine.
type Engine struct {
	Endpoint
	Podman bool
	api    *client.Client
}

// Info is what an engine says of itself.
type Info struct {
	Version      string
	Rootless     bool
	Remapped     bool // userns-remap: files are not the caller's
	SELinux      bool
	Seccomp      bool
	Unenforced   []string // limits that it accepts and ignores
	Architecture string
}

// Info is slow on both engines; keep it off the path of a start.
func (e *Engine) Info(ctx context.Context) (Info, error) {
	raw, err := e.api.Info(ctx)
	has := func(option string) bool {
		return slices.ContainsFunc(raw.SecurityOptions, func(o string) bool {
			return strings.HasPrefix(o, "name="+option) && !strings.Contains(o, "unconfined")
		})
	}
	info := Info{
		Version: raw.ServerVersion, Architecture: raw.Architecture,
		Rootless: has("rootless"), Remapped: has("userns"), SELinux: has("selinux"), Seccomp: has("seccomp"),
	}
	// Podman reports false for limits that it does enforce, so it is judged by its cgroups.
	podman := !info.Rootless || raw.CgroupVersion == "2"
	for name, docker := range map[string]bool{"memory": raw.MemoryLimit, "swap": raw.SwapLimit,
		"pids": raw.PidsLimit, "cpus": raw.CPUCfsQuota} {
		if e.Podman && !podman || !e.Podman && !docker {
			info.Unenforced = append(info.Unenforced, name)
		}
	}
	slices.Sort(info.Unenforced)
	return info, err
}

// Rootless reports whether root in a container is the engine's own user. A
// socket that root owns answers that without asking.
func (e *Engine) Rootless(ctx context.Context) (bool, error) {
	if path, ok := e.Socket(); ok {
		if file, err := os.Stat(path); err == nil && file.Sys().(*syscall.Stat_t).Uid == 0 {
			return false, nil
		}
	}
	info, err := e.Info(ctx)
	return info.Rootless, err
}

// alive reports whether the engine still answers.
func (e *Engine) alive() bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, err := e.api.Ping(ctx)
	return err == nil
}

// cause is the engine's own words, without the client's preamble.
func cause(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return errors.New(strings.TrimPrefix(err.Error(), "Error response from daemon: "))
}
