apiVersion: kvcache-operator.io/v1alpha1
kind: KVCacheBackend
metadata: {name: store}
spec:
  transport: {protocol: RDMA, deviceResource: rdma/hca}
  connection:
    managed:
      members:
        - name: rdma
          capacityPerMember: 64Gi
          fabricInterfaceCount: 4
          securityContext: {capabilities: {add: [NET_RAW, IPC_LOCK]}}
        - name: efa
          capacityPerMember: 64Gi
          port: 8081
          transport: {protocol: EFA}
