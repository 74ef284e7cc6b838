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
      kvcache-operator.io/group: lru
    name: store-member-lru
    namespace: kvcache-store
  spec:
    selector:
      matchLabels:
        kvcache-operator.io/backend: store
        kvcache-operator.io/component: member
        kvcache-operator.io/group: lru
    template:
      metadata:
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
          kvcache-operator.io/backend: store
          kvcache-operator.io/move-seconds: "300"
          kvcache-operator.io/revision: image=4af7041b6f,arguments=6d57711f27,environment=6444df1df3,resources=97cb7dcacd,metadata=4bd442f26e,settings=10cc583841
        labels:
          app.kubernetes.io/managed-by: kvcache-operator
          app.kubernetes.io/name: mooncake
          kvcache-operator.io/backend: store
          kvcache-operator.io/component: member
          kvcache-operator.io/group: lru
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
            """Become the member, with a lock on its disk tier's directory that lasts as long as the process.
          - /var/lib/kvcache-disk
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
          - "30"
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
          - name: MOONCAKE_OFFLOAD_ENABLED
            value: "true"
          - name: MOONCAKE_OFFLOAD_FILE_STORAGE_PATH
            value: /var/lib/kvcache-disk
          - name: MOONCAKE_OFFLOAD_STORAGE_BACKEND_DESCRIPTOR
            value: bucket_storage_backend
          - name: MOONCAKE_OFFLOAD_BUCKET_KEYS_LIMIT
            value: "1"
          - name: MOONCAKE_OFFLOAD_HEARTBEAT_INTERVAL_SECONDS
            value: "1"
          - name: MOONCAKE_OFFLOAD_LOCAL_BUFFER_SIZE_BYTES
            value: "1342177280"
          - name: MOONCAKE_OFFLOAD_TOTAL_SIZE_LIMIT_BYTES
            value: "1099511627776"
          - name: MOONCAKE_OFFLOAD_BUCKET_MAX_TOTAL_SIZE
            value: "1099511627776"
          - name: MOONCAKE_OFFLOAD_BUCKET_SIZE_LIMIT_BYTES
            value: "268435456"
          - name: MOONCAKE_OFFLOAD_BUCKET_EVICTION_POLICY
            value: lru
          - name: MOONCAKE_OFFLOAD_DISK_EVICTION_HIGH_WATERMARK_RATIO
            value: "0.95"
          - name: MOONCAKE_OFFLOAD_DISK_EVICTION_LOW_WATERMARK_RATIO
            value: "0.70"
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
          readinessProbe:
            httpGet:
              path: /ready
              port: 8080
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests:
              cpu: 50m
              memory: 5760Mi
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
          - mountPath: /var/lib/kvcache-disk
            name: disk
        enableServiceLinks: false
        initContainers:
        - command:
          - python3
          - -I
          - -c
          - |
            """Report the state of a disk tier's directory, and outwait the last member that used it."""
          - /var/lib/kvcache-disk
          - /dev/termination-log
          - "22"
          image: gpustack/mirrored-mooncake:0.3.13.post1-cpu
          name: disk-check
          resources:
            requests:
              cpu: 50m
              memory: 5760Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /var/lib/kvcache-disk
            name: disk
        securityContext:
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: store-member
        shareProcessNamespace: true
        terminationGracePeriodSeconds: 375
        volumes:
        - emptyDir: {}
          name: tmp
        - hostPath:
            path: /mnt/it's "my" $(POD_IP) disk
            type: Directory
          name: disk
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
      kvcache-operator.io/group: fixed
    name: store-member-fixed
    namespace: kvcache-store
  spec:
    selector:
      matchLabels:
        kvcache-operator.io/backend: store
        kvcache-operator.io/component: member
        kvcache-operator.io/group: fixed
    template:
      metadata:
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
          kvcache-operator.io/backend: store
          kvcache-operator.io/move-seconds: "300"
          kvcache-operator.io/revision: image=4af7041b6f,arguments=6d57711f27,environment=4f372b3955,resources=2d9724b737,metadata=b92968d37e,settings=8a8359694c
        labels:
          app.kubernetes.io/managed-by: kvcache-operator
          app.kubernetes.io/name: mooncake
          kvcache-operator.io/backend: store
          kvcache-operator.io/component: member
          kvcache-operator.io/group: fixed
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
            """Become the member, with a lock on its disk tier's directory that lasts as long as the process.
          - /var/lib/kvcache-disk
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
          - "30"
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
          - name: MOONCAKE_OFFLOAD_ENABLED
            value: "true"
          - name: MOONCAKE_OFFLOAD_FILE_STORAGE_PATH
            value: /var/lib/kvcache-disk
          - name: MOONCAKE_OFFLOAD_STORAGE_BACKEND_DESCRIPTOR
            value: bucket_storage_backend
          - name: MOONCAKE_OFFLOAD_BUCKET_KEYS_LIMIT
            value: "1"
          - name: MOONCAKE_OFFLOAD_HEARTBEAT_INTERVAL_SECONDS
            value: "1"
          - name: MOONCAKE_OFFLOAD_LOCAL_BUFFER_SIZE_BYTES
            value: "536870912"
          - name: MOONCAKE_OFFLOAD_TOTAL_SIZE_LIMIT_BYTES
            value: "536870912"
          - name: MOONCAKE_OFFLOAD_BUCKET_MAX_TOTAL_SIZE
            value: "536870912"
          - name: MOONCAKE_OFFLOAD_BUCKET_SIZE_LIMIT_BYTES
            value: "134217728"
          - name: MOONCAKE_OFFLOAD_TOTAL_KEYS_LIMIT
            value: "1000"
          - name: MOONCAKE_OFFLOAD_BUCKET_EVICTION_POLICY
            value: none
          - name: MOONCAKE_OFFLOAD_ENABLE_DISK_WATERMARK_EVICTION
            value: "false"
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
          readinessProbe:
            httpGet:
              path: /ready
              port: 8080
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests:
              cpu: 50m
              memory: 4992Mi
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
          - mountPath: /var/lib/kvcache-disk
            name: disk
        enableServiceLinks: false
        initContainers:
        - command:
          - python3
          - -I
          - -c
          - |
            """Report the state of a disk tier's directory, and outwait the last member that used it."""
          - /var/lib/kvcache-disk
          - /dev/termination-log
          - "22"
          image: gpustack/mirrored-mooncake:0.3.13.post1-cpu
          name: disk-check
          resources:
            requests:
              cpu: 50m
              memory: 4992Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /var/lib/kvcache-disk
            name: disk
        securityContext:
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: store-member
        shareProcessNamespace: true
        terminationGracePeriodSeconds: 375
        volumes:
        - emptyDir: {}
          name: tmp
        - hostPath:
            path: /mnt/fixed
            type: Directory
          name: disk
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
      kvcache-operator.io/group: unbounded
    name: store-member-unbounded
    namespace: kvcache-store
  spec:
    selector:
      matchLabels:
        kvcache-operator.io/backend: store
        kvcache-operator.io/component: member
        kvcache-operator.io/group: unbounded
    template:
      metadata:
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
          kvcache-operator.io/backend: store
          kvcache-operator.io/move-seconds: "300"
          kvcache-operator.io/revision: image=4af7041b6f,arguments=6d57711f27,environment=cf476d5121,resources=97cb7dcacd,metadata=9bea619a8c,settings=3247da6a71
        labels:
          app.kubernetes.io/managed-by: kvcache-operator
          app.kubernetes.io/name: mooncake
          kvcache-operator.io/backend: store
          kvcache-operator.io/component: member
          kvcache-operator.io/group: unbounded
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
            """Become the member, with a lock on its disk tier's directory that lasts as long as the process.
          - /var/lib/kvcache-disk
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
          - "30"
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
          - name: MOONCAKE_OFFLOAD_ENABLED
            value: "true"
          - name: MOONCAKE_OFFLOAD_FILE_STORAGE_PATH
            value: /var/lib/kvcache-disk
          - name: MOONCAKE_OFFLOAD_STORAGE_BACKEND_DESCRIPTOR
            value: bucket_storage_backend
          - name: MOONCAKE_OFFLOAD_BUCKET_KEYS_LIMIT
            value: "1"
          - name: MOONCAKE_OFFLOAD_HEARTBEAT_INTERVAL_SECONDS
            value: "1"
          - name: MOONCAKE_OFFLOAD_LOCAL_BUFFER_SIZE_BYTES
            value: "1342177280"
          - name: MOONCAKE_OFFLOAD_BUCKET_EVICTION_POLICY
            value: fifo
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
          readinessProbe:
            httpGet:
              path: /ready
              port: 8080
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests:
              cpu: 50m
              memory: 5760Mi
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
          - mountPath: /var/lib/kvcache-disk
            name: disk
        enableServiceLinks: false
        initContainers:
        - command:
          - python3
          - -I
          - -c
          - |
            """Report the state of a disk tier's directory, and outwait the last member that used it."""
          - /var/lib/kvcache-disk
          - /dev/termination-log
          - "22"
          image: gpustack/mirrored-mooncake:0.3.13.post1-cpu
          name: disk-check
          resources:
            requests:
              cpu: 50m
              memory: 5760Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /var/lib/kvcache-disk
            name: disk
        securityContext:
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: store-member
        shareProcessNamespace: true
        terminationGracePeriodSeconds: 375
        volumes:
        - emptyDir: {}
          name: tmp
        - hostPath:
            path: /mnt/unbounded
            type: Directory
          name: disk
    updateStrategy:
      type: OnDelete
  status:
    currentNumberScheduled: 0
    desiredNumberScheduled: 0
    numberMisscheduled: 0
    numberReady: 0
