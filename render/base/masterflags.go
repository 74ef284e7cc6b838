package base

import (
	"slices"
	"strconv"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// LeaderFlag describes a flag of Mooncake's master that extraArgs may set.
type LeaderFlag struct {
	// Since is the x of the first 0.3.x release that has the flag, counted from 0.3.10.
	Since uint
	// Boolean flags need no value, and can be turned off with a "no" prefix.
	Boolean bool
}

// KnownLeaderFlag looks up a flag by the master's own spelling.
func KnownLeaderFlag(name string) (flag LeaderFlag, known bool) {
	for flag, names := range knownLeaderFlags {
		if slices.Contains(names, name) {
			return flag, true
		}
	}
	return LeaderFlag{}, false
}

// KnownLeaderFlags returns the sorted names of the flags that extraArgs may set.
func KnownLeaderFlags() []string {
	var all []string
	for _, names := range knownLeaderFlags {
		all = append(all, names...)
	}
	slices.Sort(all)
	return all
}

var knownLeaderFlags = map[LeaderFlag][]string{
	{Since: 10}: {
		"client_ttl", "default_kv_lease_ttl", "default_kv_soft_pin_ttl", "eviction_high_watermark_ratio",
		"eviction_ratio", "global_file_segment_size", "http_metadata_server_host", "http_metadata_server_port",
		"max_retry_attempts", "max_threads", "max_total_finished_tasks", "max_total_pending_tasks",
		"max_total_processing_tasks", "memory_allocator", "pending_task_timeout_sec", "processing_task_timeout_sec",
		"put_start_discard_timeout_sec", "put_start_release_timeout_sec", "quota_bytes", "root_fs_dir",
		"rpc_conn_timeout_seconds", "rpc_thread_num",
		// These come from the logging library.
		"log_backtrace_at", "log_dir", "log_link", "logbuflevel", "logbufsecs", "logfile_mode", "max_log_size",
		"minloglevel", "stderrthreshold", "v", "vmodule",
	},
	{Since: 10, Boolean: true}: {
		"allow_evict_soft_pinned_objects", "enable_disk_eviction", "enable_http_metadata_server",
		"enable_metric_reporting", "rpc_enable_tcp_no_delay",
		// These come from the logging library.
		"alsologtostderr", "colorlogtostderr", "drop_log_memory", "log_prefix", "logtostderr",
		"stop_logging_if_full_disk", "symbolize_stacktrace",
	},
	{Since: 11}: {
		"mmap_arena_pool_size",
		"nof_eviction_high_watermark_ratio", "nof_eviction_ratio", "nof_heartbeat_failures_threshold",
		"nof_heartbeat_interval_sec", "nof_heartbeat_probe_timeout_ms", "promotion_admission_threshold",
		"promotion_queue_limit",
	},
	{Since: 11, Boolean: true}: {
		"use_mmap_arena_allocator", "promotion_on_hit",
	},
	{Since: 12}: {
		"kv_events_additional_salt", "kv_events_backend_id", "kv_events_bind_endpoint", "kv_events_block_size",
		"kv_events_dp_rank", "kv_events_lora_name", "kv_events_model_name", "kv_events_queue_capacity",
		"kv_events_tenant_id", "offload_cap_ratio", "offloading_queue_limit", "promotion_max_per_heartbeat",
	},
	{Since: 12, Boolean: true}: {
		"enable_kv_events", "enable_metadata_cleanup_on_timeout", "kv_events_emit_legacy_compat",
		"kv_events_emit_object_key",
	},
	{Since: 13}: {
		"dynamic_replication_admission_qps_threshold", "dynamic_replication_heat_window_seconds",
		"dynamic_replication_max_memory_replicas", "dynamic_replication_mode", "max_kv_soft_pin_ttl",
		"metrics_host",
	},
	{Since: 14}: {
		"client_active_ttl_sec", "handler_worker_thread_num", "tenant_eviction_high_watermark_ratio", "weight_import_idle_timeout_ms",
	},
}

// The leader drops a member that has been silent for -client_ttl seconds. The guard can outwait at most the second figure.
const (
	DefaultClientTTLSeconds = 10
	MaxClientTTLSeconds     = 30
)

// PromptExpiryFlags have a master drop a silent member right after its TTL. From 0.3.14 it would otherwise wait 20 s more,
// and so outlast the clients' patience. An earlier master ignores them.
func PromptExpiryFlags() []string {
	return []string{"-undefok=client_suspicion_ttl_sec", "-client_suspicion_ttl_sec=1"}
}

// SetsClientTTL is true of both names of that flag.
func SetsClientTTL(flag Flag) bool {
	return flag.Name == "client_ttl" || flag.Name == "client_active_ttl_sec"
}

// ClientTTLSeconds returns how long a leader keeps a member that has gone silent.
func ClientTTLSeconds(leader *v1alpha1.Leader) int {
	ttl := DefaultClientTTLSeconds
	for _, arg := range leader.ExtraArgs {
		flag, _ := ParseFlag(arg) // An entry that is no flag has no name.
		if seconds, err := strconv.Atoi(flag.Value); err == nil && SetsClientTTL(flag) {
			ttl = max(seconds, 0)
		}
	}
	return ttl
}
