# Members on an RDMA fabric. Host networking needs the chart's store.podSecurity=privileged,
# and deviceResource is the name that your device plugin advertises.
apiVersion: kvcache-operator.io/v1alpha1
kind: KVCacheBackend
metadata:
  name: fabric
spec:
  transport:
    protocol: RDMA
    deviceResource: rdma/hca_shared_devices_a
  connection:
    managed:
      leader:
        replicas: 2
      members:
        - name: gpu
          nodeSelector: {nvidia.com/gpu.present: "true"}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists}
          capacityPerMember: 128Gi
