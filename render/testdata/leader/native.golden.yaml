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
      kvcache-operator.io/template-hash: 00351c794f13bef4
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
          kvcache-operator.io/election: Kubernetes
      spec:
        automountServiceAccountToken: true
        containers:
        - args:
          - -rpc_port=50051
          - -metrics_port=9003
          - -allocation_strategy=free_ratio_first
          - -undefok=client_suspicion_ttl_sec
          - -client_suspicion_ttl_sec=1
          - -enable_ha=true
          - -ha_backend_type=k8s
          - -ha_backend_connstring=kvcache-store/dram-leader
          - -rpc_address=$(POD_IP)
          - -enable_multi_tenants=true
          - -tenant_quota_connector_type=file
          - -tenant_quota_connector_uri=/var/lib/kvcache/policy/policy.yaml
          command:
          - sh
          - -c
          - ln -sf /etc/kvcache/policy/policy.yaml /var/lib/kvcache/policy/policy.yaml
            || exit; if head -c 1024 "$(command -v "$1")" 2>&1 | grep -q 'from mooncake.cli
            import main'; then real=$(python3 -c 'import importlib.util as u; print(u.find_spec("mooncake").submodule_search_locations[0])')/$1;
            [ -x "$real" ] && shift && set -- "$real" "$@"; fi; exec "$@"
          - sh
          - mooncake_master
          env:
          - name: POD_IP
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: status.podIP
          image: gpustack/mirrored-mooncake:0.3.13.post1-cpu
          livenessProbe:
            failureThreshold: 6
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
        enableServiceLinks: false
        securityContext:
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: dram-leader
        shareProcessNamespace: true
        terminationGracePeriodSeconds: 10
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
  status: {}
