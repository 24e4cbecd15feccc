package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/backend/kube"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
)

func cluster(ctx context.Context, address string) []Finding {
	c, err := kube.Dial(ctx, address)
	if err == nil {
		err = c.CheckNamespace(ctx)
	}
	if err != nil {
		return []Finding{failed("engine", err)}
	}
	_, _ = c.Sweep(ctx) // access says if that is forbidden
	return []Finding{
		{"engine", OK, fmt.Sprintf("%s, from %s", address, c.How), ""},
		{"version", OK, fmt.Sprintf("Kubernetes %s, in the namespace %s", c.Version, c.Namespace), ""},
		access(ctx, c), networkPolicy(ctx, c), published(ctx, c),
		{"limits", Warning, "a cluster enforces memory and cpus, but has no process limit for one pod, and cannot mount /tmp noexec",
			"set podPidsLimit on its kubelets; mcp-box verify shows what a sandbox gets"},
	}
}

func access(ctx context.Context, c *kube.Cluster) Finding {
	const fix = "have an administrator grant that, as deploy/rbac.yaml does"
	forbidden, err := c.Forbidden(ctx, kube.NeededAlways)
	if err != nil {
		return failed("access", err)
	} else if len(forbidden) > 0 {
		return Finding{"access", Problem, "not allowed to " + strings.Join(forbidden, ", "), fix}
	} else if forbidden, _ = c.Forbidden(ctx, kube.NeededForState); len(forbidden) > 0 {
		return Finding{"access", Warning, "not allowed to " + strings.Join(forbidden, ", ") + ", which --state needs", fix}
	}
	return Finding{"access", OK, "allowed all that sandboxes need", ""}
}

func networkPolicy(ctx context.Context, c *kube.Cluster) Finding {
	const tested = "; whether that is enforced, each start tests, as does mcp-box verify"
	present, err := c.HasPolicy(ctx)
	if err != nil {
		return failed("network", err)
	} else if present {
		return Finding{"network", OK, "a NetworkPolicy denies sandboxes all traffic" + tested, ""}
	} else if forbidden, _ := c.Forbidden(ctx, []string{"create networkpolicies"}); len(forbidden) > 0 {
		return Finding{"network", Problem, "no NetworkPolicy denies sandboxes the network, and one cannot be made",
			"have an administrator run kubectl -n " + c.Namespace + " apply -f deploy/network-policy.yaml"}
	}
	return Finding{"network", OK, "the first start will make a deny-all NetworkPolicy" + tested, ""}
}

func published(ctx context.Context, c *kube.Cluster) Finding {
	env := source.Env{Engine: c, InRegistries: true}
	if _, err := bundled.Guest.Local(ctx, env); err != nil {
		return failed("images", err)
	}
	var missing []string
	for _, name := range append(bundled.ServerNames(), bundled.Remote.Name) {
		if _, err := (bundled.Image{Name: name}).Local(ctx, env); err != nil {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return Finding{"images", Warning, "the registry lacks " + strings.Join(missing, ", "), "put each there with mcp-box build NAME --push"}
	}
	return Finding{"images", OK, "the registry has the guest, the bundled servers and the bridge", ""}
}
