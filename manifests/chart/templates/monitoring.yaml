{{- $labels := include "kvcache.labels" . | fromYaml }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: kvcache-operator
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) $labels .labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "kvcache.selector" $ | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: http
      interval: {{ .interval }}
      # A Binding's series keep the Binding's namespace.
      honorLabels: true
{{- end }}
{{- end }}
{{- with .Values.monitoring.podMonitors }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: kvcache-leaders
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) $labels .labels | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ $.Values.store.namespace | quote }}]
  selector:
    matchLabels:
      kvcache-operator.io/component: leader
  podMetricsEndpoints:
    - port: admin
      interval: {{ .interval }}
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_annotation_kvcache_operator_io_backend]
          targetLabel: backend
      # A tenant's whole name is its credential. The serial tells one holder of a domain from the next.
      metricRelabelings:
        - sourceLabels: [tenant_id]
          regex: '[^.]*\.([^.]*)\..*'
          targetLabel: tenant_serial
        - sourceLabels: [tenant_id]
          regex: '([^.]*)\..*'
          targetLabel: tenant_id
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: kvcache-engines
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) $labels .labels | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      kvcache-operator.io/inject: "true"
  podMetricsEndpoints:
    - port: {{ .enginePort | quote }}
      interval: {{ .interval }}
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_annotation_kvcache_operator_io_binding]
          targetLabel: binding
        - sourceLabels: [__meta_kubernetes_pod_annotation_kvcache_operator_io_role]
          targetLabel: engine_role
{{- end }}
{{- end }}
{{- with .Values.monitoring.rules }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kvcache-operator
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) $labels .labels | toYaml | nindent 4 }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kvcache-operator-dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) $labels .labels | toYaml | nindent 4 }}
data:
  kvcache-operator.json: |
    {{- $.Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
