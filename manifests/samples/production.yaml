# A store for several teams, with a standby for the loss of the leader's node.
# Replace the node label and the sizes. Engines need Mooncake 0.3.13 or 0.3.14. docs/concepts.md gives the reason for each setting.
apiVersion: kvcache-operator.io/v1alpha1
kind: KVCacheBackend
metadata:
  name: production
spec:
  image: docker.io/kvcacheai/mooncake:0.3.14
  connection:
    managed:
      leader:
        replicas: 2
        resources:
          # 256Mi, and 3 KiB for each of a million keys.
          requests: {memory: 3328Mi}
      members:
        - name: gpu-nodes
          nodeSelector: {example.com/pool: gpu}
          capacityPerMember: 64Gi
---
apiVersion: kvcache-operator.io/v1alpha1
kind: KVCachePool
metadata:
  name: production
spec:
  backends: [production]
  quota: {total: 200Gi}
  allowedNamespaces:
    matchLabels: {example.com/kvcache: allowed}
---
apiVersion: v1
kind: Namespace
metadata:
  name: search
  labels: {example.com/kvcache: allowed}
---
apiVersion: kvcache-operator.io/v1alpha1
kind: KVCachePoolBinding
metadata:
  name: chat
  namespace: search
spec:
  poolRef: {name: production}
  quota: {ceiling: 150Gi, guaranteed: 40Gi}
  domain: {name: search-chat, blockSize: 64, dtype: bfloat16}
