# A worker that sleeps until the Redis list "jobs" has work. It needs redis-server running on this machine, and redis-cli.
#
#   rouse apply -f examples/worker
#   redis-cli rpush jobs $(seq 20)
#   rouse logs worker -f
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  minReadySeconds: 2
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      runtimeClassName: process
      containers:
        - name: worker
          command: [sh, work.sh]
          env:
            - {name: REDIS, value: "127.0.0.1:6379"}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef:
    name: worker
  maxReplicaCount: 4
  pollingInterval: 1
  cooldownPeriod: 10
  triggers:
    - type: redis
      metadata:
        addressFromEnv: REDIS
        listName: jobs
        listLength: "5"
