# A second fence, around the whole pod: nothing comes in, and only DNS and the public web go out.
# Add a rule for each private host or other port that the manifest grants. It takes effect only
# under a network plugin that enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: berth-app
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: berth-app
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
      ports:
        - { protocol: UDP, port: 53 }
        - { protocol: TCP, port: 53 }
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports:
        - { protocol: TCP, port: 80 }
        - { protocol: TCP, port: 443 }
