package engine

import (
	"cmp"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// AnnotationCheck marks a Pod of kubectl kvcache check, and admission sets it to a Roster. A team may not read the backend.
const AnnotationCheck = v1alpha1.GroupName + "/check"

// Roster is what a check is told of the store.
type Roster struct {
	// Members is empty if the backend's status lists none.
	Members []Member `json:"members,omitempty"`
	// Mounted and Desired count a managed store's members.
	Mounted int32 `json:"mounted"`
	Desired int32 `json:"desired"`
	// Version is the leader's release of Mooncake, if that is known.
	Version string `json:"version,omitempty"`
}

// Member is one segment that the leader lists.
type Member struct {
	Segment string `json:"segment"`
	Node    string `json:"node,omitempty"`
}

// PrepareCheck gives a check's Pod its Roster, the store's user, and the image that the members run unless it names one.
func PrepareCheck(pod *corev1.Pod, cfg base.Config, backend *v1alpha1.KVCacheBackend, store running.Store) {
	var roster Roster
	for _, member := range backend.Status.Members {
		roster.Members = append(roster.Members, Member{member.SegmentName, member.NodeName})
	}
	for _, group := range backend.Status.Groups {
		roster.Mounted, roster.Desired = roster.Mounted+group.Mounted, roster.Desired+group.Desired
	}
	if leader := backend.Status.Leader; leader != nil {
		roster.Version = leader.Version
	}
	text, _ := json.Marshal(roster) // It has only strings and numbers.
	pod.Annotations[AnnotationCheck] = string(text)

	container := &pod.Spec.Containers[0]
	container.Image = cmp.Or(container.Image, runningImage(store), cfg.Image(backend))
	if !cfg.PlatformAssignsUser {
		container.SecurityContext = cmp.Or(container.SecurityContext, &corev1.SecurityContext{})
		container.SecurityContext.RunAsUser = cmp.Or(container.SecurityContext.RunAsUser, new(base.StoreUser))
	}
}

// runningImage is that of the first member that runs, or is empty.
func runningImage(store running.Store) string {
	for _, group := range store.Groups {
		for _, member := range group.Pods {
			if record := group.RecordOf(member); record != nil && member.Status.Phase == corev1.PodRunning {
				return record.Inputs.Image
			}
		}
	}
	return ""
}
