package rules

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func checkLeader(r *Result, leader *v1alpha1.Leader) {
	checkReplicas(r, leader, leader.ReplicaCount())
	if leader.MemberAddressing != leader.Addressing() {
		r.warn(leaderPath.Child("memberAddressing"), "Lease takes effect only with electionBackend Kubernetes and handover None; members will dial the Service")
	}
	if leader.Handover == v1alpha1.HandoverKeepCache && !leader.KeepsCache() {
		r.refuse(field.Invalid(leaderPath.Child("handover"), leader.Handover, fmt.Sprintf(
			"only the supervisor can stop a master at its last snapshot, and know that no other has served since; "+
				"set electionBackend to Kubernetes in place of %s, or set handover to None", leader.Election())))
	}
	checkLeaderArgs(r, leaderPath.Child("extraArgs"), leader.ExtraArgs)
	checkEnv(r, leaderPath.Child("extraEnv"), leader.ExtraEnv, ReservedLeaderEnv)
	checkAffinity(r, leaderPath.Child("affinity"), leader.Affinity)
	checkPodSettings(r, leaderPath, &leader.PodSettings)
}

// Scale judges a change of a backend's leader replicas through the scale subresource.
func Scale(backend *v1alpha1.KVCacheBackend, replicas int32) Result {
	var r Result
	if replicas != backend.Leader().ReplicaCount() {
		checkReplicas(&r, backend.Leader(), replicas)
	}
	return r
}

func checkReplicas(r *Result, leader *v1alpha1.Leader, replicas int32) {
	if !leader.Mode().Elected && replicas > 1 {
		r.refuse(field.Invalid(leaderPath.Child("replicas"), replicas, fmt.Sprintf(
			"with electionBackend None all %d would serve, each with its own index; keep one replica, or set electionBackend to Kubernetes or Supervisor",
			replicas)))
	}
}
