package integration

import (
	"context"
	"fmt"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
)

func (f leaderFixture) awaitTendedLease(transitions int32) {
	f.t.Helper()
	backend := env.Backends(f.t).Get(f.name)
	f.leases().Await(f.child(), "an owner, labels and its count", func(lease *coordinationv1.Lease) error {
		if !metav1.IsControlledBy(lease, backend) || lease.Labels[v1alpha1.LabelBackend] != f.name || ptr.Deref(lease.Spec.LeaseTransitions, 0) != transitions {
			return fmt.Errorf("it is %v", lease)
		}
		return nil
	})
}

func TestLeaderThatEndedLosesItsLeaseAtOnce(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionKubernetes, 2)
	old := f.settle()
	f.awaitEvent("LeaderElected", old.Pod)

	f.pods().Delete(old.Pod)
	now := f.settle(old.Pod)
	f.awaitEvent("LeaseReleased", "container has ended")
	f.awaitEvent("LeaderChanged", "DRAM were lost")
	f.awaitEvent("CacheLost", "PodDeleted: the leader in Pod "+old.Pod)
	f.awaitChanges(1)
	observed := meta.FindStatusCondition(env.Backends(t).Get(f.name).Status.Conditions, v1alpha1.ConditionElectionObserved)
	f.requireSays(observed.Message, now.Pod, "DRAM were lost")
	if node := f.pods().Get(now.Pod).Spec.NodeName; now.Node != node || now.Transitions != old.Transitions+1 {
		t.Errorf("the leader was %+v and is %+v, on %s", old, now, node)
	}
}

func TestLeaderOnALostNodeIsReplacedAndThenDeleted(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionKubernetes, 2)
	old := f.settle()

	env.Kubelet.Inject(t, f.name, kubelet.OnPod(old.Pod, kubelet.Fault{Hang: true}))
	f.awaitEvent("LeaseReleased", "stopped renewing")
	f.awaitTerminating(old.Pod)
	f.awaitEvent("DeposedLeaderDeleted", old.Pod)
	f.awaitEvent("CacheLost", "Unreachable")
	f.settle(old.Pod)
	f.awaitChanges(1)
}

func TestLeaderLeaseKeepsItsOwnerAndCountThroughDeletion(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionKubernetes, 1)
	first := f.settle()
	f.pods().Delete(first.Pod)
	second := f.settle(first.Pod)

	f.leases().Delete(f.child())
	f.awaitTendedLease(second.Transitions)
	f.leases().Update(f.child(), func(lease *coordinationv1.Lease) { lease.Spec.LeaseTransitions = new(int32(0)) })
	f.awaitTendedLease(second.Transitions)
	f.requireStillLeads(second)
	f.awaitChanges(1)

	heal := env.Kubelet.Inject(t, f.name, kubelet.OnComponent(base.ComponentLeader, kubelet.Fault{Crash: "out of luck"}))
	f.awaitFalse(v1alpha1.ConditionLeaderAvailable, "Crashing")
	f.leases().Delete(f.child())
	f.awaitTendedLease(second.Transitions)
	heal()
	f.awaitTendedLease(second.Transitions + 1)
}

// The master is frozen, so only the operator can have made the Lease again.
func TestLeaderGetsItsDeletedLeaseBackFromTheOperator(t *testing.T) {
	t.Parallel()
	f := newLeaderFixture(t, v1alpha1.ElectionKubernetes, 1)
	leader := f.settle()
	env.Kubelet.Inject(t, f.name, kubelet.OnPod(leader.Pod, kubelet.Fault{Hang: true}))
	before := f.leases().Get(f.child())

	f.leases().Delete(f.child())
	f.awaitTendedLease(leader.Transitions)
	if after := f.leases().Get(f.child()); after.UID == before.UID || !after.Spec.AcquireTime.Equal(before.Spec.AcquireTime) {
		t.Errorf("the Lease was %v and is %v", before, after)
	}
}

func TestLeaderDoesNotStartOnAForeignLease(t *testing.T) {
	t.Parallel()
	f := leaderFixture{t: t, name: harness.Name("leader")}
	foreign := f.leases().Create(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: f.child()}})
	f.create(v1alpha1.ElectionKubernetes, 1)

	f.requireSays(f.awaitFalse(v1alpha1.ConditionLeaderAvailable, "ForeignObject"), "Lease", f.child())
	if _, err := env.Kube.AppsV1().Deployments(harness.StoreNamespace).Get(context.Background(), f.child(), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("looking for the Deployment: %v", err)
	}
	if now := f.leases().Get(f.child()); now.ResourceVersion != foreign.ResourceVersion || f.mayCampaign() {
		t.Errorf("the foreign Lease was written, or opened to the leader: %v", now)
	}
	f.leases().Delete(f.child())
	f.settle()
}
