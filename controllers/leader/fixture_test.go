package leader

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// The fixture's Pods have IPv6 addresses, which Mooncake writes without brackets. Nothing dials them.
const identityA, identityB = "fd00::a:50051", "fd00::b:50051"

var (
	podsStarted = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	aElected    = podsStarted.Add(5 * time.Second)
	later       = podsStarted.Add(time.Hour)
)

// settledObservation has Pod a leading and Pod b standing by, as the status records.
func settledObservation() observation {
	cfg := base.DefaultConfig()
	backend := &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "dram", UID: "backend"}}
	backend.Spec.IPFamily = v1alpha1.IPv6
	backend.Spec.Connection.Managed = &v1alpha1.Managed{Leader: &v1alpha1.Leader{Replicas: new(int32(2))}}
	backend.Status.Leader = &v1alpha1.LeaderStatus{Pod: "a", Since: new(metav1.NewTime(aElected)), Transitions: 1, Replicas: 2, Standbys: 1, Updated: true}

	o := observation{backend: backend, deployment: leaderrender.Deployment(cfg, backend), lease: leaderrender.Lease(cfg, backend)}
	o.deployment.UID = "deployment"
	o.sets = []*appsv1.ReplicaSet{{
		ObjectMeta: controlledBy("set", o.deployment.UID),
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(2)), Template: o.deployment.Spec.Template},
		Status:     appsv1.ReplicaSetStatus{Replicas: 2},
	}}
	o.currentSet = o.findCurrentSet
	o.snapshot.Taken, o.snapshot.Tenure = later, store.Tenure{Pod: "a", Began: aElected}
	for _, name := range []string{"a", "b"} {
		pod := &corev1.Pod{ObjectMeta: controlledBy(name, "set"), Status: corev1.PodStatus{PodIP: "fd00::" + name}}
		pod.Labels = map[string]string{leaderrender.LabelElection: string(v1alpha1.ElectionKubernetes)}
		restart(pod, podsStarted)
		o.pods = append(o.pods, pod)
		o.snapshot.Masters = append(o.snapshot.Masters, store.Master{UID: pod.UID, Reachable: true, Health: mooncake.Health{LeaderAddress: identityA}})
	}
	o.win(identityA, aElected, 1)
	o.serve(0, true)
	return o
}

func controlledBy(name string, owner types.UID) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, UID: types.UID(name), OwnerReferences: []metav1.OwnerReference{{UID: owner, Controller: new(true)}}}
}

func restart(pod *corev1.Pod, at time.Time) {
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: leaderrender.Container, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(at)}},
	}}
}

func crash(pod *corev1.Pod, reason, output string) {
	pod.Status.Conditions = nil
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: leaderrender.Container, RestartCount: 2,
		State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: reason, Message: output}},
	}}
}

func (o observation) win(identity string, at time.Time, transitions int32) {
	o.lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &identity, AcquireTime: new(metav1.NewMicroTime(at)), LeaseTransitions: &transitions}
}

// serve sets both what a Pod's master says and the Pod's readiness.
func (o observation) serve(pod int, serving bool) {
	o.snapshot.Masters[pod].Serving = serving
	o.pods[pod].Status.Conditions = nil
	if serving {
		o.pods[pod].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
}
