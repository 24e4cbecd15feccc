apiVersion: v1
kind: ServiceAccount
metadata:
  name: mcp-box
  namespace: mcp-box
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mcp-box
  namespace: mcp-box-sandboxes
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, list, watch]
  # A WebSocket begins with a GET, and newer clusters ask for create as well.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  # Only for servers with state.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcp-box
  namespace: mcp-box-sandboxes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mcp-box
subjects:
  - kind: ServiceAccount
    name: mcp-box
    namespace: mcp-box
