apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: bundlegate
spec:
  maxUnavailable: 1
  # A replica that waits for a manifest serves nobody, and must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: bundlegate
