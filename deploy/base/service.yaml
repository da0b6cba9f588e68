apiVersion: v1
kind: Service
metadata:
  name: bundlegate
spec:
  # The admin port is left out, so that no Route can reach it. Each replica is scraped at its own address.
  ports:
    - name: public
      port: 8080
      targetPort: public
