# A plain Prometheus rule file. The chart wraps it in a PrometheusRule.
groups:
  - name: kvcache-operator
    rules:
      - alert: KVCacheNoServingLeader
        expr: |
          max by (backend) (kvcache_operator_backend_leader_serving) == 0
          unless on (backend) kvcache_operator_backend_phase{phase="Deleting"} == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Backend {{ $labels.backend }} has no serving leader.
          description: Every put and get fails. Read its LeaderAvailable condition.

      - alert: KVCacheFrequentLeaderChanges
        expr: sum by (backend) (increase(kvcache_operator_leader_changes_total[1h])) > 3.5
        labels: {severity: warning}
        annotations:
          summary: Backend {{ $labels.backend }} changed leader more than three times in an hour.
          description: Without a hand-over, each change empties the DRAM cache. Look for leader restarts, evictions and API server stalls.

      # Stores before 0.3.12 list no segments, and their condition is Unknown.
      - alert: KVCacheMembersMissing
        expr: |
          max by (backend, group) (kvcache_operator_backend_members_desired - kvcache_operator_backend_members_mounted) > 0
          and on (backend) kvcache_operator_backend_leader_serving == 1
          unless on (backend) kvcache_operator_backend_condition{type="MembersMounted", status="Unknown"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} of backend {{ $labels.backend }} lacks {{ $value }} of its members.
          description: Their memory is not in the pool. Read the backend's MembersMounted condition.

      - alert: KVCacheWritesFailing
        expr: max by (backend) (kvcache_operator_backend_condition{type="PoolWrites", status="False"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Puts to backend {{ $labels.backend }} are failing.
          description: Read its PoolWrites condition.

      - alert: KVCacheZeroGrant
        expr: max by (namespace, binding) (kvcache_operator_binding_grant_bytes) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Binding {{ $labels.namespace }}/{{ $labels.binding }} is granted no memory.
          description: Its puts fail. The usual cause is a backend with no mounted member.

      - alert: KVCacheQuotaSaturated
        expr: max by (namespace, binding) (kvcache_operator_binding_saturated) == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Binding {{ $labels.namespace }}/{{ $labels.binding }} is at its grant.
          description: Each put evicts its own keys. Raise the ceiling if the hit rate is too low.

      - alert: KVCacheWebhookCertificateExpiring
        expr: min(kvcache_operator_webhook_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A webhook certificate has less than seven days left.
          description: It should have been renewed by now. Read the operator's log.

      - alert: KVCacheOperatorDown
        expr: absent(kvcache_operator_elected == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of kvcache-operator is active.
          description: Stores keep running, but nothing repairs them and their alerts are silent.
