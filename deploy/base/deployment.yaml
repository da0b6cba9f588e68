apiVersion: apps/v1
kind: Deployment
metadata:
  name: bundlegate
spec:
  replicas: 2
  # The router must have heard of a new pod before an old one goes.
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    spec:
      # More than shutdownDelayMillis + maxTimeoutMillis + manifestTimeoutMillis + 1 s.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      # No runAsUser: OpenShift assigns one from the namespace's range, and elsewhere the image's holds.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: bundlegate
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: bundlegate
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: bundlegate
          image: bundlegate
          envFrom:
            - secretRef:
                name: bundlegate
          ports:
            - name: public
              containerPort: 8080
            - name: admin
              containerPort: 9090
          startupProbe:
            httpGet: {path: /healthz, port: public}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: public}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 3
          # Not /readyz: a restart does not bring a Tool Service back.
          livenessProbe:
            httpGet: {path: /healthz, port: public}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # No CPU limit: one event loop serves all calls, so throttling it stalls them all.
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # No subPath: Kubernetes never updates a file that is mounted by one.
          volumeMounts:
            - name: config
              mountPath: /etc/bundlegate
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: bundlegate
