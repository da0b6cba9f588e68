apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: bundlegate
    includeSelectors: true
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
  - network-policy.yaml
# The generated name holds a hash of the file, so a changed config rolls the pods.
configMapGenerator:
  - name: bundlegate
    files:
      - config.yaml
