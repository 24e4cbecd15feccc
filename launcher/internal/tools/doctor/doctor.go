// Package doctor checks what mcp-box needs of a machine, and says how to mend what is amiss.
package doctor

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/docker/go-units"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/backend/kube"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/source/nix"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// The statuses of a Finding. Only a Problem stops sandboxes from running.
const (
	OK      = "ok"
	Warning = "warning"
	Problem = "problem"
)

// Finding is one line of the report.
type Finding struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// failed splits an error into its cause and its fix.
func failed(name string, err error) Finding {
	cause, fix, _ := strings.Cut(err.Error(), "; ")
	return Finding{name, Problem, cause, fix}
}

// Examine runs every check.
func Examine(ctx context.Context, hostFlag string) (findings []Finding) {
	if address := kube.Address(hostFlag); address != "" {
		return append(cluster(ctx, address), stateFolder(), defaultSpec(hostFlag))
	}
	e, _, err := docker.DialAndSweep(ctx, hostFlag)
	var info docker.Info
	if err == nil {
		info, err = e.Info(ctx)
	}
	if err != nil {
		findings = []Finding{failed("engine", err)}
	} else {
		findings = append(engineFindings(e, info), images(ctx, e))
	}
	return append(findings, nixTool(ctx), stateFolder(), defaultSpec(hostFlag), snapshots())
}

func engineFindings(e *docker.Engine, info docker.Info) []Finding {
	product := "Docker"
	if e.Podman {
		product = "Podman"
	}
	rootless := Finding{"rootless", OK, "no: whoever can use the engine's socket can be root", ""}
	if info.Rootless {
		rootless.Detail = "yes"
	} else if info.Remapped {
		rootless = Finding{"rootless", Warning, "the engine remaps users, so workspace files are not yours",
			"turn off userns-remap, or use a rootless engine"}
	}
	seccomp := Finding{"seccomp", OK, "on", ""}
	if !info.Seccomp {
		seccomp = Finding{"seccomp", Problem, "off, so no sandbox will start",
			"remove seccomp-profile: unconfined from the engine's settings, and restart it"}
		if info.Desktop {
			seccomp.Fix = `upgrade Docker Desktop to 4.42 or later, or add "seccomp-profile": "builtin" to its engine's settings`
		}
	}
	version := Finding{"version", OK, fmt.Sprintf("%s %s on %s", product, info.Version, info.Architecture), ""}
	if info.Snap {
		version.Status, version.Detail = Warning, version.Detail+", from a snap, whose AppArmor profile can keep a "+
			"container with no-new-privileges from starting"
		version.Fix = "if mcp-box verify shell cannot start, install Docker from apt instead"
	}
	selinux := Finding{"selinux", OK, "not used by the engine", ""}
	if info.SELinux {
		selinux = Finding{"selinux", Warning,
			"on: sandboxes cannot read folders that are not labelled for containers",
			"label each folder that you grant with chcon -R -t container_file_t -l s0 DIR; mcp-box never relabels your files"}
	}
	limits := Finding{"limits", OK, "memory, swap, pids and cpus are enforced, says the engine; mcp-box verify tests them", ""}
	if len(info.Unenforced) > 0 {
		limits = Finding{"limits", Warning, "the engine cannot enforce: " + strings.Join(info.Unenforced, ", "),
			"boot with cgroup v2, and for a rootless engine set Delegate=cpu memory pids on user@.service"}
	}
	return []Finding{
		{"engine", OK, fmt.Sprintf("%s, from %s", e.Host, e.How), ""},
		version, rootless, seccomp, selinux, limits,
	}
}

func images(ctx context.Context, e *docker.Engine) Finding {
	var present, missing []string
	for _, name := range bundled.Names() {
		if _, err := (bundled.Image{Name: name}).Local(ctx, source.Env{Engine: e}); err == nil {
			present = append(present, name)
		} else {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return Finding{"images", OK, "present: " + strings.Join(present, ", "), ""}
	}
	return Finding{
		"images", Warning, fmt.Sprintf("present: [%s]; missing: [%s]", strings.Join(present, ", "),
			strings.Join(missing, ", ")),
		"a first start fetches its image, which can outlast a client's patience; do it now with mcp-box build NAME",
	}
}

func nixTool(ctx context.Context) Finding {
	path, usable := nix.Path()
	if !usable {
		return Finding{"nix", OK, "not used, so images are pulled", ""}
	}
	version, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return Finding{"nix", Warning, fmt.Sprintf("%s does not run (%v), so images are pulled", path, err),
			"reinstall Nix, or take it off PATH"}
	}
	return Finding{"nix", OK,
		fmt.Sprintf("%s, building from %s", strings.TrimSpace(string(version)), nix.Flake()), ""}
}

func stateFolder() Finding {
	probe := state.Path(state.Locks, "doctor")
	if err := state.Write(probe, "writable"); err != nil {
		return failed("state", err)
	}
	_ = os.Remove(probe)
	if info, err := os.Stat(state.Dir()); err == nil && info.Mode().Perm()&0o022 != 0 {
		return Finding{"state", Warning, state.Dir() + " can be written by others", "chmod 700 " + state.Dir()}
	}
	return Finding{"state", OK, state.Dir(), ""}
}

func snapshots() Finding {
	limits, err := snapshot.ReadLimits()
	if err != nil {
		f := failed("snapshots", err)
		f.Status = Warning // only servers with --undo mind
		return f
	}
	f := Finding{"snapshots", OK, fmt.Sprintf("%s in %s, kept to %v",
		units.BytesSize(float64(snapshot.Used())), ui.Count(len(snapshot.List()), "session"), limits), ""}
	folder := state.Path(state.Snapshots)
	info, err := os.Stat(folder)
	if free, reserve := snapshot.Free(); free <= reserve {
		f.Status, f.Fix = Warning, "make room, or remove them with mcp-box prune --snapshots"
		f.Detail += fmt.Sprintf("; the disk has %s free, so calls that need one are refused", units.BytesSize(float64(free)))
	} else if err == nil && info.Mode().Perm()&0o077 != 0 {
		f.Status, f.Detail, f.Fix = Warning, f.Detail+"; others may read them", "chmod 700 "+folder
	}
	return f
}

func defaultSpec(hostFlag string) Finding {
	c, err := launch.Open("", hostFlag)
	if err != nil {
		return Finding{"spec", Problem, err.Error(), "mend it; mcp-box check lists every error"}
	} else if c.Spec == nil {
		return Finding{"spec", OK, "no default spec", ""}
	} else if unfit := c.UnfitForCluster(); unfit != nil {
		return failed("spec", unfit[0])
	}
	return Finding{"spec", OK, c.Spec.Path, ""}
}
