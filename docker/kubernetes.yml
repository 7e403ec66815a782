# Meets the "restricted" Pod Security level. The tests run these settings under Docker, not on a
# cluster. Without root, a container holds one app, which shares uid 1000 with agent-init.
apiVersion: v1
kind: Pod
metadata:
  name: berth-app
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: app
      image: registry.example.com/berth-app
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
      volumeMounts:
        - { name: tmp, mountPath: /tmp }
        - { name: workspace, mountPath: /workspace }
  volumes:
    - { name: tmp, emptyDir: {} }
    - { name: workspace, emptyDir: {} }
