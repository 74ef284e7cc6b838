package leadership

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// NoLeaseSupport is what a master prints that was built without Mooncake's election.
var NoLeaseSupport = []string{
	"HA backend config: UNAVAILABLE_IN_CURRENT_MODE", "leader coordinator: UNAVAILABLE_IN_CURRENT_MODE", "unknown command line flag 'ha_backend_type'",
}

// trial returns the record to run as a standby before an edit takes a leader from Mooncake's election to the supervisor, or nil.
// That change stops the old leader first, and an edit can bring it about by default, so a mistake in the rest of the edit must show before.
func (s *Observer) trial(o Observation) *leaderrender.Record {
	serving, current, leader := o.Running.Serving, o.Running.Current, o.Backend.Leader()
	if serving == nil || current == nil || !serving.Inputs.Leader.Mode().Native || !current.Inputs.Leader.Mode().Native ||
		leader.Election() != v1alpha1.ElectionKubernetes || !leader.KeepsCache() {
		return nil
	}
	without := o.Backend.Defaulted()
	without.Leader().Handover = v1alpha1.HandoverNone
	record := o.Running.Wanted(s.Config, without)
	passed := func(pod *corev1.Pod) bool {
		exit := LastExit(pod)
		lacksOnlyTheElection := exit != nil && slices.ContainsFunc(NoLeaseSupport, func(sign string) bool { return strings.Contains(exit.Message, sign) })
		return o.Current(pod) && (o.IsHealthyStandby(pod) || lacksOnlyTheElection)
	}
	if record.Stamp == serving.Stamp || record.Stamp == current.Stamp && o.Find(passed) != nil {
		return nil
	}
	return record
}
