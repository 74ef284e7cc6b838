package store

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// target is where a backend's masters can be found.
type target struct {
	uid     types.UID
	masters []candidate
	// ledger is false if neither the spec nor any master has multi-tenancy.
	ledger bool
	// frequent asks for a shorter idle period, because grants follow demand.
	frequent bool
	// holder is the host that the Lease names, and transitions its count of holders.
	holder      string
	transitions int32
	acquired    time.Time
	// pods has the leader Pods whose container may be running, by name. Only the backend's own are in masters.
	pods map[string]leaderPod
	// recorded is the backend's status.leader.
	recorded v1alpha1.LeaderStatus
}

// leaderPod is what Kubernetes knows of a master.
type leaderPod struct {
	podState
	started time.Time
	elected bool
	// barred means that it needs the Lease, and that the Lease does not name it.
	barred bool
}

// takeover returns the earliest time at which a master can have begun to lead.
func (t target) takeover(master candidate) time.Time {
	pod := t.pods[master.pod]
	if pod.elected && t.acquired.After(pod.started) {
		return t.acquired
	}
	return pod.started
}

// candidate is one run of a master's container, or an external address.
type candidate struct {
	pod      string
	uid      types.UID
	address  string
	restarts int32
}

func (c candidate) is(master Master) bool { return c.uid == master.UID && c.address == master.Address }

// targetOf takes the leader Pods with the backend's labels and its Lease, which may be nil.
func targetOf(backend *v1alpha1.KVCacheBackend, pods []*corev1.Pod, lease *coordinationv1.Lease, owned func(*corev1.Pod) bool) target {
	t := target{uid: backend.UID, ledger: backend.MultiTenancyEnabled(), frequent: backend.DividesFairly()}
	if external := backend.Spec.Connection.External; external != nil {
		t.masters = []candidate{{address: v1alpha1.Address(external.Endpoints, v1alpha1.EndpointAdmin)}}
		return t
	}
	if lease != nil {
		t.holder, t.transitions = mooncake.Host(objects.LeaseHolder(lease)), objects.LeaseTransitions(lease)
		t.acquired = ptr.Deref(lease.Spec.AcquireTime, metav1.MicroTime{}).Time
	}
	t.recorded, t.pods = ptr.Deref(backend.Status.Leader, v1alpha1.LeaderStatus{}), make(map[string]leaderPod, len(pods))
	for _, pod := range pods {
		known := leaderPod{podState: stateOf(pod), started: startOf(pod), elected: leaderrender.ElectionOf(pod.Labels).Mode().Elected}
		if !known.running {
			continue
		}
		known.barred = known.elected && lease != nil && !slices.Contains(objects.PodHosts(pod), t.holder)
		if t.pods[pod.Name] = known; owned(pod) {
			t.masters = append(t.masters, known.master)
		}
	}
	return t
}

func masterOf(pod *corev1.Pod) corev1.ContainerStatus {
	return objects.ContainerStatus(pod.Status.ContainerStatuses, leaderrender.Container)
}

func startOf(pod *corev1.Pod) time.Time {
	return ptr.Deref(masterOf(pod).State.Running, corev1.ContainerStateRunning{}).StartedAt.Time
}

// candidateOf leaves out a Pod whose container has ended: its address may already be another Pod's.
func candidateOf(pod *corev1.Pod) (candidate, bool) {
	if pod.Status.PodIP == "" || base.PodFinished(pod) {
		return candidate{}, false
	}
	container := masterOf(pod)
	master := candidate{pod: pod.Name, uid: pod.UID, address: base.HostPort(pod.Status.PodIP, base.AdminPort), restarts: container.RestartCount}
	return master, container.State.Terminated == nil && container.State.Waiting == nil
}
