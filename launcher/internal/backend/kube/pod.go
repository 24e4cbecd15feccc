package kube

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Labels and annotations of what the launcher creates in a cluster.
const (
	labelID       = policy.LabelPrefix + "sandbox"
	labelOwner    = policy.LabelPrefix + "owner"
	labelLauncher = policy.LabelPrefix + "launcher"
	labelState    = policy.LabelPrefix + "state"
	noteServer    = policy.LabelPrefix + "server"
)

// The pod's containers. The first copies the guest into a volume, and ends.
const installer, sandbox = "guest", "sandbox"

// A layout is one pod: a policy, applied to an image. It holds no variable and no argument, which go over the stream.
type layout struct {
	ID, Nonce, Server, Launcher string
	Policy                      policy.Policy
	Image, Guest                admit.Image
	Home, Dir                   string
	Claim                       string   // of its state, if it has one
	Endpoints                   []string // that it must not reach
}

func owner() string { return state.Owner()[:32] }

// guestDir differs for each pod. A lazy session keeps its ID, and its next image may have been made with that in mind.
func (l layout) guestDir() string { return wire.GuestDir(l.ID) + l.Nonce }

func (l layout) guest() string { return l.guestDir() + "/" + wire.GuestFile }

func (l layout) check() error {
	switch p := l.Policy; {
	case p.User.Value.UID == 0:
		return errors.New("a pod does not run as root; drop --user, or give another")
	case l.Image.Architecture != l.Guest.Architecture:
		return fmt.Errorf("the image is for %s, and the guest for %s; use one for %[2]s", l.Image.Architecture, l.Guest.Architecture)
	}
	return nil
}

// floor is what both containers get.
func (l layout) floor(name string, image admit.Image) object {
	p := l.Policy
	millicores := max(1, int64(p.CPUs.Value*1000))
	return object{
		"name": name, "image": image.Manifest, "imagePullPolicy": "IfNotPresent",
		"securityContext": object{
			"readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false, "capabilities": object{"drop": []string{"ALL"}},
		},
		"resources": object{
			"limits": object{"memory": fmt.Sprint(p.Memory.Value), "cpu": fmt.Sprint(millicores, "m")},
			// Most sandboxes wait most of the time, and a request defaults to the limit.
			"requests": object{"memory": fmt.Sprint(p.Memory.Value / 8), "cpu": fmt.Sprint(min(millicores, 10), "m")},
		},
	}
}

// scratch returns the sandbox's writable folders and their sizes. An image's VOLUME would otherwise be the node's disk.
func (l layout) scratch() map[string]int64 {
	sizes := map[string]int64{}
	for _, dir := range slices.Concat([]string{"/tmp", policy.WorkspaceDir, l.Home}, l.Image.Volumes) {
		sizes[dir] = l.Policy.TmpSize.Value
	}
	if sizes["/run"] = 16 * policy.MiB; l.Claim != "" {
		delete(sizes, l.Home)
	}
	return sizes
}

func (l layout) pod() object {
	inMemory := func(name string, size int64) object {
		return object{"name": name, "emptyDir": object{"medium": "Memory", "sizeLimit": fmt.Sprint(size)}}
	}
	volumes := []object{inMemory("guest", 64*policy.MiB)}
	mounts := []object{{"name": "guest", "mountPath": l.guestDir(), "readOnly": true}}
	scratch := l.scratch()
	for i, dir := range slices.Sorted(maps.Keys(scratch)) {
		name := fmt.Sprint("scratch-", i)
		volumes, mounts = append(volumes, inMemory(name, scratch[dir])), append(mounts, object{"name": name, "mountPath": dir})
	}
	user := l.Policy.User.Value
	labels := object{labelID: l.ID, labelOwner: owner(), labelLauncher: l.Launcher, "sidecar.istio.io/inject": "false"}
	security := object{
		"runAsNonRoot": true, "runAsUser": user.UID, "runAsGroup": user.GID, "seccompProfile": object{"type": "RuntimeDefault"},
		"sysctls": []object{{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}}, // for the guest's DNS
	}
	spec := object{
		"restartPolicy": "Never", "terminationGracePeriodSeconds": 2, "hostname": "mcp-box", "securityContext": security,
		"automountServiceAccountToken": false, "enableServiceLinks": false,
		"dnsPolicy": "None", "dnsConfig": object{"nameservers": []string{"127.0.0.1"}},
		"nodeSelector": object{"kubernetes.io/os": "linux", "kubernetes.io/arch": l.Guest.Architecture},
	}
	if runtime := l.Policy.Runtime.Value; runtime != "" {
		spec["runtimeClassName"] = runtime
	}
	if l.Claim != "" {
		volumes = append(volumes, object{"name": "state", "persistentVolumeClaim": object{"claimName": l.Claim}})
		mounts = append(mounts, object{"name": "state", "mountPath": l.Home})
		security["fsGroup"], security["fsGroupChangePolicy"], labels[labelState] = user.GID, "OnRootMismatch", l.Claim
		// Most volumes attach to one node at a time.
		beside := object{"topologyKey": "kubernetes.io/hostname", "labelSelector": object{"matchLabels": object{labelState: l.Claim}}}
		spec["affinity"] = object{"podAffinity": object{
			"preferredDuringSchedulingIgnoredDuringExecution": []object{{"weight": 100, "podAffinityTerm": beside}},
		}}
	}
	first, second := l.floor(installer, l.Guest), l.floor(sandbox, l.Image)
	first["args"], first["volumeMounts"] = []string{"install-in-pod", "/volume"}, []object{{"name": "guest", "mountPath": "/volume"}}
	second["command"], second["volumeMounts"] = append([]string{l.guest(), "pod"}, l.Endpoints...), mounts
	// This is a file of the node's, which goes into the pod's status. There, the server cannot open it.
	second["terminationMessagePath"], second["workingDir"] = l.guestDir()+"/"+wire.LockedFile, l.Dir
	spec["initContainers"], spec["containers"], spec["volumes"] = []object{first}, []object{second}, volumes
	return object{"apiVersion": "v1", "kind": "Pod", "spec": spec, "metadata": object{
		"generateName": "mcp-box-" + l.ID + "-", "labels": labels,
		"annotations": object{noteServer: l.Server, "linkerd.io/inject": "disabled"},
	}}
}

// checkAdmitted refuses a pod that the cluster's webhooks have opened up, as by adding a sidecar or a cloud's token.
func checkAdmitted(asked, got gjson.Result) error {
	parts := []string{
		"metadata.labels." + gjson.Escape(labelID), "metadata.annotations." + gjson.Escape("k8s.v1.cni.cncf.io/networks"),
		"spec.volumes.#.name", "spec.volumes.#.emptyDir.medium", "spec.volumes.#.persistentVolumeClaim.claimName",
		"spec.hostNetwork", "spec.hostPID", "spec.hostIPC", "spec.shareProcessNamespace", "spec.automountServiceAccountToken",
	}
	for _, setting := range []string{
		"name", "command", "args", "env", "envFrom", "volumeMounts.#.mountPath", "securityContext.readOnlyRootFilesystem",
		"lifecycle", "startupProbe", "livenessProbe", "readinessProbe",
	} {
		parts = append(parts, "spec.initContainers.#."+setting, "spec.containers.#."+setting)
	}
	for _, part := range parts {
		if was, now := fmt.Sprint(asked.Get(part).Value()), fmt.Sprint(got.Get(part).Value()); was != now {
			return fmt.Errorf("the cluster changed the pod's %s to %.200s, so it is not the sandbox that was planned; "+
				"exempt this namespace from the webhook or policy that does that", strings.ReplaceAll(part, ".#", ""), now)
		}
	}
	return nil
}
