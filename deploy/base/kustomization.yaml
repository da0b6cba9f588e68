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
# The name has no hash, so a change reaches the running pods, which reload it. List pinned and rules files here too.
configMapGenerator:
  - name: bundlegate
    options:
      disableNameSuffixHash: true
    files:
      - config.yaml
