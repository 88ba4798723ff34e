# A helper that runs only while the Service "files" has traffic, by Rouse's own request metric. It needs Prometheus:
#
#   prometheus --config.file examples/follower/prometheus.conf --web.listen-address 127.0.0.1:9090
#   rouse apply -f examples/files -f examples/follower
#   curl http://files.default.localhost:8080; rouse why follower
apiVersion: apps/v1
kind: Deployment
metadata:
  name: follower
spec:
  minReadySeconds: 1
  selector:
    matchLabels: {app: follower}
  template:
    metadata:
      labels: {app: follower}
    spec:
      runtimeClassName: process
      containers:
        - name: follower
          command: [sleep, "86400"]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: follower
spec:
  scaleTargetRef:
    name: follower
  maxReplicaCount: 4
  pollingInterval: 1
  cooldownPeriod: 5
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://127.0.0.1:9090
        query: sum(rate(rouse_requests_total{namespace="default", service="files"}[15s]))
        threshold: "100"
