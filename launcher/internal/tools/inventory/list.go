// Package inventory says which servers can be run, and which sandboxes are running.
package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/backend"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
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
	Image     string         `json:"image"`   // present, missing, or unknown without an engine
	Grants    []string       `json:"grants"`  // each a flag with its value, less that of a variable
	Version   string         `json:"version"` // of its package, once that is at hand
}

// List describes the bundled servers and then the spec's. It needs no engine and fetches nothing.
func List(ctx context.Context, scope launch.Scope) (all []Listing) {
	e, _, err := launch.DialAndSweep(ctx, scope.Host)
	if err != nil {
		ui.Warnf("%v", err)
	}
	seen := map[string]presence{}
	add := func(s spec.Server, from string) {
		d := s.Source.Describe()
		if base, _ := kinds.ParseBase(s.Grants.Base); base != nil {
			d.Utilities = base.Describe().Utilities
		}
		labels := map[string]string{policy.LabelPrefix + "network": string(cmp.Or(d.Network, policy.None))}
		p, _, _ := policy.Resolve(policy.Request{Labels: labels, Bundled: true, Spec: s.Grants})
		what := fmt.Sprint(s.Source, p.Base, p.With, p.Program, p.InstallScripts)
		if _, known := seen[what]; !known || scope.Lock != nil {
			seen[what] = look(ctx, e, scope, s.Name)
		}
		all = append(all, Listing{
			Name: s.Name, Source: s.Source.String(), Spec: from, Purpose: cmp.Or(d.Purpose, s.Source.String()),
			Utilities: append([]string{}, d.Utilities...), Network: p.Reach(),
			Image: seen[what].image, Version: seen[what].version, Grants: grantsOf(s),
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

type presence struct{ image, version string }

func look(ctx context.Context, e backend.Engine, scope launch.Scope, name string) presence {
	t, err := scope.Lookup(launch.Request{Server: name})
	if err != nil { // a lock that is out of date, which a run reports
		scope.Lock = nil
		t, err = scope.Lookup(launch.Request{Server: name})
	}
	if e == nil || err != nil {
		return presence{image: "unknown"}
	}
	switch found, err := t.Find(ctx, e); {
	case errors.Is(err, source.ErrNoImage):
		return presence{"missing", found.Version}
	case err != nil:
		return presence{"unknown", found.Version}
	default:
		return presence{"present", found.Version}
	}
}

// grantsOf names variables and secrets without their values and sources, either of which may give a secret away.
func grantsOf(s spec.Server) []string {
	names := func(grants []string) (keys []string) {
		for _, grant := range grants {
			key, _, _ := strings.Cut(grant, "=")
			keys = append(keys, key)
		}
		return keys
	}
	g := s.Grants
	g.Env, g.Secrets = names(g.Env), names(g.Secrets)
	return append([]string{}, g.Lines()...)
}
