- automountServiceAccountToken: false
  metadata:
    annotations:
      kvcache-operator.io/backend: store
    labels:
      app.kubernetes.io/managed-by: kvcache-operator
      app.kubernetes.io/name: mooncake
      kvcache-operator.io/backend: store
      kvcache-operator.io/component: member
    name: store-member
    namespace: kvcache-store
- metadata:
    annotations:
      kvcache-operator.io/backend: store
    labels:
      app.kubernetes.io/managed-by: kvcache-operator
      app.kubernetes.io/name: mooncake
      kvcache-operator.io/backend: store
      kvcache-operator.io/component: member
    name: store-member
    namespace: kvcache-store
  rules:
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - store-leader
    resources:
    - leases
    verbs:
    - get
- metadata:
    annotations:
      kvcache-operator.io/backend: store
    labels:
      app.kubernetes.io/managed-by: kvcache-operator
      app.kubernetes.io/name: mooncake
      kvcache-operator.io/backend: store
      kvcache-operator.io/component: member
    name: store-member
    namespace: kvcache-store
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: store-member
  subjects:
  - kind: ServiceAccount
    name: store-member
    namespace: kvcache-store
- metadata:
    annotations:
      kvcache-operator.io/backend: store
      kvcache-operator.io/template-revision: "4"
    labels:
      app.kubernetes.io/managed-by: kvcache-operator
      app.kubernetes.io/name: mooncake
      kvcache-operator.io/backend: store
      kvcache-operator.io/component: member
      kvcache-operator.io/group: big
    name: store-member-big
    namespace: kvcache-store
  spec:
    selector:
      matchLabels:
        kvcache-operator.io/backend: store
        kvcache-operator.io/component: member
        kvcache-operator.io/group: big
    template:
      metadata:
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
          karpenter.sh/do-not-disrupt: "true"
          kvcache-operator.io/backend: store
          kvcache-operator.io/revision: image=0b1d7d2967,arguments=7ec53d3225,environment=8875ccdbc0,resources=191c6ba981,metadata=500396ea8d,settings=d57797bff8
          note: kept
        labels:
          app.kubernetes.io/managed-by: kvcache-operator
          app.kubernetes.io/name: mooncake
          kvcache-operator.io/backend: store
          kvcache-operator.io/component: member
          kvcache-operator.io/group: big
          team: ml
      spec:
        automountServiceAccountToken: true
        containers:
        - args:
          - --port
          - "8090"
          - -D
          - enable_client_http_server=true
          - -D
          - client_http_port=9301
          command:
          - python3
          - -c
          - |
            """Run the store's member behind its relay, and start it afresh whenever the relay ends.
          - |
            """Carry a member's calls to its leader, and exit once the leader has forgotten the member's memory.
          env:
          - name: MOONCAKE_MASTER
            value: k8s://kvcache-store/store-leader
          - name: MOONCAKE_LOCAL_HOSTNAME
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: status.podIP
          - name: MOONCAKE_TE_META_DATA_SERVER
            value: P2PHANDSHAKE
          - name: MOONCAKE_PROTOCOL
            value: tcp
          - name: MOONCAKE_GLOBAL_SEGMENT_SIZE
            value: "4000000000"
          - name: MOONCAKE_LOCAL_BUFFER_SIZE
            value: "1073741824"
          - name: MC_STORE_CLIENT_SETUP_RETRIES
            value: "2"
          - name: MC_RPC_CONNECT_TIMEOUT_MS
            value: "1000"
          - name: NVIDIA_VISIBLE_DEVICES
            value: void
          - name: AMD_VISIBLE_DEVICES
            value: void
          - name: CAMBRICON_VISIBLE_DEVICES
            value: void
          - name: IX_VISIBLE_DEVICES
            value: void
          - name: MTHREADS_VISIBLE_DEVICES
            value: void
          - name: MC_RPC_TIMEOUT_MS
            value: "9000"
          - name: TOKEN
            valueFrom:
              secretKeyRef:
                key: value
                name: token
          image: example.com/mooncake:0.3.13-big
          imagePullPolicy: Always
          livenessProbe:
            exec:
              command:
              - python3
              - -I
              - -c
              - |
                """Fail if the member's REST server takes a connection and then stays silent."""

                import socket
                import sys

                try:
                    with socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=4) as server:
                        # A running server closes its side in turn. That needs no leader, and logs nothing.
                        server.shutdown(socket.SHUT_WR)
                        server.recv(1)
                except ConnectionError:
                    pass  # The port opens only once the segment is mounted, which may take any time.
              - "8090"
            failureThreshold: 3
            periodSeconds: 5
            terminationGracePeriodSeconds: 1
            timeoutSeconds: 5
          name: member
          readinessProbe:
            periodSeconds: 2
            tcpSocket:
              port: 8090
            timeoutSeconds: 2
          resources:
            limits:
              memory: 8Gi
            requests:
              cpu: "2"
              memory: 5085898Ki
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /tmp
            name: tmp
        enableServiceLinks: false
        imagePullSecrets:
        - name: registry
        nodeSelector:
          pool: cache
        priorityClassName: cache
        securityContext:
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: store-member
        terminationGracePeriodSeconds: 45
        tolerations:
        - key: dedicated
          operator: Exists
        volumes:
        - emptyDir: {}
          name: tmp
    updateStrategy:
      type: OnDelete
  status:
    currentNumberScheduled: 0
    desiredNumberScheduled: 0
    numberMisscheduled: 0
    numberReady: 0
