metadata: {name: dram}
spec:
  connection:
    managed:
      leader: {handover: None}
      members: [{capacityPerMember: 4Gi}]
