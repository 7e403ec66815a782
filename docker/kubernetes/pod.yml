# Meets the "restricted" Pod Security level. Without root, a container holds one app, which shares
# uid 1000 with agent-init.
apiVersion: v1
kind: Pod
metadata:
  name: berth-app
  labels:
    app.kubernetes.io/name: berth-app
spec:
  automountServiceAccountToken: false
  # Each Service would add variables, and one named berth-http-rpc would set BERTH_HTTP_RPC_PORT.
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: app
      image: berth-app
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      resources:
        limits:
          memory: 256Mi
      livenessProbe:
        exec:
          command: [/usr/local/bin/agent-init, --status]
        # With the usual second, a busy node restarts a healthy pod.
        timeoutSeconds: 15
      volumeMounts:
        - { name: tmp, mountPath: /tmp }
        - { name: workspace, mountPath: /workspace }
  volumes:
    - { name: tmp, emptyDir: {} }
    - { name: workspace, emptyDir: {} }
