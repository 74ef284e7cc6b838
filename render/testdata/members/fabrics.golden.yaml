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
      kvcache-operator.io/template-revision: "5"
    labels:
      app.kubernetes.io/managed-by: kvcache-operator
      app.kubernetes.io/name: mooncake
      kvcache-operator.io/backend: store
      kvcache-operator.io/component: member
      kvcache-operator.io/group: rdma
    name: store-member-rdma
    namespace: kvcache-store
  spec:
    selector:
      matchLabels:
        kvcache-operator.io/backend: store
        kvcache-operator.io/component: member
        kvcache-operator.io/group: rdma
    template:
      metadata:
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
          kvcache-operator.io/backend: store
          kvcache-operator.io/move-seconds: "300"
          kvcache-operator.io/revision: image=4af7041b6f,arguments=6d57711f27,environment=de870bbe7b,resources=71f43cef8d,metadata=a032006cd7,settings=8512bb5121
        labels:
          app.kubernetes.io/managed-by: kvcache-operator
          app.kubernetes.io/name: mooncake
          kvcache-operator.io/backend: store
          kvcache-operator.io/component: member
          kvcache-operator.io/group: rdma
      spec:
        automountServiceAccountToken: false
        containers:
        - args:
          - --port
          - "8080"
          command:
          - python3
          - -I
          - -c
          - |
            """Write the member's modules, which come as pairs of arguments, to a folder, and become the service."""
          - service.py
          - |
            """Run the store's member behind its relay, and start it afresh whenever the relay ends.
          - placeholder.py
          - |
            """Answers the kubelet on the member's port until the member does. Mounting can take minutes, and holds the interpreter's lock."""
          - relay.py
          - |
            """Carry a member's calls to its leader, and exit once the leader has forgotten the member's memory.
          - wire.py
          - |
            """How Mooncake's calls to its leader look on the wire."""
          - departure.py
          - |
            """Keeps a member that is to stop in the store while its keys move, as the operator orders."""
          - journal.py
          - |
            """What a member and its mover tell each other, in files that outlive the mover. The Go twins are mooncake.Order and mooncake.Progress."""
          - mover.py
          - |
            """Move a member's keys to the other members, until standard input ends.
          - calls.py
          - |
            """The calls with which a mover has the leader move a key. The key stays readable, and keeps its place in the order of eviction."""
          - copier.py
          - |
            """Copies values between members with Mooncake's transfer engine.
          - "300"
          - "0"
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
            value: rdma
          - name: MOONCAKE_GLOBAL_SEGMENT_SIZE
            value: "68719476736"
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
            failureThreshold: 3
            httpGet:
              path: /alive
              port: 8080
            initialDelaySeconds: 15
            periodSeconds: 5
            terminationGracePeriodSeconds: 1
            timeoutSeconds: 5
          name: member
          ports:
          - containerPort: 8080
            hostPort: 8080
            name: rest
            protocol: TCP
          readinessProbe:
            httpGet:
              path: /ready
              port: 8080
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            limits:
              rdma/hca: "4"
            requests:
              cpu: 50m
              memory: 65792Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              add:
              - IPC_LOCK
              - NET_RAW
              - SYS_RESOURCE
              - SYS_NICE
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: false
            runAsUser: 0
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /tmp
            name: tmp
        dnsPolicy: ClusterFirstWithHostNet
        enableServiceLinks: false
        hostNetwork: true
        securityContext:
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: store-member
        shareProcessNamespace: true
        terminationGracePeriodSeconds: 345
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
- metadata:
    annotations:
      kvcache-operator.io/backend: store
      kvcache-operator.io/template-revision: "5"
    labels:
      app.kubernetes.io/managed-by: kvcache-operator
      app.kubernetes.io/name: mooncake
      kvcache-operator.io/backend: store
      kvcache-operator.io/component: member
      kvcache-operator.io/group: efa
    name: store-member-efa
    namespace: kvcache-store
  spec:
    selector:
      matchLabels:
        kvcache-operator.io/backend: store
        kvcache-operator.io/component: member
        kvcache-operator.io/group: efa
    template:
      metadata:
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
          kvcache-operator.io/backend: store
          kvcache-operator.io/move-seconds: "300"
          kvcache-operator.io/revision: image=4af7041b6f,arguments=705e1c7f37,environment=fe05d22918,resources=f0a58521b9,metadata=d5f5c71c38,settings=620739fb8f
        labels:
          app.kubernetes.io/managed-by: kvcache-operator
          app.kubernetes.io/name: mooncake
          kvcache-operator.io/backend: store
          kvcache-operator.io/component: member
          kvcache-operator.io/group: efa
      spec:
        automountServiceAccountToken: false
        containers:
        - args:
          - --port
          - "8081"
          command:
          - python3
          - -I
          - -c
          - |
            """Write the member's modules, which come as pairs of arguments, to a folder, and become the service."""
          - service.py
          - |
            """Run the store's member behind its relay, and start it afresh whenever the relay ends.
          - placeholder.py
          - |
            """Answers the kubelet on the member's port until the member does. Mounting can take minutes, and holds the interpreter's lock."""
          - relay.py
          - |
            """Carry a member's calls to its leader, and exit once the leader has forgotten the member's memory.
          - wire.py
          - |
            """How Mooncake's calls to its leader look on the wire."""
          - departure.py
          - |
            """Keeps a member that is to stop in the store while its keys move, as the operator orders."""
          - journal.py
          - |
            """What a member and its mover tell each other, in files that outlive the mover. The Go twins are mooncake.Order and mooncake.Progress."""
          - mover.py
          - |
            """Move a member's keys to the other members, until standard input ends.
          - calls.py
          - |
            """The calls with which a mover has the leader move a key. The key stays readable, and keeps its place in the order of eviction."""
          - copier.py
          - |
            """Copies values between members with Mooncake's transfer engine.
          - "300"
          - "0"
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
            value: efa
          - name: MOONCAKE_GLOBAL_SEGMENT_SIZE
            value: "68719476736"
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
            failureThreshold: 3
            httpGet:
              path: /alive
              port: 8081
            initialDelaySeconds: 15
            periodSeconds: 5
            terminationGracePeriodSeconds: 1
            timeoutSeconds: 5
          name: member
          ports:
          - containerPort: 8081
            hostPort: 8081
            name: rest
            protocol: TCP
          readinessProbe:
            httpGet:
              path: /ready
              port: 8081
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            limits:
              vpc.amazonaws.com/efa: "1"
            requests:
              cpu: 50m
              memory: 65792Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              add:
              - IPC_LOCK
              - SYS_RESOURCE
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: false
            runAsUser: 0
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /tmp
            name: tmp
        dnsPolicy: ClusterFirstWithHostNet
        enableServiceLinks: false
        hostNetwork: true
        securityContext:
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: store-member
        shareProcessNamespace: true
        terminationGracePeriodSeconds: 345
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
