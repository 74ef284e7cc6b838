metadata: {name: dram}
spec:
  connection:
    managed:
      members: [{capacityPerMember: 4Gi, localDisks: [{path: /mnt/kv}]}]
