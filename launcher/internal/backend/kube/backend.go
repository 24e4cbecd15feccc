package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/box"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

const (
	// scheduleTimeout leaves a volume time to be bound, and a pod that is ending time to make room.
	scheduleTimeout = 20 * time.Second
	// startTimeout is within that of package box, so that the error can have the cluster's reason.
	startTimeout = 110 * time.Second
	// statusLag is how long a pod's status may take to tell why its stream ended.
	statusLag = 3 * time.Second
)

// Backend runs sandboxes in a cluster, with one guest image as their PID 1.
type Backend struct {
	Cluster *Cluster
	Guest   admit.Image
}

// Traits implements box.Backend.
func (b Backend) Traits() admit.Traits {
	return admit.Traits{Address: b.Cluster.address, Guest: b.Guest.ID, Cluster: true}
}

func (b Backend) layout(id string, plan *admit.Plan) layout {
	l := layout{
		ID: id, Nonce: state.NewID(), Server: plan.Server(), Launcher: b.Cluster.launcher, Policy: plan.Policy(), Image: plan.Image(), Guest: b.Guest,
		Home: plan.Home(), Dir: plan.Dir(), Endpoints: b.Cluster.endpoints,
	}
	if l.Policy.State.Value {
		l.Claim = ClaimName(plan.StateName())
	}
	return l
}

// Pod returns the pod that a plan would have.
func (b Backend) Pod(plan *admit.Plan) map[string]any { return b.layout("000000000000", plan).pod() }

func parsed(value object) gjson.Result {
	text, _ := json.Marshal(value)
	return gjson.ParseBytes(text)
}

// Start implements box.Backend.
func (b Backend) Start(ctx context.Context, id string, plan *admit.Plan) (box.Instance, error) {
	c, l := b.Cluster, b.layout(id, plan)
	err := l.check()
	if err == nil && l.Claim != "" {
		err = c.ensureClaim(ctx, l.Claim)
	}
	pod := l.pod()
	if err == nil { // before the pod, so that it is never without
		err = c.isolate(ctx, parsed(pod).Get("metadata.labels").Map())
	}
	if err != nil {
		return nil, err
	}
	c.count(+1)
	// A cancelled request may still take effect after we have cleaned up, so this runs to its end.
	created, err := c.api.do(context.WithoutCancel(ctx), http.MethodPost, c.path("pods"), pod)
	if err != nil {
		if errors.As(err, new(refusal)) {
			c.count(-1)
		}
		return nil, fmt.Errorf("the cluster refused the sandbox: %w; mend that in the cluster, or in the grants", err)
	}
	watching, unwatch := context.WithCancel(context.Background())
	i := &instance{cluster: c, layout: l, name: created.Get("metadata.name").Str, watch: c.watch(watching, created), unwatch: unwatch}
	labels := created.Get("metadata.labels").Map()
	if err = checkAdmitted(parsed(pod), created); err == nil && fmt.Sprint(labels) != fmt.Sprint(parsed(pod).Get("metadata.labels").Map()) {
		err = c.isolate(ctx, labels)
	}
	if err == nil {
		err = i.link(ctx)
	}
	if err != nil {
		i.Close()
		return nil, err
	}
	return i, nil
}

// An instance is one pod. It implements box.Instance.
type instance struct {
	cluster *Cluster
	layout
	name    string
	watch   *watch
	unwatch func()
	stream  *stream
	closed  sync.Once
}

// link waits for the guest's stream. A pod's status lags a second behind its container, so this does not wait for that.
func (i *instance) link(ctx context.Context) (err error) {
	began, pause := time.Now(), 25*time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		pod, deleted := i.watch.now()
		if why := cmp.Or(whyEnded(pod, deleted), whyFailed(pod, i.Policy)); why != "" {
			return errors.New(why)
		} else if why := whyUnscheduled(pod); why != "" && time.Since(began) > scheduleTimeout {
			fix := "make room in the cluster, or ask for less"
			if strings.Contains(why, "PersistentVolumeClaims") {
				fix = "give the cluster a default storage class, or a volume for the claim " + i.Claim
			}
			return fmt.Errorf("the pod cannot be scheduled (%s); %s", why, fix)
		}
		wait := time.Second
		if pod.Get("status.initContainerStatuses.0.state.terminated").Exists() {
			if i.stream, err = i.cluster.exec(ctx, i.name, i.guest(), "link"); err == nil {
				return nil
			} else if hasCode(err, http.StatusForbidden) || hasCode(err, http.StatusUnauthorized) {
				return fmt.Errorf("the cluster refused the sandbox's stream: %w; see mcp-box doctor", err)
			}
			wait, pause = pause, min(pause*5/4, time.Second) // the node may be pulling the image
		}
		select {
		case <-i.watch.changed:
		case <-time.After(wait):
		case <-ctx.Done():
			if time.Since(began) < startTimeout {
				return context.Cause(ctx)
			}
			asking, cancel := context.WithTimeout(context.Background(), statusLag)
			defer cancel()
			return fmt.Errorf("the pod did not start in %v (%s); mend that, or try again if an image is still on its way",
				startTimeout, cmp.Or(i.cluster.lastWarning(asking, pod), fmt.Sprint(err)))
		}
	}
}

func (i *instance) Stream() io.ReadWriteCloser { return i.stream }

// Warnings leaves to verify and doctor the limits that the user did not ask for, since no cluster has them.
func (i *instance) Warnings() []string {
	if from := i.Policy.Pids.From; from == policy.Flag || from == policy.Spec {
		return []string{"processes cannot be limited for one pod; the kubelet's podPidsLimit holds instead"}
	}
	return nil
}

// Wait does not wait for a pod whose stream we closed: its guest exits at that.
func (i *instance) Wait(context.Context) box.Exit {
	timeout := time.After(statusLag)
	for waiting := i.stream.lost.Load() && !i.stream.silent.Load(); ; {
		pod, deleted := i.watch.now()
		exit := box.Exit{Status: box.StatusUnknown, Reason: whyEnded(pod, deleted), Stderr: i.stream.Stderr()}
		ended := pod.Get("status.containerStatuses.0.state.terminated")
		switch {
		case exit.Reason != "":
		case ended.Get("reason").Str == "OOMKilled":
			exit.Reason = whyFailed(pod, i.Policy)
		case ended.Get("exitCode").Int() == wire.StatusReached:
			exit.Reason = "the sandbox was ended, since it came to reach the cluster's API; mend the cluster's NetworkPolicy"
		case ended.Get("exitCode").Int() == wire.StatusSilence:
			exit.Reason = fmt.Sprintf("the sandbox ended, since it heard nothing from the launcher for %v", wire.Silence)
		case ended.Exists():
			exit.Status = int(ended.Get("exitCode").Int())
		case waiting:
			select {
			case <-i.watch.changed:
			case <-timeout:
				waiting = false
			}
			continue
		case i.stream.lost.Load():
			exit.Reason = "the connection to the sandbox was lost; check the network, and the cluster"
		}
		return exit
	}
}

// Close goes on trying in the background, if the cluster does not answer soon.
func (i *instance) Close() {
	i.closed.Do(func() {
		if i.unwatch(); i.stream != nil {
			_ = i.stream.Close()
		}
		deleted := make(chan struct{})
		go func() {
			defer close(deleted)
			for tries := 0; tries < 20; tries++ {
				if i.cluster.remove(context.Background(), i.name) == nil {
					i.cluster.count(-1)
					return
				}
				time.Sleep(wire.Pulse)
			}
		}()
		select {
		case <-deleted:
		case <-time.After(2 * time.Second):
		}
	})
}
