# Three leader replicas on an image without Lease support, such as those that Mooncake publishes.
# The cache is kept through the leader's updates and drains.
apiVersion: kvcache-operator.io/v1alpha1
kind: KVCacheBackend
metadata:
  name: supervised
spec:
  image: registry.example/mooncake:0.3.13.post1
  connection:
    managed:
      leader:
        replicas: 3
        electionBackend: Supervisor
        handover: KeepCache
      members:
        - nodeSelector: {kubernetes.io/os: linux}
          capacityPerMember: 4Gi
