apiVersion: kvcache-operator.io/v1alpha1
kind: KVCacheBackend
metadata: {name: store}
spec:
  connection:
    managed:
      leader: {extraArgs: [-client_ttl=20]}
      scaleIn: {gracePeriodSeconds: 30}
      members:
        - name: lru
          capacityPerMember: 4Gi
          localDisks:
            - path: /mnt/it's "my" $(POD_IP) disk
              capacity: 1Ti
              eviction: {policy: LRU, watermark: {high: 95, low: 70}}
        - name: fixed
          capacityPerMember: 4Gi
          localDisks: [{path: /mnt/fixed, capacity: 512Mi, keyLimit: 1000, eviction: {enabled: false}}]
        - name: unbounded
          capacityPerMember: 4Gi
          localDisks: [{path: /mnt/unbounded}]
