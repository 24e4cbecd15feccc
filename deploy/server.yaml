apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcp-box
  namespace: mcp-box
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: mcp-box
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mcp-box
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9811"
    spec:
      serviceAccountName: mcp-box
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: mcp-box
          image: ghcr.io/lowcache/mcp-box-launcher:0.2.0
          args:
            - serve
            - --listen=:8811
            - --plain-http # put TLS in front of it
            - --hostname=mcp-box.mcp-box,mcp-box.mcp-box.svc,mcp-box.mcp-box.svc.cluster.local
            - --token=team=env:TOKEN
            - --metrics=:9811
            - --audit-to-stdout
          env:
            - name: DOCKER_HOST # and not --host, so that commands under kubectl exec have it too
              value: kube:///mcp-box-sandboxes
            - name: XDG_STATE_HOME
              value: /tmp
            - name: TOKEN
              valueFrom:
                secretKeyRef:
                  name: mcp-box
                  key: token
          ports:
            - name: mcp
              containerPort: 8811
            - name: metrics
              containerPort: 9811
          readinessProbe:
            httpGet:
              path: /healthz
              port: mcp
            periodSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: mcp
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
            limits:
              memory: 1Gi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: spec
              mountPath: /etc/mcp-box
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: spec
          configMap:
            name: mcp-box-spec
        - name: tmp
          emptyDir:
            sizeLimit: 1Gi
---
apiVersion: v1
kind: Service
metadata:
  name: mcp-box
  namespace: mcp-box
spec:
  selector:
    app.kubernetes.io/name: mcp-box
  sessionAffinity: ClientIP # a session lives in one replica
  ports:
    - name: mcp
      port: 8811
      targetPort: mcp
