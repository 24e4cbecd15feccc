package prune

import (
	"context"
	"errors"

	"github.com/lowcache/mcp-box/launcher/internal/backend/kube"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
)

// inCluster leaves images to the kubelets.
func inCluster(ctx context.Context, scope launch.Scope, o Options) ([]Item, error) {
	c, err := kube.Dial(ctx, kube.Address(scope.Host))
	if err == nil {
		_, err = c.Sweep(ctx)
	}
	if err != nil {
		return nil, err
	}
	var claims []string
	for _, server := range o.States {
		if t, err := scope.Lookup(launch.Request{Server: server}); err == nil {
			server = t.StateName()
		}
		if err := c.CheckClaimIsFree(ctx, kube.ClaimName(server)); err != nil {
			return nil, err
		}
		claims = append(claims, kube.ClaimName(server))
	}
	p := &pruner{Options: o, removed: []Item{}}
	for _, claim := range claims {
		p.remove("state", claim, func() error { return c.RemoveClaim(ctx, claim) })
	}
	p.logs()
	p.snapshots(ctx)
	return p.removed, errors.Join(p.errs...)
}
