package inventory

import (
	"fmt"
	"strconv"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// PolicyRows describes a policy for people: what, its value, and where that came from.
func PolicyRows(p policy.Policy) [][]string {
	rows := [][]string{
		{"root", "read-only", "floor"},
		{"privileges", "no capabilities, no-new-privileges, seccomp", "floor"},
	}
	add := func(name, value string, from policy.Source) {
		if value != "" {
			rows = append(rows, []string{name, value, string(from)})
		}
	}
	when := func(name string, s policy.Setting[bool], value string) {
		if s.Value {
			add(name, value, s.From)
		}
	}
	add("profile", p.Profile.Value, p.Profile.From)
	add("user", p.User.Value.String(), p.User.From)
	if _, granted := p.Workspace(); !granted {
		add("workspace", "none (an empty tmpfs)", policy.Default)
	}
	if _, mounted := p.ProjectMount(); !mounted {
		add("project", p.Project.Value, p.Project.From)
	}
	for _, m := range p.Mounts {
		add(string(m.Role), m.String(), m.From)
	}
	for _, glob := range p.Hide {
		add("hide", glob.Value, glob.From)
	}
	when("unsafe-mount", p.UnsafeMount, "refusals are overridden")
	when("undo", p.Undo, "snapshots around each call")
	add("protect", string(p.Protect.Value), p.Protect.From)
	add("network", string(p.Network.Value), p.Network.From)
	for _, h := range p.Hosts {
		add("allow-host", h.Grant, h.From)
	}
	add("ca-file", p.CAFile.Value, p.CAFile.From)
	for _, v := range p.Variables {
		if v.Secret {
			add("secret", fmt.Sprintf("%s (%s)", v.Name, v.Kind), v.From)
		} else {
			add("env", v.Name, v.From)
		}
	}
	for _, s := range p.StandIns {
		add("secret-for", s.String(), s.From)
	}
	for _, h := range p.Headers {
		add("header", h.Name, h.From)
	}
	for _, f := range p.EnvFiles {
		add("env-file", f.Value, f.From)
	}
	for _, r := range p.Tools {
		add(r.Flag(), r.Glob, r.From)
	}
	add("memory", policy.FormatSize(p.Memory.Value), p.Memory.From)
	add("cpus", strconv.FormatFloat(p.CPUs.Value, 'f', -1, 64), p.CPUs.From)
	add("pids", strconv.FormatInt(p.Pids.Value, 10), p.Pids.From)
	add("/tmp", policy.FormatSize(p.TmpSize.Value), p.TmpSize.From)
	when("/tmp", p.TmpExec, "programs may run")
	add("runtime", p.Runtime.Value, p.Runtime.From)
	when("install-scripts", p.InstallScripts, "run")
	add("base", p.Base.Value, p.Base.From)
	for _, name := range p.With {
		add("with", name.Value, name.From)
	}
	add("program", p.Program.Value, p.Program.From)
	when("lazy", p.Lazy, "starts when a request needs it")
	if p.IdleTime() > 0 {
		add("idle", p.IdleTime().String(), p.Idle.From)
	}
	return rows
}
