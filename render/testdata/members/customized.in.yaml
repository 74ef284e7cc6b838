apiVersion: kvcache-operator.io/v1alpha1
kind: KVCacheBackend
metadata: {name: store}
spec:
  image: example.com/mooncake:0.3.13
  imagePullPolicy: Always
  imagePullSecrets: [{name: registry}]
  connection:
    managed:
      leader: {memberAddressing: Lease}
      members:
        - name: big
          image: example.com/mooncake:0.3.13-big
          capacityPerMember: 4G
          localBufferSize: 1Gi
          port: 8090
          nodeSelector: {pool: cache}
          tolerations: [{key: dedicated, operator: Exists}]
          priorityClassName: cache
          podMetadata: {labels: {team: ml}, annotations: {note: kept}}
          resources: {requests: {cpu: "2"}, limits: {memory: 8Gi}}
          extraArgs: [-enable_client_http_server=true, --client_http_port=9301]
          extraEnv:
            - {name: MC_RPC_TIMEOUT_MS, value: "9000"}
            - {name: TOKEN, valueFrom: {secretKeyRef: {name: token, key: value}}}
