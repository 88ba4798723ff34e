{{- if .Values.serving }}
apiVersion: v1
kind: Service
metadata:
  name: rouse
  namespace: rouse-system
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ toJson .Values.service.type }}
  selector: {app.kubernetes.io/name: rouse}
  ports:
    - {name: http, port: 80, targetPort: public}
    - {name: https, port: 443, targetPort: public-tls}
---
{{- end }}
# The core Service of each Route is an alias of this one.
apiVersion: v1
kind: Service
metadata:
  name: rouse-private
  namespace: rouse-system
spec:
  selector: {app.kubernetes.io/name: rouse}
  ports:
    - {name: http, port: 80, targetPort: private}
    - {name: https-webhooks, port: 9443, targetPort: webhooks}
