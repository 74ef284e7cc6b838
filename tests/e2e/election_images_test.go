//go:build e2e

package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func recoversFromAnImageWithoutMultiTenancy(t *testing.T, mode v1alpha1.ElectionBackend) {
	b := newGuardedBackend(t, "legacy", mode, 1, harness.Image(env.Images.Legacy))
	condition := b.WaitCondition(t, v1alpha1.ConditionLeaderAvailable, metav1.ConditionFalse, "MultiTenancyUnsupported")
	requireMentions(t, "LeaderAvailable", condition.Message, "leader.multiTenancy", "0.3.12")

	b.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Leader().MultiTenancy = new(false) })
	b.WaitReady(t)
	b.NewClient(t, "", harness.ClientImage(env.Images.Legacy)).StartWriter(t)
}

func recoversFromAnImageWithoutLeaseSupport(t *testing.T, remedy v1alpha1.ElectionBackend) {
	b := newGuardedBackend(t, "no-lease", v1alpha1.ElectionKubernetes, 1, harness.Image(env.Images.Store))
	condition := b.WaitCondition(t, v1alpha1.ConditionLeaderAvailable, metav1.ConditionFalse, "LeaseUnsupported")
	requireMentions(t, "LeaderAvailable", condition.Message, "leader.handover", "leader.electionBackend", "Supervisor")

	b.Edit(t, harness.Election(remedy, 1))
	b.StartWorkload(t)
}
