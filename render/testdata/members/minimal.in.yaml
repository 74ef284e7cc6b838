apiVersion: kvcache-operator.io/v1alpha1
kind: KVCacheBackend
metadata: {name: store}
spec:
  connection:
    managed:
      members:
        - capacityPerMember: 4Gi
