package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/backend"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// abandonedAge is how long a pod may stay unstarted before any launcher removes it. Its own gives up sooner.
const abandonedAge = 5 * time.Minute

func (c *Cluster) list(ctx context.Context, selector string) ([]gjson.Result, error) {
	all, err := c.api.get(ctx, c.path("pods?labelSelector="+url.QueryEscape(selector)))
	return all.Get("items").Array(), err
}

func (c *Cluster) remove(ctx context.Context, pod string) error {
	if _, err := c.api.do(ctx, http.MethodDelete, c.path("pods/"+pod), nil); !hasCode(err, http.StatusNotFound) {
		return err
	}
	return nil
}

// Sweep implements backend.Engine. A pod that started ends itself, but stays listed until someone deletes it.
func (c *Cluster) Sweep(ctx context.Context) ([]backend.Sandbox, error) {
	logs.CloseAbandoned()
	pods, err := c.list(ctx, labelID)
	if err != nil {
		return nil, fmt.Errorf("cannot list the pods: %w; run mcp-box doctor", err)
	}
	remaining := []backend.Sandbox{}
	for _, pod := range pods {
		s := backend.Sandbox{
			ID: label(pod, labelID), Server: pod.Get("metadata.annotations").Map()[noteServer].Str,
			State: strings.ToLower(pod.Get("status.phase").Str), Created: pod.Get("metadata.creationTimestamp").Time(),
			Name: pod.Get("metadata.name").Str, Image: pod.Get("spec.containers.0.image").Str,
		}
		if label(pod, labelOwner) == owner() {
			s.Owner = state.Owner()
		}
		switch {
		case !strings.HasPrefix(s.Name, "mcp-box-"+s.ID+"-") || pod.Get("metadata.deletionTimestamp").Exists():
		case s.Ours() && state.Claimed(s.ID) && hasEnded(pod): // its launcher has yet to read why
		case hasEnded(pod) || s.Ours() && !state.Claimed(s.ID) || s.State == "pending" && time.Since(s.Created) > abandonedAge:
			_ = c.remove(ctx, s.Name)
		default:
			remaining = append(remaining, s)
		}
	}
	slices.SortStableFunc(remaining, func(a, b backend.Sandbox) int { return b.Created.Compare(a.Created) })
	return remaining, nil
}

// Stop implements backend.Engine.
func (c *Cluster) Stop(ctx context.Context, id string, _ time.Duration) error {
	for {
		pods, err := c.list(ctx, labelID+"="+id)
		for _, pod := range pods {
			if !pod.Get("metadata.deletionTimestamp").Exists() {
				err = errors.Join(err, c.remove(ctx, pod.Get("metadata.name").Str))
			}
		}
		late := func(pod gjson.Result) bool { // on a node that is down
			due := pod.Get("metadata.deletionTimestamp")
			return due.Exists() && time.Since(due.Time()) > requestTimeout
		}
		if err != nil || len(slices.DeleteFunc(pods, late)) == 0 {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// Applied implements backend.Engine.
func (c *Cluster) Applied(ctx context.Context, id string) (*backend.Applied, error) {
	pods, err := c.list(ctx, labelID+"="+id)
	if pods = slices.DeleteFunc(pods, hasEnded); err != nil {
		return nil, err
	} else if len(pods) == 0 {
		return nil, backend.ErrNoSandbox
	}
	pod := pods[0]
	spec, container := pod.Get("spec"), pod.Get("spec.containers.0")
	texts := func(list gjson.Result) (all []string) {
		for _, item := range list.Array() {
			all = append(all, item.Str)
		}
		return all
	}
	security := container.Get("securityContext")
	a := &backend.Applied{
		Container: pod.Get("metadata.name").Str, State: strings.ToLower(pod.Get("status.phase").Str), Image: container.Get("image").Str,
		User:         spec.Get("securityContext.runAsUser").Raw + ":" + spec.Get("securityContext.runAsGroup").Raw,
		ReadOnlyRoot: security.Get("readOnlyRootFilesystem").Bool(), Privileged: security.Get("privileged").Bool(),
		CapDrop: texts(security.Get("capabilities.drop")), CapAdd: texts(security.Get("capabilities.add")),
		SecurityOpt: []string{
			"allowPrivilegeEscalation=" + security.Get("allowPrivilegeEscalation").Raw,
			"seccomp=" + spec.Get("securityContext.seccompProfile.type").Str,
		},
		Network: "the pod's, on " + spec.Get("nodeName").Str, Pids: -1, LogDriver: "the node's", Runtime: spec.Get("runtimeClassName").Str,
		Memory: quantity(container.Get("resources.limits.memory").Str), Tmpfs: map[string]string{},
	}
	a.MemorySwap = a.Memory
	millicores, isMilli := strings.CutSuffix(container.Get("resources.limits.cpu").Str, "m")
	if a.CPUs = gjson.Parse(millicores).Float(); isMilli {
		a.CPUs /= 1000
	}
	for _, m := range container.Get("volumeMounts").Array() {
		volume, target := spec.Get(fmt.Sprintf(`volumes.#(name==%q)`, m.Get("name").Str)), m.Get("mountPath").Str
		if claim := volume.Get("persistentVolumeClaim.claimName").Str; claim != "" {
			a.Mounts = append(a.Mounts, backend.AppliedMount{Type: "claim", Source: claim, Target: target, Writable: true})
		} else {
			a.Tmpfs[target] = fmt.Sprintf("%s,size=%d", policy.Mount{Writable: !m.Get("readOnly").Bool()}.Mode(),
				quantity(volume.Get("emptyDir.sizeLimit").Str))
		}
	}
	return a, nil
}

// quantity reads a size as the API server spells one that was given in bytes.
func quantity(text string) int64 {
	digits := strings.TrimRight(text, "kMGT")
	n := gjson.Parse(digits).Int()
	for range strings.Index(" kMGT", text[len(digits):]) {
		n *= 1000
	}
	return n
}
