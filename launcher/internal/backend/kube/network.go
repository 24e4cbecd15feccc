package kube

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
)

const policyName = "mcp-box-sandboxes"

func (c *Cluster) policies() string {
	return "/apis/networking.k8s.io/v1/namespaces/" + c.Namespace + "/networkpolicies"
}

// denyAll has no rule, so it allows nothing.
func denyAll() object {
	return object{
		"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": object{"name": policyName},
		"spec": object{
			"podSelector": object{"matchExpressions": []object{{"key": labelID, "operator": "Exists"}}},
			"policyTypes": []string{"Ingress", "Egress"},
		},
	}
}

// isolate makes sure that a pod with these labels is denied all traffic.
func (c *Cluster) isolate(ctx context.Context, labels map[string]gjson.Result) error {
	denied, err := c.isDenied(ctx, labels)
	if denied || err != nil {
		return err
	}
	if _, err = c.api.do(ctx, http.MethodPost, c.policies(), denyAll()); hasCode(err, http.StatusConflict) {
		if denied, err = c.isDenied(ctx, labels); err == nil && !denied {
			return fmt.Errorf("the NetworkPolicy %s no longer denies sandboxes all traffic; delete it, and it is made again", policyName)
		}
	} else if hasCode(err, http.StatusNotFound) {
		return c.noNamespace()
	} else if err != nil {
		return fmt.Errorf("no NetworkPolicy denies sandboxes the network, and one cannot be made: %w; "+
			"have an administrator run kubectl -n %s apply -f deploy/network-policy.yaml", err, c.Namespace)
	}
	return err
}

// isDenied returns an error if any policy would let such a pod connect, since policies only add to one another.
func (c *Cluster) isDenied(ctx context.Context, labels map[string]gjson.Result) (bool, error) {
	all, err := c.api.get(ctx, c.policies())
	if err != nil {
		return false, fmt.Errorf("cannot tell whether sandboxes are denied the network: %w; get the rights of deploy/rbac.yaml", err)
	}
	isolated := map[string]bool{}
	for _, p := range all.Get("items").Array() {
		if !selects(p.Get("spec.podSelector"), labels) {
			continue
		} else if p.Get("spec.ingress.#").Int()+p.Get("spec.egress.#").Int() > 0 {
			return false, fmt.Errorf("the NetworkPolicy %s would allow a sandbox some traffic; use a namespace of their own, "+
				"or have it leave out pods with the label %s", p.Get("metadata.name").Str, labelID)
		}
		for _, direction := range p.Get("spec.policyTypes").Array() {
			isolated[direction.Str] = true
		}
	}
	return isolated["Ingress"] && isolated["Egress"], nil
}

func selects(selector gjson.Result, labels map[string]gjson.Result) bool {
	for key, want := range selector.Get("matchLabels").Map() {
		if got, present := labels[key]; !present || got.Str != want.Str {
			return false
		}
	}
	for _, term := range selector.Get("matchExpressions").Array() {
		got, present := labels[term.Get("key").Str]
		among := present && slices.ContainsFunc(term.Get("values").Array(), func(v gjson.Result) bool { return v.Str == got.Str })
		if !map[string]bool{"In": among, "NotIn": !among, "Exists": present, "DoesNotExist": !present}[term.Get("operator").Str] {
			return false
		}
	}
	return true
}
