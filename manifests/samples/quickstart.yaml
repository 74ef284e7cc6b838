# One store with a member on every Linux node, one pool on it, and one team's share of that pool.
apiVersion: kvcache-operator.io/v1alpha1
kind: KVCacheBackend
metadata:
  name: dram
spec:
  connection:
    managed:
      members:
        - nodeSelector: {kubernetes.io/os: linux}
          capacityPerMember: 1Gi
---
apiVersion: kvcache-operator.io/v1alpha1
kind: KVCachePool
metadata:
  name: shared
spec:
  backends: [dram]
  quota: {total: 1Gi}
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
---
apiVersion: kvcache-operator.io/v1alpha1
kind: KVCachePoolBinding
metadata:
  name: chat
  namespace: team-a
spec:
  poolRef: {name: shared}
  quota: {ceiling: 512Mi}
  domain:
    name: qwen-72b
    blockSize: 64
    dtype: bfloat16
