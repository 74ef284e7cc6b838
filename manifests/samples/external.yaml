# A store that something else runs. The operator creates nothing and manages only its own tenants.
apiVersion: kvcache-operator.io/v1alpha1
kind: KVCacheBackend
metadata:
  name: existing
spec:
  connection:
    external:
      endpoints:
        - {name: Client, address: "mooncake.example:50051"}
        - {name: Admin, address: "mooncake.example:9003"}
