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
    {{- include "kvcache.webhook" (dict "root" . "path" "/inject" "failurePolicy" .Values.webhook.injectFailurePolicy) | nindent 4 }}
    reinvocationPolicy: IfNeeded
    objectSelector:
      matchLabels:
        kvcache-operator.io/inject: "true"
    matchConditions:
      {{- include "kvcache.engineNamespaces" . | nindent 6 }}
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
  - name: validate-delete.kvcache-operator.io
    {{- include "kvcache.webhook" (dict "root" . "path" "/validate") | nindent 4 }}
    matchConditions:
      - name: in-the-foreground
        expression: "has(request.options.propagationPolicy) && request.options.propagationPolicy == 'Foreground'"
    rules:
      - apiGroups: [kvcache-operator.io]
        apiVersions: [v1alpha1]
        operations: [DELETE]
        resources: [kvcachebackends]
        scope: Cluster
  # This one only warns, so it fails open and soon. The condition keeps other workloads from waiting for it.
  - name: workloads.kvcache-operator.io
    {{- include "kvcache.webhook" (dict "root" . "path" "/workloads" "failurePolicy" "Ignore" "timeoutSeconds" 2) | nindent 4 }}
    matchConditions:
      {{- include "kvcache.engineNamespaces" . | nindent 6 }}
      - name: asks-for-injection
        expression: >-
          [object, has(object.spec.jobTemplate) ? object.spec.jobTemplate : object,
           has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec.template : object.spec.template].exists(o, has(o.metadata) && (
            has(o.metadata.labels) && 'kvcache-operator.io/inject' in o.metadata.labels ||
            has(o.metadata.annotations) && 'kvcache-operator.io/binding' in o.metadata.annotations))
      - name: not-from-a-controller
        expression: "!request.userInfo.username.startsWith('system:serviceaccount:kube-system:')"
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [daemonsets, deployments, replicasets, statefulsets]
        scope: Namespaced
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [cronjobs, jobs]
        scope: Namespaced
