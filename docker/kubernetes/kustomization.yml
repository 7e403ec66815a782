# A base. In your own kustomization, list this folder under resources:, and name your image:
#
#   images:
#     - { name: berth-app, newName: registry.example.com/my-app, newTag: "1.0" }
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - pod.yml
  - network-policy.yml
