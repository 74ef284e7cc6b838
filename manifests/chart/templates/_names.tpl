{{/* A cluster holds one operator, so names do not depend on the release. */}}

{{- define "kvcache.selector" -}}
app.kubernetes.io/name: kvcache-operator
{{- end }}

{{/* The version ends in the number of the format that this release stores. downgrade.yaml reads it. */}}
{{- define "kvcache.labels" -}}
{{ include "kvcache.selector" . }}
app.kubernetes.io/version: {{ printf "%s_format3" (.Chart.AppVersion | replace "+" "_" | trunc 52) | quote }}
{{- end }}

{{- define "kvcache.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}

{{/* The names of the pull Secrets, joined by commas. */}}
{{- define "kvcache.pullSecrets" -}}
{{- $names := .Values.image.pullSecrets | default list -}}
{{- if .Values.image.dockerConfigJSON }}{{ $names = append $names "kvcache-operator-pull" }}{{ end -}}
{{ join "," $names }}
{{- end }}

{{- define "kvcache.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: kvcache-operator
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* The part that all webhooks share. The operator fills in caBundle. */}}
{{- define "kvcache.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ .failurePolicy | default "Fail" }}
timeoutSeconds: {{ .timeoutSeconds | default .root.Values.webhook.timeoutSeconds }}
clientConfig:
  service:
    name: kvcache-operator-webhook
    namespace: {{ .root.Release.Namespace | quote }}
    path: {{ .path }}
{{- end }}

{{/*
The match condition for the namespaces in which Pods are injected. It is no namespaceSelector, because
AKS rewrites that field, and Helm 4 then fails each upgrade with a conflict.
*/}}
{{- define "kvcache.engineNamespaces" -}}
- name: engine-namespace
  expression: {{ printf "!(request.namespace in %s)" (list "kube-system" .Release.Namespace | uniq | toJson) | quote }}
{{- end }}

{{/*
One webhook for creations and one for updates. The second's condition keeps finalizers, labels and
annotations editable while the operator is down, and the first is spared the time to evaluate it.
*/}}
{{- define "kvcache.specWebhooks" -}}
{{- range $operation := list "create" "update" }}
- name: {{ $.name }}-{{ $operation }}.kvcache-operator.io
  {{- include "kvcache.webhook" (dict "root" $.root "path" (print "/" $.name)) | nindent 2 }}
  {{- if eq $operation "update" }}
  matchConditions:
    - name: spec-changed
      expression: "!has(object.spec) || object.spec != oldObject.spec"
  {{- end }}
  rules:
    - apiGroups: [kvcache-operator.io]
      apiVersions: [v1alpha1]
      operations: [{{ upper $operation }}]
      resources: {{ toJson $.resources }}
      scope: "*"
{{- end }}
{{- end }}
