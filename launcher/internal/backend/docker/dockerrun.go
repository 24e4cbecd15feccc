package docker

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
)

// DockerRun returns the nearest docker run line: the same hardening and mounts,
// but no guest, and so no gate, secrets, tool rules or audit.
func DockerRun(plan *admit.Plan) []string {
	p := layout{Policy: plan.Policy(), Image: plan.Image(), Home: plan.Home()}
	imageRef, command := p.Image.ID, plan.Command()
	config, host := p.request(false)
	line := []string{
		"docker", "run", "--rm", "-i", "--read-only", "--cap-drop", "ALL", "--security-opt", "no-new-privileges",
		"--ipc", "private", "--log-driver", "none", "--no-healthcheck", "--ulimit", "core=0",
		"--network", string(host.NetworkMode), "--user", config.User,
		"--memory", fmt.Sprint(host.Memory), "--memory-swap", fmt.Sprint(host.MemorySwap),
		"--cpus", strconv.FormatFloat(p.Policy.CPUs.Value, 'f', -1, 64), "--pids-limit", fmt.Sprint(*host.PidsLimit),
		"--env", "HOME=" + p.Home,
	}
	if plan.Dir() != "" {
		line = append(line, "--workdir", plan.Dir())
	}
	if host.Runtime != "" {
		line = append(line, "--runtime", host.Runtime)
	}
	for _, dir := range slices.Sorted(maps.Keys(host.Tmpfs)) {
		line = append(line, "--tmpfs", dir+":"+host.Tmpfs[dir])
	}
	field := func(s string) string { // --mount is a CSV record
		if strings.ContainsAny(s, ",\"\n") {
			return `"` + strings.ReplaceAll(s, `"`, `""`) + `"`
		}
		return s
	}
	for _, m := range p.Policy.Mounts {
		source, target := field("source="+m.Source), field("target="+m.Target)
		line = append(line, "--mount", fmt.Sprintf("type=bind,%s,%s,readonly=%t", source, target, !m.Writable))
	}
	if len(command) == 0 {
		return append(line, imageRef)
	}
	return slices.Concat(line, []string{"--entrypoint", command[0], imageRef}, command[1:])
}
