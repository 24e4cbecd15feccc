package kube

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// What a launcher must be allowed in its namespace, as VERB RESOURCE. deploy/rbac.yaml grants just these.
var (
	NeededAlways = []string{
		"create pods", "delete pods", "list pods", "watch pods", "get pods/exec", "create pods/exec", "list networkpolicies",
	}
	NeededForState = []string{"get persistentvolumeclaims", "create persistentvolumeclaims"}
)

// Forbidden returns those of some actions that the cluster would refuse.
func (c *Cluster) Forbidden(ctx context.Context, actions []string) (forbidden []string, err error) {
	for _, action := range actions {
		verb, resource, _ := strings.Cut(action, " ")
		resource, subresource, _ := strings.Cut(resource, "/")
		group := map[string]string{"networkpolicies": "networking.k8s.io"}[resource]
		review, err := c.api.do(ctx, http.MethodPost, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", object{
			"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": object{"resourceAttributes": object{
				"namespace": c.Namespace, "verb": verb, "group": group, "resource": resource, "subresource": subresource,
			}},
		})
		if err != nil {
			return nil, err
		} else if !review.Get("status.allowed").Bool() {
			forbidden = append(forbidden, action)
		}
	}
	return forbidden, nil
}

// HasPolicy reports whether a NetworkPolicy denies sandboxes all traffic. It is an error if one allows them any.
func (c *Cluster) HasPolicy(ctx context.Context) (bool, error) {
	return c.isDenied(ctx, map[string]gjson.Result{labelID: {Str: "000000000000"}})
}

// CheckNamespace returns an error if it is known not to exist. Not everyone may ask.
func (c *Cluster) CheckNamespace(ctx context.Context) error {
	if _, err := c.api.get(ctx, "/api/v1/namespaces/"+c.Namespace); hasCode(err, http.StatusNotFound) {
		return c.noNamespace()
	}
	return nil
}

func (c *Cluster) noNamespace() error {
	return fmt.Errorf("there is no namespace %s; make it with kubectl create namespace %[1]s", c.Namespace)
}
