apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: bundlegate
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: bundlegate
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: ingress
      ports:
        - port: 8080
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 9090
