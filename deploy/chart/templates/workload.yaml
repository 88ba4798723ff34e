apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rouse
  namespace: rouse-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: rouse}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rouse
  namespace: rouse-system
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: rouse}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rouse
        {{- range $key, $value := .Values.podLabels }}
        {{ toJson $key }}: {{ toJson $value }}
        {{- end }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: rouse
      enableServiceLinks: false
      # More than --drain-timeout. A replica with no requests left goes at once.
      terminationGracePeriodSeconds: 630
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      priorityClassName: {{ toJson .Values.priorityClassName }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: rouse}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rouse
          image: {{ toJson .Values.image }}
          args:
            - serve
            - --serving={{ .Values.serving }}
            - --keda={{ .Values.keda }}
            {{- with .Values.domain }}
            - --domain
            - {{ toJson . }}
            {{- end }}
            {{- range .Values.args }}
            - {{ toJson . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: public, containerPort: 8080}
            - {name: public-tls, containerPort: 8443}
            - {name: private, containerPort: 8081}
            - {name: webhooks, containerPort: 9443}
            - {name: peers, containerPort: 7444}
            - {name: admin, containerPort: 7070}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
