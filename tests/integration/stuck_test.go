package integration

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
)

const foreignFinalizer = "example.com/backup"

func TestAnEngineOnALostNodeDoesNotHoldItsBinding(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t)
	r.start("chat")
	// No kubelet ever confirms the end of a Pod that has a finalizer and is bound to none.
	pod := injectionPod("Generic")
	pod.Finalizers, pod.Spec.SchedulerName = []string{foreignFinalizer}, "absent"
	pods := harness.Of(t, env.Kube.CoreV1().Pods(r.namespace))
	pods.Create(pod)
	r.bindings.Delete("chat")
	r.bindings.AwaitCondition("chat", v1alpha1.ConditionReleasable, metav1.ConditionFalse, "")
	pods.Delete(pod.Name)
	r.bindings.AwaitGone("chat")
	if phase := pods.Get(pod.Name).Status.Phase; phase != corev1.PodPending {
		t.Errorf("the Pod is %s, so the test has shown nothing", phase)
	}
}

func TestAnUnschedulableStandbyHoldsUpNoMemberRestart(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionKubernetes, 1)
	leader := f.settle()
	env.Backends(t).AwaitReady(f.name)
	before := membersLiving(t, f.name)
	env.Kubelet.Inject(t, f.name, kubelet.When(func(pod *corev1.Pod) bool {
		return pod.Labels[v1alpha1.LabelComponent] == "leader" && pod.Name != leader.Pod
	}, kubelet.Fault{Unschedulable: "no room"}))
	f.elect(v1alpha1.ElectionKubernetes, 2)
	f.awaitFalse(v1alpha1.ConditionRolloutComplete, "Unschedulable")
	f.edit(func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].CapacityPerMember = v1alpha1.Size(2 << 30) })
	harness.Eventually(t, "a new member", membersKept(t, f.name, before, 0))
}

func TestAForeignFinalizerOnALeaderPodHoldsUpNoRollout(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionNone, 1)
	old := f.settle()
	f.pods().Update(old.Pod, func(pod *corev1.Pod) { pod.Finalizers = []string{foreignFinalizer} })
	t.Cleanup(func() { f.pods().Update(old.Pod, func(pod *corev1.Pod) { pod.Finalizers = nil }) })
	stop := env.Kubelet.Inject(t, f.name, kubelet.OnPod(old.Pod, kubelet.Fault{StayTerminating: true}))
	f.edit(func(b *v1alpha1.KVCacheBackend) { b.Leader().ExtraArgs = []string{"-v=1"} })
	f.awaitTerminating(old.Pod)
	env.AwaitQuiet(t, f.name, time.Second)
	stop()
	f.settle(old.Pod)
	f.awaitEvent("CacheLost", "Rollout: the leader in Pod "+old.Pod)
}

func TestAForeignFinalizerOnAWorkloadHoldsUpNoDeletion(t *testing.T) {
	t.Parallel()
	name := teardownBackend(t)
	sets, set := harness.Of(t, env.Kube.AppsV1().DaemonSets(harness.StoreNamespace)), base.MemberName(name, "default")
	sets.Update(set, func(d *appsv1.DaemonSet) { d.Finalizers = []string{foreignFinalizer} })
	t.Cleanup(func() { sets.Update(set, func(d *appsv1.DaemonSet) { d.Finalizers = nil }) })
	env.Backends(t).Delete(name)
	env.Backends(t).AwaitGone(name)
	membersAwaitEvent(t, name, "PodAbandoned", "look for a finalizer")
	if !slices.Contains(sets.Get(set).Finalizers, foreignFinalizer) {
		t.Error("the other's finalizer was removed")
	}
}

// This leaves its cluster without a store namespace, so it has one of its own.
func TestADeletedStoreNamespaceHoldsUpNeitherDeletionsNorAdmission(t *testing.T) {
	own, err := harness.Start(harness.Options{RightsMayLapse: true})
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, own.Stop(t.Failed())) })
	backends := own.Backends(t)
	for _, name := range []string{"before", "after"} {
		backend := harness.NewBackend(name)
		backend.Groups()[0].LocalDisks = []v1alpha1.LocalDisk{{Path: "/mnt/" + name, CleanAfterDelete: true}}
		backends.Create(backend)
		backends.AwaitReady(name)
	}
	own.Pools(t).Create(harness.NewPool("pool", "after", "1Gi"))
	bindings := own.Bindings(t, "default")
	bindings.AwaitReady(bindings.Create(harness.NewBinding("default", "chat", "pool", "1Gi")).Name)
	namespaces := harness.Of(t, own.Kube.CoreV1().Namespaces())
	namespaces.Delete(harness.StoreNamespace)
	namespaces.AwaitGone(harness.StoreNamespace)
	backends.Delete("before")
	backends.AwaitGone("before")

	own.Operator.Restart(t)
	bindings.Delete("chat")
	own.Pools(t).Delete("pool")
	backends.Delete("after")
	backends.AwaitGone("after")
}
