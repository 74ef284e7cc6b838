apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kvcache-operator
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
webhooks:
  - name: default.kvcache-operator.io
    {{- include "kvcache.webhook" (dict "root" . "path" "/default") | nindent 4 }}
    {{- include "kvcache.onlySpecChanges" . | nindent 4 }}
    rules:
      - apiGroups: [kvcache-operator.io]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [kvcachebackends, kvcachepools, kvcachepoolbindings]
        scope: "*"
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
  - name: validate.kvcache-operator.io
    {{- include "kvcache.webhook" (dict "root" . "path" "/validate") | nindent 4 }}
    {{- include "kvcache.onlySpecChanges" . | nindent 4 }}
    rules:
      - apiGroups: [kvcache-operator.io]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [kvcachebackends, kvcachebackends/scale, kvcachepools, kvcachepoolbindings]
        scope: "*"
