{{- $resources := list "kvcachebackends" "kvcachepools" "kvcachepoolbindings" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kvcache-operator
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
webhooks:
  {{- include "kvcache.specWebhooks" (dict "root" . "name" "default" "resources" $resources) | trim | nindent 2 }}
  - name: inject.kvcache-operator.io
    {{- include "kvcache.webhook" (dict "root" . "path" "/inject") | nindent 4 }}
    reinvocationPolicy: IfNeeded
    objectSelector:
      matchLabels:
        kvcache-operator.io/inject: "true"
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kvcache-operator
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
webhooks:
  {{- include "kvcache.specWebhooks" (dict "root" . "name" "validate" "resources" (append $resources "kvcachebackends/scale")) | trim | nindent 2 }}
