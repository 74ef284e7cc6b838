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
      kvcache-operator.io/template-revision: "5"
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
          kvcache-operator.io/backend: store
          kvcache-operator.io/move-seconds: "300"
          kvcache-operator.io/revision: image=0b1d7d2967,arguments=7ec53d3225,environment=8875ccdbc0,resources=191c6ba981,metadata=97a9072034,settings=0977d8cf33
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
            failureThreshold: 3
            httpGet:
              path: /alive
              port: 8090
            initialDelaySeconds: 15
            periodSeconds: 5
            terminationGracePeriodSeconds: 1
            timeoutSeconds: 5
          name: member
          readinessProbe:
            httpGet:
              path: /ready
              port: 8090
            periodSeconds: 2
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
        shareProcessNamespace: true
        terminationGracePeriodSeconds: 345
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
