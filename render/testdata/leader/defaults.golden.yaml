- metadata:
    annotations:
      kvcache-operator.io/backend: dram
    labels:
      app.kubernetes.io/managed-by: kvcache-operator
      app.kubernetes.io/name: mooncake
      kvcache-operator.io/backend: dram
      kvcache-operator.io/component: leader
    name: dram-leader
    namespace: kvcache-store
  spec: {}
- metadata:
    annotations:
      kvcache-operator.io/backend: dram
    labels:
      app.kubernetes.io/managed-by: kvcache-operator
      app.kubernetes.io/name: mooncake
      kvcache-operator.io/backend: dram
      kvcache-operator.io/component: leader
    name: dram-leader
    namespace: kvcache-store
- metadata:
    annotations:
      kvcache-operator.io/backend: dram
    labels:
      app.kubernetes.io/managed-by: kvcache-operator
      app.kubernetes.io/name: mooncake
      kvcache-operator.io/backend: dram
      kvcache-operator.io/component: leader
    name: dram-leader
    namespace: kvcache-store
  rules:
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - dram-leader
    resources:
    - leases
    verbs:
    - get
    - update
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
- metadata:
    annotations:
      kvcache-operator.io/backend: dram
    labels:
      app.kubernetes.io/managed-by: kvcache-operator
      app.kubernetes.io/name: mooncake
      kvcache-operator.io/backend: dram
      kvcache-operator.io/component: leader
    name: dram-leader
    namespace: kvcache-store
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: dram-leader
  subjects:
  - kind: ServiceAccount
    name: dram-leader
    namespace: kvcache-store
- metadata:
    annotations:
      kvcache-operator.io/backend: dram
    labels:
      app.kubernetes.io/managed-by: kvcache-operator
      app.kubernetes.io/name: mooncake
      kvcache-operator.io/backend: dram
      kvcache-operator.io/component: leader
    name: dram-leader
    namespace: kvcache-store
  spec:
    ports:
    - name: rpc
      port: 50051
      protocol: TCP
      targetPort: 50051
    - name: admin
      port: 9003
      protocol: TCP
      targetPort: 9003
    selector:
      kvcache-operator.io/backend: dram
      kvcache-operator.io/component: leader
    type: ClusterIP
  status:
    loadBalancer: {}
- metadata:
    annotations:
      kvcache-operator.io/backend: dram
      kvcache-operator.io/supervisor-image: kvcache-operator:dev
      kvcache-operator.io/supervisor-pull-secrets: operator,store
      kvcache-operator.io/template-hash: 3569adab164f4c6d
      kvcache-operator.io/template-revision: "3"
    labels:
      app.kubernetes.io/managed-by: kvcache-operator
      app.kubernetes.io/name: mooncake
      kvcache-operator.io/backend: dram
      kvcache-operator.io/component: leader
    name: dram-leader
    namespace: kvcache-store
  spec:
    progressDeadlineSeconds: 2147483647
    replicas: 1
    revisionHistoryLimit: 2
    selector:
      matchLabels:
        kvcache-operator.io/backend: dram
        kvcache-operator.io/component: leader
    strategy:
      rollingUpdate:
        maxSurge: 1
        maxUnavailable: 0
      type: RollingUpdate
    template:
      metadata:
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
          kvcache-operator.io/backend: dram
        labels:
          app.kubernetes.io/managed-by: kvcache-operator
          app.kubernetes.io/name: mooncake
          kvcache-operator.io/backend: dram
          kvcache-operator.io/component: leader
          kvcache-operator.io/election: Supervisor
          kvcache-operator.io/handover: KeepCache
      spec:
        automountServiceAccountToken: true
        containers:
        - args:
          - -rpc_port=50051
          - -metrics_port=9003
          - -allocation_strategy=free_ratio_first
          - -undefok=client_suspicion_ttl_sec
          - -client_suspicion_ttl_sec=1
          - -enable_multi_tenants=true
          - -tenant_quota_connector_type=file
          - -tenant_quota_connector_uri=/var/lib/kvcache/policy/policy.yaml
          command:
          - /opt/kvcache/kvcache-supervisor
          - run
          - --lease=kvcache-store/dram-leader
          - --address=$(POD_IP)
          - --policy-source=/etc/kvcache/policy/policy.yaml
          - --policy-link=/var/lib/kvcache/policy/policy.yaml
          - --handover-dir=/var/lib/kvcache/handover/snapshots
          - --handover-port=9004
          - --template=$(KVCACHE_TEMPLATE)
          - --
          - mooncake_master
          env:
          - name: POD_IP
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: status.podIP
          - name: KVCACHE_TEMPLATE
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: metadata.labels['pod-template-hash']
          image: gpustack/mirrored-mooncake:0.3.13.post1-cpu
          livenessProbe:
            failureThreshold: 60
            httpGet:
              path: /health
              port: 9003
            periodSeconds: 10
            timeoutSeconds: 5
          name: leader
          ports:
          - containerPort: 50051
            name: rpc
            protocol: TCP
          - containerPort: 9003
            name: admin
            protocol: TCP
          - containerPort: 9004
            name: handover
            protocol: TCP
          readinessProbe:
            failureThreshold: 3
            httpGet:
              path: /get_all_segments
              port: 9003
            periodSeconds: 1
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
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
          - mountPath: /etc/kvcache/policy
            name: policy
            readOnly: true
          - mountPath: /var/lib/kvcache/policy
            name: policy-link
          - mountPath: /opt/kvcache
            name: supervisor
            readOnly: true
          - mountPath: /var/lib/kvcache/handover
            name: handover
        enableServiceLinks: false
        imagePullSecrets:
        - name: operator
        - name: store
        initContainers:
        - command:
          - /kvcache-supervisor
          - install
          - /opt/kvcache
          image: kvcache-operator:dev
          name: install-supervisor
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /opt/kvcache
            name: supervisor
        securityContext:
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: dram-leader
        shareProcessNamespace: true
        terminationGracePeriodSeconds: 300
        topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              kvcache-operator.io/backend: dram
              kvcache-operator.io/component: leader
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
        volumes:
        - emptyDir: {}
          name: tmp
        - configMap:
            name: dram-policy
          name: policy
        - emptyDir: {}
          name: policy-link
        - emptyDir: {}
          name: supervisor
        - emptyDir: {}
          name: handover
  status: {}
