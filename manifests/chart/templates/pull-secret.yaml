{{- if .Values.image.dockerConfigJSON }}
{{- range $namespace := list .Release.Namespace .Values.store.namespace }}
---
apiVersion: v1
kind: Secret
metadata:
  name: kvcache-operator-pull
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "kvcache.labels" $ | nindent 4 }}
  {{- if eq $namespace $.Values.store.namespace }}
  annotations:
    # Stores outlive the release, and their leaders still pull the supervisor.
    helm.sh/resource-policy: keep
  {{- end }}
type: kubernetes.io/dockerconfigjson
data:
  .dockerconfigjson: {{ $.Values.image.dockerConfigJSON | b64enc }}
{{- end }}
{{- end }}
