package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// A watch follows one pod.
type watch struct {
	changed chan struct{}

	mu      sync.Mutex
	pod     gjson.Result
	deleted bool
}

func (c *Cluster) watch(ctx context.Context, created gjson.Result) *watch {
	w := &watch{changed: make(chan struct{}, 1), pod: created}
	name := created.Get("metadata.name").Str
	go func() {
		// The API server ends each watch after a while. The next begins with the pod as it is, if it is.
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			if events, err := c.api.open(ctx, http.MethodGet, c.path("pods?watch=1&fieldSelector=metadata.name%3D"+name), nil); err == nil {
				w.follow(json.NewDecoder(events))
				_ = events.Close()
			}
		}
	}()
	return w
}

func (w *watch) follow(events *json.Decoder) {
	for {
		var event struct {
			Type   string
			Object json.RawMessage
		}
		if events.Decode(&event) != nil || event.Type == "ERROR" {
			return
		}
		w.mu.Lock()
		w.pod, w.deleted = gjson.ParseBytes(event.Object), event.Type == "DELETED"
		w.mu.Unlock()
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}

func (w *watch) now() (pod gjson.Result, deleted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pod, w.deleted || w.pod.Get("metadata.deletionTimestamp").Exists()
}

func label(pod gjson.Result, name string) string { return pod.Get("metadata.labels").Map()[name].Str }

func hasEnded(pod gjson.Result) bool {
	phase := pod.Get("status.phase").Str
	return phase == "Succeeded" || phase == "Failed" || pod.Get("metadata.deletionTimestamp").Exists()
}

func words(reason gjson.Result) string {
	return strings.TrimSuffix(reason.Get("reason").Str+": "+strings.TrimSuffix(reason.Get("message").Str, "."), ": ")
}

// whyEnded is the cluster's reason for ending a pod, or "" if it has given none.
func whyEnded(pod gjson.Result, deleted bool) string {
	disruption := pod.Get(`status.conditions.#(type=="DisruptionTarget")`)
	switch {
	case pod.Get("status.reason").Str != "":
		return "the cluster ended the pod (" + words(pod.Get("status")) + ")"
	case disruption.Get("status").Str == "True":
		return "the cluster ended the pod (" + words(disruption) + ")"
	case deleted:
		return "the pod was deleted"
	}
	return ""
}

func containerStates(pod gjson.Result) []gjson.Result {
	return slices.Concat(pod.Get("status.initContainerStatuses.#.state").Array(), pod.Get("status.containerStatuses.#.state").Array())
}

// whyFailed is the reason why a pod that has not been linked to never will be, or "".
func whyFailed(pod gjson.Result, p policy.Policy) string {
	for i, state := range containerStates(pod) {
		waiting, ended := state.Get("waiting"), state.Get("terminated")
		switch reason := waiting.Get("reason").Str; {
		case strings.Contains(reason, "Image"):
			return fmt.Sprintf("the node cannot pull an image (%s); check that it can reach the registry, "+
				"and the imagePullSecrets of the namespace's default service account", words(waiting))
		case strings.Contains(reason, "Error"):
			return fmt.Sprintf("the pod cannot start (%s); check the grants and the image", words(waiting))
		case ended.Get("reason").Str == "OOMKilled":
			return fmt.Sprintf("the sandbox ran out of memory (%s); raise the limit with --memory", policy.FormatSize(p.Memory.Value))
		case ended.Exists() && (i > 0 || ended.Get("exitCode").Int() != 0):
			return fmt.Sprintf("the pod ended with status %d as it started (%s); check that MCP_BOX_REGISTRY has this version's guest",
				ended.Get("exitCode").Int(), words(ended))
		}
	}
	return ""
}

// whyUnscheduled is the scheduler's reason, or "".
func whyUnscheduled(pod gjson.Result) string {
	if scheduled := pod.Get(`status.conditions.#(type=="PodScheduled")`); scheduled.Get("status").Str == "False" {
		return words(scheduled)
	}
	return ""
}

// lastWarning asks for a pod's events, which alone tell of a volume or a network that cannot be set up. Not everyone may.
func (c *Cluster) lastWarning(ctx context.Context, pod gjson.Result) string {
	selector := url.QueryEscape("type=Warning,involvedObject.name=" + pod.Get("metadata.name").Str)
	events, _ := c.api.get(ctx, c.path("events?fieldSelector="+selector))
	last := ""
	for _, state := range containerStates(pod) {
		last = cmp.Or(last, words(state.Get("waiting")))
	}
	for _, event := range events.Get("items").Array() {
		last = words(event)
	}
	return last
}
