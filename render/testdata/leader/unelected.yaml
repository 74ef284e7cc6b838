metadata: {name: dram}
spec:
  connection:
    managed:
      leader: {electionBackend: None, replicas: 3, multiTenancy: false}
      members: [{capacityPerMember: 4Gi}]
