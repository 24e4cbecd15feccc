package launch

import (
	"context"
	"errors"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/image"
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
func (c Catalog) List(ctx context.Context) (all []Listing) {
	e, _, err := Connect(ctx, c.Host)
	if err != nil {
		ui.Warnf("%v", err)
	}
	presence := map[image.Source]string{}
	add := func(s spec.Server, from string) {
		l := Listing{Name: s.Name, Source: s.Source.String(), Spec: from, Purpose: s.Source.String(), Utilities: []string{}}
		var labels map[string]string
		if s.Source.Kind == image.Bundled {
			d := image.Describe(s.Source.Ref)
			l.Purpose, l.Utilities, labels = d.Purpose, d.Utilities, map[string]string{policy.LabelPrefix + "network": d.Network}
		}
		p, _, _ := policy.Resolve(policy.Request{Labels: labels, Bundled: true, Spec: s.Grants})
		if presence[s.Source.Image()] == "" {
			presence[s.Source.Image()] = present(ctx, e, s.Source)
		}
		l.Network, l.Image = p.Reach(), presence[s.Source.Image()]
		all = append(all, l)
	}
	for _, name := range image.ServerNames() {
		if _, shadowed := c.Spec.Server(name); !shadowed {
			add(spec.Server{Name: name, Source: image.Source{Ref: name}}, "")
		}
	}
	if c.Spec != nil {
		for _, s := range c.Spec.Servers {
			add(s, c.Spec.Path)
		}
	}
	return all
}

func present(ctx context.Context, e *docker.Engine, s image.Source) string {
	if e == nil {
		return "unknown"
	} else if _, err := image.Find(ctx, e, s); errors.Is(err, docker.ErrNoImage) {
		return "missing"
	} else if err != nil {
		return "unknown"
	}
	return "present"
}
