metadata: {name: dram}
spec:
  connection:
    managed:
      members: [{capacityPerMember: 4Gi}]
