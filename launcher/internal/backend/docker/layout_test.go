package docker

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

func TestMain(m *testing.M) {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "3000") // the command line overrides these
	os.Exit(m.Run())
}

// pick mostly leaves a value out, so that many of the mixes are valid.
func pick(t *rapid.T, name string, values ...string) string {
	return rapid.SampledFrom(append(make([]string, 3*len(values)), values...)).Draw(t, name)
}

func drawLabels(t *rapid.T) map[string]string {
	labels := map[string]string{}
	for _, l := range [][]string{
		{"schema", "1"}, {"read-only-root", "true", "false"}, {"cap-drop", "ALL", "NET_RAW"}, {"no-new-privileges", "true", "false"},
		{"network", "none", "public", "bridge", "host"}, {"allow-hosts", `["a.test"]`, `["*:22"]`}, {"workspace", "none", "ro", "rw"},
		{"tmpfs", "1m", "8g"}, {"memory", "32m", "64g", "0"}, {"cpus", "0.1", "64"}, {"pids", "20", "99999", "-1"},
	} {
		if value := pick(t, l[0], l[1:]...); value != "" {
			labels[policy.LabelPrefix+l[0]] = value
		}
	}
	return labels
}

func drawGrants(t *rapid.T) policy.Grants {
	return policy.Grants{
		Profile:       pick(t, "profile", "readonly", "internet-off", "internet-on", "dev", "trusted"),
		Workspace:     pick(t, "workspace", "/w", "/w:ro", "/w:rw"),
		Mounts:        strings.Fields(pick(t, "mounts", "/a:/a", "/a,b:/b:rw", "/a:/tmp", "/a:/")),
		Network:       pick(t, "network", "none", "public", "bridge", "host"),
		AllowHosts:    strings.Fields(pick(t, "hosts", "a.test", "*")),
		Memory:        pick(t, "memory", "16m", "1t", "0"),
		Pids:          pick(t, "pids", "16", "4194304", "-1"),
		User:          pick(t, "user", "0", "5:6"),
		UnsafeMount:   rapid.Bool().Draw(t, "unsafe"),
		AllowGitWrite: rapid.Bool().Draw(t, "git"),
	}
}

func TestNoMixGoesBelowTheFloor(t *testing.T) {
	valid := 0
	rapid.Check(t, func(t *rapid.T) {
		p, _, err := policy.Resolve(policy.Request{Labels: drawLabels(t), Bundled: rapid.Bool().Draw(t, "bundled"), Spec: drawGrants(t), Flags: drawGrants(t)})
		if err != nil {
			return
		}
		valid++
		plan := layout{ID: "id", Policy: p, Home: policy.HomeDir, Image: Image{Volumes: []string{"/volume"}}}
		config, host := plan.request(rapid.Bool().Draw(t, "podman"))
		capped := func(dir string) bool {
			return strings.Contains(host.Tmpfs[dir], "nosuid,nodev") && strings.Contains(host.Tmpfs[dir], "size=") && !strings.Contains(host.Tmpfs[dir], "size=0")
		}
		for name, holds := range map[string]bool{
			"read-only root": host.ReadonlyRootfs,
			"capabilities":   !host.Privileged && len(host.CapAdd) == 0 && slices.Equal(host.CapDrop, []string{"ALL"}),
			"security":       slices.Equal(host.SecurityOpt, []string{"no-new-privileges"}),
			"namespaces":     host.PidMode == "" && host.IpcMode == "private" && host.UsernsMode == "" && host.UTSMode == "",
			"network":        host.NetworkMode == "none" && config.NetworkDisabled || host.NetworkMode == "bridge" && p.Network.Value == policy.Bridge,
			"tmpfs":          capped("/tmp") && capped("/run") && capped("/volume") && capped(plan.Home),
			"noexec":         strings.Contains(host.Tmpfs["/tmp"], "noexec") || p.Profile.Value == "dev" || p.Profile.Value == "trusted",
			"limits":         host.Memory > 0 && host.MemorySwap == host.Memory && *host.PidsLimit > 0,
			"no traces":      host.LogConfig.Type == "none" && host.AutoRemove && config.Healthcheck.Test[0] == "NONE" && len(config.Env) == 0,
			"mounts":         len(host.Mounts)+len(host.Binds) == 1+len(p.Mounts) && host.Mounts[0].ReadOnly && len(host.Devices) == 0,
			"readonly":       p.Profile.Value != "readonly" || !slices.ContainsFunc(p.Mounts, func(m policy.Mount) bool { return m.Writable }),
			"offline":        p.Profile.Value != "readonly" && p.Profile.Value != "internet-off" || p.Reach() == policy.None,
		} {
			if !holds {
				t.Fatalf("%s is below the floor: %+v", name, host)
			}
		}
	})
	if valid < 300 {
		t.Errorf("only %d mixes were valid", valid)
	}
}

func TestForeignLabelsNeverWiden(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		req := policy.Request{Spec: drawGrants(t), Flags: drawGrants(t)}
		without, _, err := policy.Resolve(req)
		req.Labels = drawLabels(t)
		with, _, errWith := policy.Resolve(req)
		if err != nil || errWith != nil {
			return
		}
		wider := with.Network.Value != without.Network.Value || len(with.Hosts) != len(without.Hosts) || with.TmpExec != without.TmpExec || with.Protect != without.Protect ||
			with.Memory.Value > without.Memory.Value || with.CPUs.Value > without.CPUs.Value || with.Pids.Value > without.Pids.Value || with.TmpSize.Value > without.TmpSize.Value
		for _, m := range with.Mounts {
			wider = wider || !slices.ContainsFunc(without.Mounts, func(had policy.Mount) bool { return had.Target == m.Target && (had.Writable || !m.Writable) })
		}
		if wider {
			t.Fatalf("with labels %+v\nwithout %+v", with, without)
		}
	})
}
