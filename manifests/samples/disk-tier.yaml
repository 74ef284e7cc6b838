# Members that move evicted blocks to a local disk. A host path needs the chart's
# store.podSecurity=privileged.
apiVersion: kvcache-operator.io/v1alpha1
kind: KVCacheBackend
metadata:
  name: tiered
spec:
  connection:
    managed:
      members:
        - name: nvme
          nodeSelector: {example.com/nvme: "true"}
          capacityPerMember: 32Gi
          localDisks:
            - path: /mnt/nvme/kvcache
              capacity: 1Ti
