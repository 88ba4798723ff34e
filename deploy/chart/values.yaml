# The image whose entry point is the rouse binary. Required.
image: ""
imagePullSecrets: []
replicas: 2

# The halves: Knative Serving's API, and KEDA's.
serving: true
keda: true

# Services answer at NAME.NAMESPACE.domain. With none, here or in config-domain, all are cluster-local.
domain: ""
# More flags for rouse serve, such as --trusted-proxies=10.0.0.0/8.
args: []

# The core Service "rouse", in front of the public listeners.
service:
  type: LoadBalancer
  annotations: {}

resources:
  requests:
    cpu: 100m
    memory: 128Mi
# For the ServiceAccount, as when it is given a cloud identity.
serviceAccountAnnotations: {}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
