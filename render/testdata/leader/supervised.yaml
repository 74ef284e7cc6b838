metadata: {name: dram}
spec:
  image: example.com/mooncake:0.3.13
  imagePullPolicy: Always
  imagePullSecrets: [{name: store}]
  connection:
    managed:
      leader:
        electionBackend: Supervisor
        handover: None
        replicas: 3
        allocationStrategy: Random
        extraArgs: [-default_kv_lease_ttl=30000]
        extraEnv: [{name: GLOG_v, value: "1"}]
        resources: {limits: {memory: 2Gi}}
        nodeSelector: {pool: system}
        tolerations: [{key: system, operator: Exists}]
        priorityClassName: high
        podMetadata: {labels: {team: serving}, annotations: {note: kept}}
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: spot, operator: DoesNotExist}]}]
      members: [{capacityPerMember: 4Gi, localDisks: [{path: /mnt/kv, capacity: 100Gi}]}]
