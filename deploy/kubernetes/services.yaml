# Lookups, from any worker that is ready.
apiVersion: v1
kind: Service
metadata:
  name: stitch
spec:
  ports:
    - {name: http, port: 6066, targetPort: http}
---
# Every worker by itself, ready or not, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: stitch-workers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 6066, targetPort: http}
