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
      kvcache-operator.io/template-revision: "4"
    labels:
      app.kubernetes.io/managed-by: kvcache-operator
      app.kubernetes.io/name: mooncake
      kvcache-operator.io/backend: store
      kvcache-operator.io/component: member
      kvcache-operator.io/group: default
    name: store-member-default
    namespace: kvcache-store
  spec:
    selector:
      matchLabels:
        kvcache-operator.io/backend: store
        kvcache-operator.io/component: member
        kvcache-operator.io/group: default
    template:
      metadata:
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
          karpenter.sh/do-not-disrupt: "true"
          kvcache-operator.io/backend: store
          kvcache-operator.io/revision: image=4af7041b6f,arguments=6d57711f27,environment=34faa081c6,resources=57a964b7bd,metadata=0711434a50,settings=8de6e33d16
        labels:
          app.kubernetes.io/managed-by: kvcache-operator
          app.kubernetes.io/name: mooncake
          kvcache-operator.io/backend: store
          kvcache-operator.io/component: member
          kvcache-operator.io/group: default
      spec:
        automountServiceAccountToken: false
        containers:
        - args:
          - --port
          - "8080"
          command:
          - python3
          - -c
          - |
            """Run the store's member behind its relay, and start it afresh whenever the relay ends.
          - |
            """Carry a member's calls to its leader, and exit once the leader has forgotten the member's memory.
          env:
          - name: MOONCAKE_MASTER
            value: store-leader.kvcache-store.svc:50051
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
            value: "4294967296"
          - name: MOONCAKE_LOCAL_BUFFER_SIZE
            value: "134217728"
          - name: MC_STORE_CLIENT_SETUP_RETRIES
            value: "2"
          - name: MC_RPC_CONNECT_TIMEOUT_MS
            value: "1000"
          - name: MC_RPC_TIMEOUT_MS
            value: "5000"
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
          image: gpustack/mirrored-mooncake:0.3.13.post1-cpu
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
              - "8080"
            failureThreshold: 3
            periodSeconds: 5
            terminationGracePeriodSeconds: 1
            timeoutSeconds: 5
          name: member
          readinessProbe:
            periodSeconds: 2
            tcpSocket:
              port: 8080
            timeoutSeconds: 2
          resources:
            requests:
              cpu: 50m
              memory: 4352Mi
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
        securityContext:
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: store-member
        terminationGracePeriodSeconds: 45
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
