apiVersion: v1
kind: Service
metadata:
  name: kvcache-operator-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
    app.kubernetes.io/component: webhook
spec:
  selector:
    {{- include "kvcache.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: v1
kind: Service
metadata:
  name: kvcache-operator-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  selector:
    {{- include "kvcache.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
