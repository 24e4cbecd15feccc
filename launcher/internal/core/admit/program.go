package admit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// Program is what a server's source supplies.
type Program struct {
	Image   Image
	Bundled bool // the image is one of ours, so its labels may widen the default
	// ServerLabels are those of a bundled server that has Image as its base.
	ServerLabels map[string]string
	Trees        []policy.Mount // folders of mcp-box's own, such as an installed package
	Env          []Value
	CA           []byte // PEM certificates to trust
	Command      []string
	Dir          string // where it starts, if not in the image's own folder
}

// Traits are what a backend says of itself.
type Traits struct {
	Address  string // of the engine
	Guest    string // the ID of the image that PID 1 comes from
	Rootless bool   // root in a sandbox is the engine's own user outside
	Cluster  bool   // sandboxes are pods, on other machines
}

// Image is an image that the engine has. Only ID can be trusted; the rest is its author's word.
type Image struct {
	ID         string
	Tags       []string
	Digests    []string // as NAME@sha256:HEX
	Labels     map[string]string
	Entrypoint []string
	Cmd        []string
	Env        []string
	WorkingDir string
	User       string
	Volumes    []string
	// Manifest names the very image, where a digest may name an index from which a node would choose for itself.
	Manifest     string
	Architecture string // like Manifest, set only for a cluster
}

// Getenv returns a variable of the image's own environment.
func (i Image) Getenv(name string) (value string) {
	for _, entry := range i.Env {
		if v, found := strings.CutPrefix(entry, name+"="); found {
			value = v
		}
	}
	return value
}

func (i Image) clone() Image {
	i.Labels = maps.Clone(i.Labels)
	for _, list := range []*[]string{&i.Tags, &i.Digests, &i.Entrypoint, &i.Cmd, &i.Env, &i.Volumes} {
		*list = slices.Clone(*list)
	}
	return i
}

// podUser is the same for every caller, and never root, so that a volume claim serves whoever runs the server next.
var podUser = policy.User{UID: 65532, GID: 65532}

// CheckForCluster refuses what a pod cannot be given.
func CheckForCluster(p policy.Policy) error {
	const instead = "use --state for files that must last, or run it on Docker"
	switch {
	case p.Project.Value != "":
		return errors.New("a pod cannot have the project, which is on this machine; drop --project, and " + instead)
	case len(p.Mounts) > 0:
		return fmt.Errorf("a pod cannot have %s, which is on this machine; drop that grant, and %s", p.Mounts[0].Source, instead)
	case p.Network.Value == policy.Bridge:
		return errors.New("a pod has no network but the gate; use --network public or --allow-host instead of the bridge")
	}
	return nil
}

// checkVolumes refuses an image's volumes that cannot be covered safely.
func checkVolumes(p policy.Policy, image Image) error {
	for _, volume := range image.Volumes {
		if m, bound := p.MountAt(volume); bound && m.Target != volume {
			return fmt.Errorf("the image declares the volume %s, which the engine would create inside %s; "+
				"give it a mount of its own with --mount HOST:%[1]s:rw", volume, m.Source)
		}
		if volume == "/" || policy.IsKernels(volume) {
			return fmt.Errorf("the image declares the volume %s, which the sandbox needs for itself; "+
				"rebuild the image without it", volume)
		}
	}
	return nil
}
