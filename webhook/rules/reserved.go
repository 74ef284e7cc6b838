package rules

import (
	"path"
	"slices"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// reservation is a set of keys, given as patterns, that a user may not set.
type reservation struct {
	patterns []string
	// reason says why, and what to do instead.
	reason string
}

var reservedLeaderFlags = []reservation{
	{[]string{"port", "rpc_port", "metrics_port"},
		"the Service and the probes rely on ports 50051 and 9003; remove the flag"},
	{[]string{"rpc_address", "rpc_interface"},
		"the address is a replica's identity in the election, which the operator sets; remove the flag"},
	{[]string{"enable_ha", "ha_*", "etcd_endpoints", "cluster_id", "pod_*"},
		"the operator sets up the election; use leader.electionBackend and leader.replicas"},
	{[]string{"allocation_strategy"},
		"the operator renders this flag; use leader.allocationStrategy"},
	{[]string{"enable_multi_tenants", "tenant_quota_*"},
		"the operator keeps the tenant ledger; use leader.multiTenancy and a KVCachePoolBinding"},
	{[]string{"enable_offload", "offload_on_evict", "offload_force_evict"},
		"the operator renders this flag for a disk tier; use members[].localDisks"},
	{[]string{"config_path", "flagfile", "fromenv", "tryfromenv", "undefok"},
		"it would bring in or hide flags that cannot be checked; give each flag as its own entry"},
	{[]string{"enable_snapshot*", "snapshot_*"},
		snapshotsReserved + "flag"},
	{[]string{"client_suspicion_ttl_sec"},
		"a silent member must be dropped before its clients give up on it, or their bytes could land in other keys; use -client_ttl"},
	{[]string{"enable_oplog*", "oplog_*", "batch_oplog_*", "weight_management_oplog_*"},
		"up to 0.3.13 the operation log returns another key's bytes once a tenant reaches its quota, and from 0.3.14 leader.handover sets it up; remove the flag"},
	{[]string{"enable_cxl", "cxl_*"},
		"CXL memory is not supported; remove the flag"},
	{[]string{"help*", "version", "tab_completion_*"},
		"the master would print a text and exit; remove the flag"},
}

var reservedLeaderEnv = []reservation{
	{[]string{"POD_IP"},
		"it is a replica's identity in the election, which the operator sets; remove the variable"},
	{[]string{"POD_NAME", "POD_NAMESPACE"},
		"it would make the master label its own Pod, which it has no right to do; choose another name"},
	{[]string{"MOONCAKE_SNAPSHOT_*", "MOONCAKE_MASTER_SERVICE_SNAPSHOT_*"}, snapshotsReserved + "variable"},
	{[]string{leaderrender.EnvTemplate}, "the operator sets it for leader.handover; choose another name"},
	configFile,
}

const snapshotsReserved = "an index restored from a periodic snapshot can point at reused memory and return another key's bytes; " +
	"use leader.handover, and remove the "

var configFile = reservation{[]string{"MOONCAKE_CONFIG_PATH"},
	"a configuration file replaces every setting that the operator renders; remove the variable"}

const renderedFromGroup = "the operator renders this setting; use the member group's own fields"

// ReservedLeaderFlag says why the leader's extraArgs may not hold a flag, in any spelling of it.
func ReservedLeaderFlag(flag base.Flag) (reason string, reserved bool) {
	return findReservation(reservedLeaderFlags, flag.Spellings()...)
}

// ReservedLeaderEnv says why the leader's extraEnv may not hold a variable.
func ReservedLeaderEnv(name string) (reason string, reserved bool) {
	return findReservation(reservedLeaderEnv, name)
}

// ReservedMemberFlag says why a group's extraArgs may not hold a key, in any spelling of it.
func ReservedMemberFlag(flag base.Flag) (reason string, reserved bool) {
	return findReservation([]reservation{
		{memberrender.ConfigKeys(), renderedFromGroup},
		{[]string{"port"}, "the operator renders the REST port; use the group's port"},
		{[]string{"config"}, "a configuration file replaces every setting that the operator renders; remove the entry"},
	}, flag.Spellings()...)
}

// ReservedMemberEnv says why the extraEnv of a group of that medium may not hold a variable.
func ReservedMemberEnv(medium v1alpha1.Medium, name string) (reason string, reserved bool) {
	reservations := []reservation{
		configFile, {memberrender.EnvNames(), renderedFromGroup},
		{[]string{"MC_MIN_RPC_PORT", "MC_MAX_RPC_PORT"}, "the guard knows members by their ports, 15000 to 17000; remove the variable"},
	}
	if medium != v1alpha1.MediumVRAM {
		reservations = append(reservations, reservation{memberrender.HiddenDeviceEnvNames(),
			"a DRAM member is kept off the node's accelerators; remove the variable, or use a group with medium VRAM"})
	}
	return findReservation(reservations, name)
}

func findReservation(reservations []reservation, names ...string) (reason string, found bool) {
	matches := func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			matched, _ := path.Match(pattern, name) // The patterns are constants.
			return matched
		})
	}
	for _, r := range reservations {
		if slices.ContainsFunc(r.patterns, matches) {
			return r.reason, true
		}
	}
	return "", false
}
