package source

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
)

// A Job is one step of an install, in a sandbox of its own.
type Job struct {
	admit.Request
	admit.Program
}

// NewJob returns a roomy sandbox with no network and no files. Of the server's
// policy it has only the runtime and the CA file. name says what is being installed.
func NewJob(name string, server policy.Policy, image admit.Image, command ...string) *Job {
	grants := policy.Grants{
		Profile: "dev", Network: string(policy.None), Runtime: server.Runtime.Value, CAFile: server.CAFile.Value,
	}
	return &Job{
		Request: admit.Request{Server: logs.InstallPrefix + name, Flags: grants},
		Program: admit.Program{Image: image, Command: command, Dir: "/tmp"},
	}
}

// Mount gives the job a folder of mcp-box's own.
func (j *Job) Mount(dir, target string, writable bool) *Job {
	j.Trees = append(j.Trees, policy.Mount{
		Role: policy.RolePackage, Source: dir, Target: target, Writable: writable, From: policy.Default,
	})
	return j
}

// ShareNetwork lets the job reach what the server may.
func (j *Job) ShareNetwork(server policy.Policy) *Job {
	j.Flags.Network = string(server.Network.Value)
	if server.Network.Value == policy.Bridge {
		j.Flags.AllowHosts = nil // it reaches them anyway
	}
	for _, h := range server.Hosts {
		j.Flags.AllowHosts = append(j.Flags.AllowHosts, h.Grant)
	}
	return j
}

// Run runs the job to its end, and returns the start of its output.
func (j *Job) Run(ctx context.Context, env Env) (string, error) {
	return env.Run(ctx, j.Request, j.Program)
}

// Reach returns the grant for a registry's URL. A sandbox reaches only names and
// its own localhost, so an address in u is replaced by a name with the number n.
func Reach(u *url.URL, n int) (grant string) {
	name, port := u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	addr, err := netip.ParseAddr(name)
	if err != nil {
		return name + ":" + port
	}
	name = policy.Localhost
	if addr.String() != "127.0.0.1" {
		name = fmt.Sprintf("registry-%d.invalid", n)
		u.Host = name + ":" + port
	}
	return name + "=" + net.JoinHostPort(addr.String(), port)
}
