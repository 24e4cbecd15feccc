# Whoever can create a pod can read its namespace's Secrets. So the sandboxes have one of their own, with none in it.
apiVersion: v1
kind: Namespace
metadata:
  name: mcp-box
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: mcp-box-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: mcp-box-sandboxes
  namespace: mcp-box-sandboxes
spec:
  hard:
    pods: "200"
    persistentvolumeclaims: "50"
