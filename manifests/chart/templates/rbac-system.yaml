apiVersion: v1
kind: ServiceAccount
metadata:
  name: kvcache-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kvcache-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
# RBAC cannot limit create by name.
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kvcache-operator]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kvcache-operator-webhook-ca]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kvcache-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kvcache-operator
{{ include "kvcache.subjects" . }}
