# mcp-box serve in the namespace mcp-box, with its sandboxes in mcp-box-sandboxes. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - network-policy.yaml
  - rbac.yaml
  - server.yaml
configMapGenerator:
  - name: mcp-box-spec
    namespace: mcp-box
    files: [mcp-box.yaml]
patches:
  - target:
      kind: NetworkPolicy
    patch: |
      - op: add
        path: /metadata/namespace
        value: mcp-box-sandboxes
