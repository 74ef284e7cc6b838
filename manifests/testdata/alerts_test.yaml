rule_files: [../chart/files/alerts.yaml]
tests:
  - name: a lasting outage alerts, and a failover or a deletion does not
    interval: 1m
    input_series:
      - series: kvcache_operator_backend_leader_serving{backend="down"}
        values: 1 0x10
      - series: kvcache_operator_backend_leader_serving{backend="failover"}
        values: 1 1 1 1 0 0 1x5
      - series: kvcache_operator_backend_leader_serving{backend="leaving"}
        values: 0x10
      - series: kvcache_operator_backend_phase{backend="down", phase="Deleting"}
        values: 0x10
      - series: kvcache_operator_backend_phase{backend="leaving", phase="Deleting"}
        values: 1x10
    alert_rule_test:
      - {eval_time: 3m, alertname: KVCacheNoServingLeader}
      - eval_time: 5m
        alertname: KVCacheNoServingLeader
        exp_alerts:
          - exp_labels: {backend: down, severity: critical}
            exp_annotations:
              summary: Backend down has no serving leader.
              description: Every put and get fails. Read its LeaderAvailable condition.

  - name: four leader changes alert, across operator replicas, and three do not
    interval: 1m
    input_series:
      - series: kvcache_operator_leader_changes_total{backend="flapping", pod="a"}
        values: 0x20 1x20 2x20
      - series: kvcache_operator_leader_changes_total{backend="flapping", pod="b"}
        values: 0x30 1x20 2x10
      - series: kvcache_operator_leader_changes_total{backend="calm", pod="a"}
        values: 0x20 1x10 2x10 3x20
    alert_rule_test:
      - eval_time: 60m
        alertname: KVCacheFrequentLeaderChanges
        exp_alerts:
          - exp_labels: {backend: flapping, severity: warning}
            exp_annotations:
              summary: Backend flapping changed leader more than three times in an hour.
              description: Without a hand-over, each change empties the DRAM cache. Look for leader restarts, evictions and API server stalls.

  - name: missing members alert only where a serving leader lists segments
    interval: 1m
    input_series:
      - series: kvcache_operator_backend_members_desired{backend="short", group="gpu"}
        values: 5x20
      - series: kvcache_operator_backend_members_mounted{backend="short", group="gpu"}
        values: 3x20
      - series: kvcache_operator_backend_members_desired{backend="whole", group="gpu"}
        values: 5x20
      - series: kvcache_operator_backend_members_mounted{backend="whole", group="gpu"}
        values: 5x20
      - series: kvcache_operator_backend_members_desired{backend="down", group="gpu"}
        values: 5x20
      - series: kvcache_operator_backend_members_mounted{backend="down", group="gpu"}
        values: 0x20
      - series: kvcache_operator_backend_members_desired{backend="old", group="gpu"}
        values: 5x20
      - series: kvcache_operator_backend_members_mounted{backend="old", group="gpu"}
        values: 0x20
      - series: kvcache_operator_backend_leader_serving{backend="short"}
        values: 1x20
      - series: kvcache_operator_backend_leader_serving{backend="whole"}
        values: 1x20
      - series: kvcache_operator_backend_leader_serving{backend="down"}
        values: 0x20
      - series: kvcache_operator_backend_leader_serving{backend="old"}
        values: 1x20
      - series: kvcache_operator_backend_condition{backend="old", type="MembersMounted", status="Unknown"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 14m, alertname: KVCacheMembersMissing}
      - eval_time: 16m
        alertname: KVCacheMembersMissing
        exp_alerts:
          - exp_labels: {backend: short, group: gpu, severity: warning}
            exp_annotations:
              summary: Group gpu of backend short lacks 2 of its members.
              description: Their memory is not in the pool. Read the backend's MembersMounted condition.

  - name: failing puts alert, and an idle store does not
    interval: 1m
    input_series:
      - series: kvcache_operator_backend_condition{backend="full", type="PoolWrites", status="False"}
        values: 1x10
      - series: kvcache_operator_backend_condition{backend="idle", type="PoolWrites", status="Unknown"}
        values: 1x10
      - series: kvcache_operator_backend_condition{backend="idle", type="Deletable", status="False"}
        values: 1x10
    alert_rule_test:
      - {eval_time: 4m, alertname: KVCacheWritesFailing}
      - eval_time: 6m
        alertname: KVCacheWritesFailing
        exp_alerts:
          - exp_labels: {backend: full, severity: critical}
            exp_annotations:
              summary: Puts to backend full are failing.
              description: Read its PoolWrites condition.

  - name: a leader that cannot hand over alerts, and one that is starting does not
    interval: 1m
    input_series:
      - series: kvcache_operator_backend_condition{backend="unable", type="HandoverReady", status="False"}
        values: 1x40
      - series: kvcache_operator_backend_condition{backend="starting", type="HandoverReady", status="False"}
        values: 1x5 stale
    alert_rule_test:
      - {eval_time: 29m, alertname: KVCacheCannotHandOver}
      - eval_time: 31m
        alertname: KVCacheCannotHandOver
        exp_alerts:
          - exp_labels: {backend: unable, severity: warning}
            exp_annotations:
              summary: Backend unable may lose its cache with its next change of leader.
              description: Read its HandoverReady condition.

  - name: a disk that stays full alerts
    interval: 1m
    input_series:
      - series: kvcache_operator_backend_condition{backend="full", type="DiskSpace", status="False"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 9m, alertname: KVCacheDiskFull}
      - eval_time: 11m
        alertname: KVCacheDiskFull
        exp_alerts:
          - exp_labels: {backend: full, severity: warning}
            exp_annotations:
              summary: A disk tier of backend full has no room.
              description: It keeps fewer values than its capacity says. Read the backend's DiskSpace condition.

  - name: a lasting zero grant alerts
    interval: 1m
    input_series:
      - series: kvcache_operator_binding_grant_bytes{namespace="a", binding="starved"}
        values: 0x10
      - series: kvcache_operator_binding_grant_bytes{namespace="a", binding="fed"}
        values: 0 1024x10
    alert_rule_test:
      - {eval_time: 4m, alertname: KVCacheZeroGrant}
      - eval_time: 6m
        alertname: KVCacheZeroGrant
        exp_alerts:
          - exp_labels: {namespace: a, binding: starved, severity: warning}
            exp_annotations:
              summary: Binding a/starved is granted no memory.
              description: Its puts fail. The usual cause is a backend with no mounted member.

  - name: half an hour at the grant alerts
    interval: 1m
    input_series:
      - series: kvcache_operator_binding_saturated{namespace="a", binding="full"}
        values: 1x40
      - series: kvcache_operator_binding_saturated{namespace="a", binding="roomy"}
        values: 0x40
    alert_rule_test:
      - {eval_time: 29m, alertname: KVCacheQuotaSaturated}
      - eval_time: 31m
        alertname: KVCacheQuotaSaturated
        exp_alerts:
          - exp_labels: {namespace: a, binding: full, severity: info}
            exp_annotations:
              summary: Binding a/full is at its grant.
              description: Each put evicts its own keys. Raise the ceiling if the hit rate is too low.

  - name: one replica's certificate alerts once it has under seven days left
    interval: 1m
    input_series:
      - series: kvcache_operator_webhook_certificate_expiry_timestamp_seconds{pod="stuck"}
        values: 606000x40
      - series: kvcache_operator_webhook_certificate_expiry_timestamp_seconds{pod="renewed"}
        values: 2592000x40
    alert_rule_test:
      - {eval_time: 30m, alertname: KVCacheWebhookCertificateExpiring}
      - eval_time: 40m
        alertname: KVCacheWebhookCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A webhook certificate has less than seven days left.
              description: It should have been renewed by now. Read the operator's log.

  - name: a handover is quiet, and no active replica alerts
    interval: 1m
    input_series:
      - series: kvcache_operator_elected{pod="a"}
        values: 1 0x30
      - series: kvcache_operator_elected{pod="b"}
        values: 0 0 1x10 0x20
    alert_rule_test:
      - {eval_time: 10m, alertname: KVCacheOperatorDown}
      - eval_time: 20m
        alertname: KVCacheOperatorDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of kvcache-operator is active.
              description: Stores keep running, but nothing repairs them and their alerts are silent.

  - name: hits, refusals and evictions reach the Binding that holds the tenant
    interval: 1m
    input_series:
      - {series: 'kvcache_operator_pool_quota_bytes{pool="shared", backend="dram"}', values: 100x70}
      - {series: 'kvcache_operator_binding_grant_bytes{namespace="a", binding="chat", pool="shared", domain="qwen"}', values: 10x70}
      - {series: 'kvcache_operator_binding_grant_bytes{namespace="b", binding="search", pool="shared", domain="llama"}', values: 10x70}
      - {series: 'mooncake_tenant_quota_reject_total{backend="dram", tenant_id="qwen"}', values: 0+60x70}
      - {series: 'mooncake_tenant_quota_reject_total{backend="other", tenant_id="llama"}', values: 0+60x70}
      - {series: 'master_evicted_size_bytes{backend="dram"}', values: 0+60x70}
      - {series: 'master_evicted_size_bytes{backend="other"}', values: 5x70}
      - {series: 'vllm:prompt_tokens_total{namespace="a", binding="chat"}', values: 0+600x70}
      - {series: 'vllm:external_prefix_cache_hits_total{namespace="a", binding="chat"}', values: 0+300x70}
      - {series: 'vllm:prompt_tokens_total{namespace="dev", binding="a/chat"}', values: 0+1200x70}
      - {series: 'vllm:external_prefix_cache_hits_total{namespace="dev", binding="a/chat"}', values: 0+900x70}
      - {series: 'sglang:prompt_tokens_total{namespace="b", binding="search"}', values: 0+600x70}
      - {series: 'sglang:cached_tokens_total{namespace="b", binding="search", cache_source="device"}', values: 0+300x70}
    promql_expr_test:
      - expr: kvcache:backend_hit:ratio5m
        eval_time: 10m
        exp_samples: [{labels: 'kvcache:backend_hit:ratio5m{backend="dram"}', value: 0.5}]
    alert_rule_test:
      - {eval_time: 10m, alertname: KVCachePutsRefused}
      - eval_time: 20m
        alertname: KVCachePutsRefused
        exp_alerts:
          - exp_labels: {backend: dram, namespace: a, binding: chat, tenant_id: qwen, severity: warning}
            exp_annotations:
              summary: Binding a/chat has puts refused for its quota.
              description: All that it holds is being read, so nothing can be evicted. Its team can raise the ceiling, or ask for a guarantee.
      - eval_time: 68m
        alertname: KVCacheLowHitRate
        exp_alerts:
          - exp_labels: {backend: dram, namespace: b, binding: search, tenant_id: llama, severity: info}
            exp_annotations:
              summary: Engines of Binding b/search take under 5% of their prompt tokens from the store.
              description: Their prompts may share little, their own caches may suffice, or the domain may be evicting. Compare its evictions.
      - eval_time: 68m
        alertname: KVCacheStoreEvicting
        exp_alerts:
          - exp_labels: {backend: dram, cause: memory, severity: info}
            exp_annotations:
              summary: Backend dram is full, and evicts the keys of any domain.
              description: Its administrator can add memory, or set quotaPolicy to Fair.

  - name: each model has figures of its own, without its Decode Pods, and a replica that alone never hits is named
    interval: 1m
    input_series:
      - {series: 'kvcache_operator_pool_quota_bytes{pool="shared", backend="dram"}', values: 100x40}
      - {series: 'kvcache_operator_binding_grant_bytes{namespace="a", binding="chat", pool="shared", domain="qwen"}', values: 10x40}
      - {series: 'vllm:prompt_tokens_total{namespace="a", binding="chat", pod="good", model_name="large"}', values: 0+600x40}
      - {series: 'vllm:external_prefix_cache_hits_total{namespace="a", binding="chat", pod="good", model_name="large"}', values: 0+300x40}
      - {series: 'vllm:prompt_tokens_total{namespace="a", binding="chat", pod="odd", model_name="large"}', values: 0+600x40}
      - {series: 'vllm:external_prefix_cache_hits_total{namespace="a", binding="chat", pod="odd", model_name="large"}', values: 0+0x40}
      - {series: 'vllm:prompt_tokens_total{namespace="a", binding="chat", pod="decode", model_name="large", engine_role="Decode"}', values: 0+1200x40}
      - {series: 'vllm:external_prefix_cache_hits_total{namespace="a", binding="chat", pod="decode", model_name="large", engine_role="Decode"}', values: 0+1200x40}
      - {series: 'sglang:prompt_tokens_total{namespace="a", binding="chat", pod="cold", model_name="small"}', values: 0+600x40}
      - {series: 'vllm:time_to_first_token_seconds_sum{namespace="a", binding="chat", pod="good", model_name="large"}', values: 0+30x40}
      - {series: 'vllm:time_to_first_token_seconds_count{namespace="a", binding="chat", pod="good", model_name="large"}', values: 0+60x40}
      - {series: 'sglang:time_to_first_token_seconds_sum{namespace="a", binding="chat", pod="cold", model_name="small"}', values: 0+120x40}
      - {series: 'sglang:time_to_first_token_seconds_count{namespace="a", binding="chat", pod="cold", model_name="small"}', values: 0+60x40}
    promql_expr_test:
      - expr: kvcache:model_hit:ratio5m
        eval_time: 10m
        exp_samples:
          - {labels: 'kvcache:model_hit:ratio5m{backend="dram", namespace="a", binding="chat", tenant_id="qwen", model_name="large"}', value: 0.25}
          - {labels: 'kvcache:model_hit:ratio5m{backend="dram", namespace="a", binding="chat", tenant_id="qwen", model_name="small"}', value: 0}
      - expr: kvcache:model_hit_tokens:rate5m
        eval_time: 10m
        exp_samples:
          - {labels: 'kvcache:model_hit_tokens:rate5m{backend="dram", namespace="a", binding="chat", tenant_id="qwen", model_name="large"}', value: 5}
          - {labels: 'kvcache:model_hit_tokens:rate5m{backend="dram", namespace="a", binding="chat", tenant_id="qwen", model_name="small"}', value: 0}
      - expr: kvcache:model_first_token_seconds:mean5m
        eval_time: 10m
        exp_samples:
          - {labels: 'kvcache:model_first_token_seconds:mean5m{backend="dram", namespace="a", binding="chat", tenant_id="qwen", model_name="large"}', value: 0.5}
          - {labels: 'kvcache:model_first_token_seconds:mean5m{backend="dram", namespace="a", binding="chat", tenant_id="qwen", model_name="small"}', value: 2}
    alert_rule_test:
      - {eval_time: 25m, alertname: KVCacheEngineSharesNothing}
      - eval_time: 38m
        alertname: KVCacheEngineSharesNothing
        exp_alerts:
          - exp_labels: {backend: dram, namespace: a, binding: chat, tenant_id: qwen, model_name: large, pod_namespace: a, pod: odd, severity: warning}
            exp_annotations:
              summary: Pod a/odd takes next to nothing from the store, while other replicas of its model do.
              description: Search its log for kvcache-guard, and compare its weights, version and options with theirs.
