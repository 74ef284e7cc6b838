{{- if eq .Values.store.namespace .Release.Namespace }}
{{- fail (printf "store.namespace and the release's namespace are both %q: choose two, so that no store account has permissions beside the operator's credentials" .Release.Namespace) }}
{{- end }}
{{- if .Values.createNamespace }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
{{- end }}
{{- if .Values.store.createNamespace }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Values.store.namespace | quote }}
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ .Values.store.podSecurity }}
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
