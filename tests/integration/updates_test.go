package integration

import (
	"fmt"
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

func TestHeldUpdatesWaitAndSaySoWhileScalingAndRepairsGoOn(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionSupervisor, 1)
	leader := f.settle()
	env.Backends(t).AwaitReady(f.name)
	members := membersLiving(t, f.name)
	tomorrow := &v1alpha1.UpdateWindow{Schedule: fmt.Sprintf("0 %d * * *", time.Now().UTC().Add(12*time.Hour).Hour()), Duration: "1h"}
	f.edit(func(b *v1alpha1.KVCacheBackend) {
		b.Managed().Updates = &v1alpha1.Updates{Window: tomorrow}
		b.Spec.Image, b.Leader().Replicas = "localhost/mooncake:next", new(int32(2))
	})
	f.requireSays(f.awaitFalse(v1alpha1.ConditionRolloutComplete, v1alpha1.ReasonUpdateHeld), "window opens at 20", "whole DRAM cache")
	f.requireSays(f.awaitFalse(v1alpha1.ConditionMembersUpdated, v1alpha1.ReasonUpdateHeld), "group default", "window opens at 20", "will be lost")
	env.Backends(t).Await(f.name, "a standby, while it stays Ready", func(b *v1alpha1.KVCacheBackend) error {
		if b.Status.Leader.Standbys != 1 || b.Status.Phase != v1alpha1.PhaseReady || b.Status.ObservedGeneration != b.Generation {
			return fmt.Errorf("it is %s with %+v", b.Status.Phase, b.Status.Leader)
		}
		return nil
	})
	services := harness.Of(t, env.Kube.CoreV1().Services(harness.StoreNamespace))
	services.Delete(f.child())
	services.Await(f.child(), "its repair", func(*corev1.Service) error { return nil })
	f.requireStillLeads(leader)
	harness.Must(t, membersKept(t, f.name, members, len(members))())

	// The next window opens within a minute, with no further edit.
	soon := time.Now().UTC().Add(65 * time.Second)
	f.edit(func(b *v1alpha1.KVCacheBackend) {
		b.Managed().Updates.Window.Schedule = fmt.Sprintf("%d %d * * *", soon.Minute(), soon.Hour())
	})
	f.settle(leader.Pod)
	harness.Eventually(t, "new members", membersKept(t, f.name, members, 0))
}

func TestAnEditThatRepairsAStoreIsNotHeld(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionNone, 1)
	f.settle()
	const broken = "localhost/mooncake:broken"
	env.Kubelet.Inject(t, f.name, kubelet.OnImage(broken, kubelet.Fault{Unschedulable: "no room"}))
	f.edit(func(b *v1alpha1.KVCacheBackend) { b.Spec.Image = broken })
	f.awaitFalse(v1alpha1.ConditionLeaderAvailable, "Unschedulable")
	f.edit(func(b *v1alpha1.KVCacheBackend) {
		b.Spec.Image, b.Managed().Updates = "localhost/mooncake:mended", &v1alpha1.Updates{Paused: true}
	})
	env.Backends(t).AwaitCondition(f.name, v1alpha1.ConditionLeaderAvailable, metav1.ConditionTrue, "")
}

func TestRolloutRestartOfADaemonSetRestartsItsMembersUnlessHeld(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionNone, 1)
	env.Backends(t).AwaitReady(f.name)
	members := membersLiving(t, f.name)
	f.edit(func(b *v1alpha1.KVCacheBackend) { b.Managed().Updates = &v1alpha1.Updates{Paused: true} })
	harness.Of(t, env.Kube.AppsV1().DaemonSets(harness.StoreNamespace)).Update(base.MemberName(f.name, "default"), func(set *appsv1.DaemonSet) {
		set.Spec.Template.Annotations["kubectl.kubernetes.io/restartedAt"] = time.Now().Format(time.RFC3339)
	})
	f.awaitFalse(v1alpha1.ConditionMembersUpdated, v1alpha1.ReasonUpdateHeld)
	harness.Must(t, membersKept(t, f.name, members, len(members))())

	f.edit(func(b *v1alpha1.KVCacheBackend) { b.Managed().Updates = nil })
	harness.Eventually(t, "new members", membersKept(t, f.name, members, 0))
	membersAwaitEvent(t, f.name, "MemberRestarted", "kubectl rollout restart")
	env.Backends(t).AwaitCondition(f.name, v1alpha1.ConditionMembersUpdated, metav1.ConditionTrue, "")
}
