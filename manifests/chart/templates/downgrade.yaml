{{- /*
An earlier release would restart store Pods, and its CRDs would drop fields from every spec. Helm goes on past a refused
object, so each of the chart's objects is guarded. The mark is in a label that earlier charts set too: when a failed
rollback is repeated, Helm 3 resets such a label, and would leave one that those charts do not know. The CRDs of format 1
have no such label, so a CRD's mark is the title of its schema.
*/ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kvcache-operator-downgrade
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
spec:
  matchConstraints:
    objectSelector:
      matchLabels:
        {{- include "kvcache.selector" . | nindent 8 }}
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [UPDATE], resources: ["*"]}
    excludeResourceRules:
      - {apiGroups: ["", apps, discovery.k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [pods, replicasets, endpoints, endpointslices]}
  variables:
    - name: formats
      expression: >-
        [oldObject, object]
          .map(o, request.kind.kind == 'CustomResourceDefinition' ?
            o.spec.versions[0].schema.openAPIV3Schema.?title : o.metadata.?labels[?'app.kubernetes.io/version'])
          .map(text, string(text.orValue('')).find('_format[0-9]{1,6}$'))
          .map(mark, mark == '' ? 0 : int(mark.substring(7)))
  validations:
    - expression: variables.formats[1] >= variables.formats[0]
      reason: Forbidden
      message: >-
        an earlier release of kvcache-operator cannot read what this one has stored, and would restart store Pods.
        Nothing was changed. See "Going back" in docs/tasks/upgrade.md
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kvcache-operator-downgrade
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
spec:
  policyName: kvcache-operator-downgrade
  validationActions: [Deny]
