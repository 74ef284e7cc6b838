package store

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers/mooncake"
	"github.com/kvcache-operator/kvcache-operator/render"
)

// target is where a backend's masters can be found.
type target struct {
	uid     types.UID
	masters []candidate
	// ledger is false if the spec turns multi-tenancy off.
	ledger bool
	// holder is the host that the Lease names, and transitions its count of holders.
	holder      string
	transitions int32
}

// candidate is one run of a master's container, or an external address.
type candidate struct {
	pod      string
	uid      types.UID
	address  string
	restarts int32
}

func (c candidate) is(master Master) bool { return c.uid == master.UID && c.address == master.Address }

// targetOf takes the backend's leader Pods and its Lease, which may be nil.
func targetOf(backend *v1alpha1.KVCacheBackend, pods []*corev1.Pod, lease *coordinationv1.Lease) target {
	t := target{uid: backend.UID, ledger: backend.MultiTenancyEnabled()}
	if external := backend.Spec.Connection.External; external != nil {
		t.masters = []candidate{{address: v1alpha1.Address(external.Endpoints, v1alpha1.EndpointAdmin)}}
		return t
	}
	for _, pod := range pods {
		if master, ok := candidateOf(pod); ok {
			t.masters = append(t.masters, master)
		}
	}
	if lease != nil {
		t.holder, t.transitions = mooncake.Host(holderOf(lease)), ptr.Deref(lease.Spec.LeaseTransitions, 0)
	}
	return t
}

// candidateOf leaves out a Pod whose container has ended: its address may already be another Pod's.
func candidateOf(pod *corev1.Pod) (candidate, bool) {
	if pod.Status.PodIP == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return candidate{}, false
	}
	master := candidate{pod: pod.Name, uid: pod.UID, address: render.HostPort(pod.Status.PodIP, render.AdminPort)}
	i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == render.LeaderContainer })
	if i < 0 {
		return master, true
	}
	container := pod.Status.ContainerStatuses[i]
	master.restarts = container.RestartCount
	return master, container.State.Terminated == nil && container.State.Waiting == nil
}

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }
