# It has no rule, so it allows nothing. A sandbox's granted hosts are dialled by the launcher.
# It names no namespace, so that it can be applied to any.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mcp-box-sandboxes
spec:
  podSelector:
    matchExpressions:
      - key: io.github.lowcache.mcp-box.sandbox
        operator: Exists
  policyTypes: [Ingress, Egress]
