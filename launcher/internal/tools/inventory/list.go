// Package inventory says which servers can be run, and which sandboxes are running.
package inventory

import (
	"cmp"
	"context"
	"errors"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// Listing describes a server that can be run by name.
type Listing struct {
	Name      string         `json:"name"`
	Source    string         `json:"source"`
	Spec      string         `json:"spec,omitempty"`
	Purpose   string         `json:"purpose"`
	Utilities []string       `json:"utilities"`
	Network   policy.Network `json:"network"`
	Image     string         `json:"image"` // present, missing, or unknown without an engine
}

// List describes the bundled servers and then the spec's. It needs no engine and fetches nothing.
func List(ctx context.Context, scope launch.Scope) (all []Listing) {
	e, _, err := docker.DialAndSweep(ctx, scope.Host)
	if err != nil {
		ui.Warnf("%v", err)
	}
	presence := map[source.Source]string{}
	add := func(s spec.Server, from string) {
		d := s.Source.Describe()
		labels := map[string]string{policy.LabelPrefix + "network": string(cmp.Or(d.Network, policy.None))}
		p, _, _ := policy.Resolve(policy.Request{Labels: labels, Bundled: true, Spec: s.Grants})
		if presence[s.Source] == "" {
			presence[s.Source] = present(ctx, e, scope.Machine, s.Source)
		}
		all = append(all, Listing{
			Name: s.Name, Source: s.Source.String(), Spec: from, Purpose: cmp.Or(d.Purpose, s.Source.String()),
			Utilities: append([]string{}, d.Utilities...), Network: p.Reach(), Image: presence[s.Source],
		})
	}
	for _, name := range bundled.ServerNames() {
		if _, shadowed := scope.Spec.Server(name); !shadowed {
			add(spec.Server{Name: name, Source: bundled.Image{Name: name}}, "")
		}
	}
	if scope.Spec != nil {
		for _, s := range scope.Spec.Servers {
			add(s, scope.Spec.Path)
		}
	}
	return all
}

func present(ctx context.Context, e *docker.Engine, machine *admit.Host, s source.Source) string {
	if e == nil {
		return "unknown"
	}
	switch _, err := s.Find(ctx, source.Env{Engine: e, Host: machine}, source.Request{}); {
	case errors.Is(err, source.ErrNoImage):
		return "missing"
	case err != nil:
		return "unknown"
	}
	return "present"
}
