package kube

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// ClaimName names the volume claim of a server's state. The hash keeps apart names that differ only in what a claim's cannot hold.
func ClaimName(stateName string) string {
	plain := strings.NewReplacer(".", "-", "_", "-").Replace(strings.ToLower(state.Slug(stateName)))
	return fmt.Sprintf("mcp-box-%.36s-%.16s", plain, state.Hash(stateName))
}

// ensureClaim leaves one that is there as it is, so an administrator can make it beforehand, of another class or size.
func (c *Cluster) ensureClaim(ctx context.Context, name string) error {
	claims := c.path("persistentvolumeclaims")
	_, err := c.api.get(ctx, claims+"/"+name)
	if hasCode(err, http.StatusNotFound) {
		_, err = c.api.do(ctx, http.MethodPost, claims, object{
			"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": object{"name": name, "labels": object{labelState: name}},
			"spec": object{"accessModes": []string{"ReadWriteOnce"}, "resources": object{"requests": object{"storage": "1Gi"}}},
		})
	}
	if hasCode(err, http.StatusNotFound) {
		return c.noNamespace()
	} else if err != nil && !hasCode(err, http.StatusConflict) {
		return fmt.Errorf("--state needs the volume claim %s: %w; create it, or drop --state", name, err)
	}
	return nil
}

// CheckClaimIsFree says why a claim cannot be removed, if that is so.
func (c *Cluster) CheckClaimIsFree(ctx context.Context, name string) error {
	if _, err := c.api.get(ctx, c.path("persistentvolumeclaims/"+name)); err != nil {
		return fmt.Errorf("%w; name the server as run does", err)
	}
	pods, err := c.list(ctx, labelState+"="+name)
	for _, pod := range pods {
		if !hasEnded(pod) {
			return fmt.Errorf("%s is in use; end its sandbox with mcp-box stop %s", name, label(pod, labelID))
		}
	}
	return err
}

// RemoveClaim deletes a server's state.
func (c *Cluster) RemoveClaim(ctx context.Context, name string) error {
	_, err := c.api.do(ctx, http.MethodDelete, c.path("persistentvolumeclaims/"+name), nil)
	return err
}
