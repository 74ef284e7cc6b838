apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kvcache-operator
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
rules:
  - apiGroups: [kvcache-operator.io]
    resources: [kvcachebackends, kvcachepools, kvcachepoolbindings]
    verbs: [get, list, watch, patch]
  - apiGroups: [kvcache-operator.io]
    resources: [kvcachebackends/status, kvcachepools/status, kvcachepoolbindings/status]
    verbs: [patch]
  # Injected engine Pods hold their Binding.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # Read to clean a deleted backend's disks, and to count the members that a new selector would stop.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # Pools select namespaces by label. The store namespace's deletion is told from a missing right.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [kvcache-operator]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kvcache-operator
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kvcache-operator
{{ include "kvcache.subjects" . }}
---
# Whoever may view a namespace may view its Bindings. Making one spends a pool's quota,
# so that right is granted on purpose, never through the edit or admin role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kvcache-operator-view
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kvcache-operator.io]
    resources: [kvcachebackends, kvcachepools, kvcachepoolbindings]
    verbs: [get, list, watch]
---
# Kubernetes keeps the Events about cluster-scoped objects, such as backends, in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kvcache-operator-events
  namespace: default
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kvcache-operator-events
  namespace: default
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kvcache-operator-events
{{ include "kvcache.subjects" . }}
