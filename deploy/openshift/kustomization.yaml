apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: bundlegate
resources:
  - ../base
  - routes.yaml
patches:
  - path: network-policy.yaml
