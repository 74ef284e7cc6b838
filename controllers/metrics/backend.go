package metrics

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

var (
	backendPhase     = gauge("backend_phase", "1 for the phase that a backend is in, 0 for the others.", "backend", "phase")
	backendCondition = gauge("backend_condition", "1 for each condition that a backend has.", "backend", "type", "status", "reason")
	backendServing   = gauge("backend_leader_serving", "1 while a leader serves.", "backend")
	backendStandbys  = gauge("backend_leader_standbys", "Healthy leader replicas that could take over.", "backend")
	handoverKept     = gauge("backend_handover_kept", "1 if the latest leader took over the cache, 0 if it ran with KeepCache and started empty.", "backend")
	handoverKeys     = gauge("backend_handover_keys", "Keys that the latest leader took over.", "backend")
	handoverDuration = gauge("backend_handover_duration_seconds", "How long no leader served during the latest hand-over that kept the cache.", "backend")
	backendCapacity  = gauge("backend_capacity_bytes", "Memory mounted on the serving leader.", "backend")
	backendUsed      = gauge("backend_used_bytes", "Mounted memory that holds values.", "backend")
	membersDesired   = gauge("backend_members_desired", "Nodes that a group should have a member on.", "backend", "group")
	membersMounted   = gauge("backend_members_mounted", "Members whose segment the leader lists.", "backend", "group")
	membersUpdated   = gauge("backend_members_updated", "Members that run the group's current template.", "backend", "group")
)

var phases = []v1alpha1.Phase{
	v1alpha1.PhaseProvisioning, v1alpha1.PhaseReady, v1alpha1.PhaseDegraded, v1alpha1.PhaseError, v1alpha1.PhaseDeleting,
}

func collectBackend(out chan<- prometheus.Metric, backend *v1alpha1.KVCacheBackend) {
	s, status := series{out: out, labels: []string{backend.Name}}, &backend.Status
	for _, phase := range phases {
		s.flag(backendPhase, phase == cmp.Or(status.Phase, v1alpha1.PhaseProvisioning), string(phase))
	}
	for _, condition := range status.Conditions {
		s.set(backendCondition, 1, condition.Type, string(condition.Status), condition.Reason)
	}
	s.flag(backendServing, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionLeaderAvailable))
	if status.Leader != nil {
		s.set(backendStandbys, float64(status.Leader.Standbys))
	}
	if handover := status.Handover; handover != nil {
		s.flag(handoverKept, handover.Kept)
		s.set(handoverKeys, float64(handover.Keys))
		if handover.Duration != nil {
			s.set(handoverDuration, handover.Duration.Seconds())
		}
	}
	if status.Capacity != nil {
		s.bytes(backendCapacity, &status.Capacity.Total)
		s.bytes(backendUsed, &status.Capacity.Used)
	}
	for _, group := range status.Groups {
		s.set(membersDesired, float64(group.Desired), group.Name)
		s.set(membersMounted, float64(group.Mounted), group.Name)
		s.set(membersUpdated, float64(group.Updated), group.Name)
	}
}
