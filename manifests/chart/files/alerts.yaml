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

      - alert: KVCacheCannotHandOver
        expr: max by (backend) (kvcache_operator_backend_condition{type="HandoverReady", status="False"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Backend {{ $labels.backend }} may lose its cache with its next change of leader.
          description: Read its HandoverReady condition.

      - alert: KVCacheDiskFull
        expr: max by (backend) (kvcache_operator_backend_condition{type="DiskSpace", status="False"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A disk tier of backend {{ $labels.backend }} has no room.
          description: It keeps fewer values than its capacity says. Read the backend's DiskSpace condition.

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

      - alert: KVCachePutsRefused
        expr: kvcache:binding_refused_puts:rate5m > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Binding {{ $labels.namespace }}/{{ $labels.binding }} has puts refused for its quota.
          description: All that it holds is being read, so nothing can be evicted. Its team can raise the ceiling, or ask for a guarantee.

      - alert: KVCacheLowHitRate
        expr: kvcache:binding_hit:ratio5m < 0.05
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Engines of Binding {{ $labels.namespace }}/{{ $labels.binding }} take under 5% of their prompt tokens from the store.
          description: Their prompts may share little, their own caches may suffice, or the domain may be evicting. Compare its evictions.

      - alert: KVCacheEngineSharesNothing
        expr: |
          kvcache:engine_hit_tokens:rate5m / (kvcache:engine_prompt_tokens:rate5m > 0)
          < ignoring (pod_namespace, pod) group_left () (kvcache:model_hit:ratio5m >= 0.05) / 10
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pod {{ $labels.pod_namespace }}/{{ $labels.pod }} takes next to nothing from the store, while other replicas of its model do.
          description: Search its log for kvcache-guard, and compare its weights, version and options with theirs.

      - alert: KVCacheStoreEvicting
        expr: kvcache:backend_evicted_bytes:rate5m{cause="memory"} > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Backend {{ $labels.backend }} is full, and evicts the keys of any domain.
          description: Its administrator can add memory, or set quotaPolicy to Fair.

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

  # The store's series need the label backend, and the engines' need namespace and binding.
  - name: kvcache-operator-usage
    rules:
      - record: kvcache:binding_tenant:info
        expr: |
          group by (backend, namespace, binding, tenant_id) (
            label_replace(kvcache_operator_binding_grant_bytes, "tenant_id", "$1", "domain", "(.*)")
            * on (pool) group_left (backend) max by (pool, backend) (kvcache_operator_pool_quota_bytes))

      - record: kvcache:binding_usage:ratio
        expr: |
          max by (namespace, binding) (kvcache_operator_binding_usage_bytes / (kvcache_operator_binding_grant_bytes > 0))
          * on (namespace, binding) group_right () kvcache:binding_tenant:info
      - record: kvcache:backend_usage:ratio
        expr: max by (backend) (master_allocated_bytes / (master_total_capacity_bytes > 0))

      - record: kvcache:binding_evicted_bytes:rate5m
        expr: |
          kvcache:binding_tenant:info * on (backend, tenant_id) group_left ()
          sum by (backend, tenant_id) (rate(mooncake_tenant_evict_bytes_total[5m]))
      - record: kvcache:backend_evicted_bytes:rate5m
        expr: sum by (backend) (rate(mooncake_tenant_evict_bytes_total[5m]))
        labels: {cause: quota}
      - record: kvcache:backend_evicted_bytes:rate5m
        expr: sum by (backend) (rate(master_evicted_size_bytes[5m]))
        labels: {cause: memory}

      - record: kvcache:binding_refused_puts:rate5m
        expr: |
          kvcache:binding_tenant:info * on (backend, tenant_id) group_left ()
          sum by (backend, tenant_id) (rate(mooncake_tenant_quota_reject_total[5m]))
      - record: kvcache:backend_refused_puts:rate5m
        expr: sum by (backend) (rate(mooncake_tenant_quota_reject_total[5m]))
        labels: {cause: quota}
      - record: kvcache:backend_refused_puts:rate5m
        expr: sum by (backend) (rate(master_put_start_alloc_failures_total[5m]))
        labels: {cause: memory}

      # Decode Pods are left out: a Prefill Pod has counted their prompts, and vLLM counts what that one sends as hits.
      - record: kvcache:pod:rate5m
        expr: rate(vllm:prompt_tokens_total{engine_role!="Decode"}[5m]) or rate(sglang:prompt_tokens_total{engine_role!="Decode"}[5m])
        labels: {of: prompt_tokens}
      - record: kvcache:pod:rate5m
        expr: |
          rate(vllm:external_prefix_cache_hits_total{engine_role!="Decode"}[5m])
          or rate(sglang:cached_tokens_total{engine_role!="Decode", cache_source=~"storage.*"}[5m])
        labels: {of: hit_tokens}
      - record: kvcache:pod:rate5m
        expr: |
          rate(vllm:time_to_first_token_seconds_sum{engine_role!="Decode"}[5m])
          or rate(sglang:time_to_first_token_seconds_sum{engine_role!="Decode"}[5m])
        labels: {of: first_token_seconds}
      - record: kvcache:pod:rate5m
        expr: |
          rate(vllm:time_to_first_token_seconds_count{engine_role!="Decode"}[5m])
          or rate(sglang:time_to_first_token_seconds_count{engine_role!="Decode"}[5m])
        labels: {of: first_tokens}
      # A Pod that names a shared Binding as NAMESPACE/NAME counts toward that Binding.
      - record: kvcache:engine:rate5m
        expr: |
          sum by (namespace, binding, model_name, pod_namespace, pod, of) (label_replace(label_replace(label_replace(kvcache:pod:rate5m,
            "pod_namespace", "$1", "namespace", "(.*)"), "namespace", "$1", "binding", "(.+)/.+"), "binding", "$1", "binding", ".+/(.+)"))
          * on (namespace, binding) group_left (backend, tenant_id) topk by (namespace, binding) (1, kvcache:binding_tenant:info)
      - record: kvcache:engine_prompt_tokens:rate5m
        expr: sum without (of) (kvcache:engine:rate5m{of="prompt_tokens"})
      # SGLang has no series before its first hit.
      - record: kvcache:engine_hit_tokens:rate5m
        expr: sum without (of) (kvcache:engine:rate5m{of="hit_tokens"}) or kvcache:engine_prompt_tokens:rate5m * 0

      - record: kvcache:model_hit_tokens:rate5m
        expr: sum without (pod_namespace, pod) (kvcache:engine_hit_tokens:rate5m)
      - record: kvcache:model_hit:ratio5m
        expr: kvcache:model_hit_tokens:rate5m / (sum without (pod_namespace, pod) (kvcache:engine_prompt_tokens:rate5m) > 0)
      - record: kvcache:model_first_token_seconds:mean5m
        expr: |
          sum without (pod_namespace, pod, of) (kvcache:engine:rate5m{of="first_token_seconds"})
          / (sum without (pod_namespace, pod, of) (kvcache:engine:rate5m{of="first_tokens"}) > 0)

      - record: kvcache:binding_prompt_tokens:rate5m
        expr: sum without (pod_namespace, pod, model_name) (kvcache:engine_prompt_tokens:rate5m)
      - record: kvcache:binding_hit_tokens:rate5m
        expr: sum without (model_name) (kvcache:model_hit_tokens:rate5m)
      - record: kvcache:binding_hit:ratio5m
        expr: kvcache:binding_hit_tokens:rate5m / (kvcache:binding_prompt_tokens:rate5m > 0)
      - record: kvcache:backend_hit:ratio5m
        expr: sum by (backend) (kvcache:binding_hit_tokens:rate5m) / (sum by (backend) (kvcache:binding_prompt_tokens:rate5m) > 0)
