//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// The scenarios in the election_*_test.go files take the mode, and run as TestElection* and TestSupervisor*.

// newGuardedBackend makes a backend whose test fails if two of its masters ever serve at once.
func newGuardedBackend(t *testing.T, name string, mode v1alpha1.ElectionBackend, replicas int32, options ...harness.BackendOption) *harness.Backend {
	t.Helper()
	backend := env.NewBackend(t, name, append([]harness.BackendOption{harness.Election(mode, replicas)}, options...)...)
	backend.ForbidTwoMasters(t)
	return backend
}

// markLeader stores a key that only the present leader can know, and returns a check that the key is
// still there and that neither this leader nor any member has restarted.
func markLeader(t *testing.T, w *harness.Workload) (requireUnharmed func()) {
	t.Helper()
	pods, key := append(w.MemberPods(t), w.WaitSettled(t)), harness.UniqueName("mark")
	w.Client.Put(t, key, []byte(key))
	return func() {
		t.Helper()
		w.Writer.WaitWriting(t)
		env.RequireUndisturbed(t, pods...)
		w.Client.RequireValue(t, key, []byte(key))
	}
}

// holdsItsTerm fails if the Pod turns into a standby within the period.
func holdsItsTerm(t *testing.T, leader corev1.Pod, period time.Duration) {
	t.Helper()
	harness.Consistently(t, period, leader.Name+" serving", func() error {
		if master := env.Health(leader); master.Reachable && !master.Serving {
			return fmt.Errorf("it stands by for %q", master.LeaderAddress)
		}
		return nil
	})
}

func requireMentions(t *testing.T, what, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%s does not mention %q: %s", what, word, text)
		}
	}
}

func scalesWithoutARestart(t *testing.T, mode v1alpha1.ElectionBackend) {
	w := newGuardedBackend(t, "scale", mode, 1).StartWorkload(t)
	requireUnharmed := markLeader(t, w)
	byEdit := func(replicas int32) { w.Edit(t, harness.Election(mode, replicas)) }
	byKubectl := func(replicas int32) { env.Kubectl(t, "scale", "kvcb", w.Name, fmt.Sprint("--replicas=", replicas)) }

	for _, scale := range []func(int32){byEdit, byKubectl} {
		for _, replicas := range []int32{3, 1} {
			scale(replicas)
			w.WaitStandbys(t, int(replicas)-1)
			w.Wait(t, "the new counts", func(b *v1alpha1.KVCacheBackend) error {
				if got := b.Status.Leader; got == nil || got.Replicas != replicas || got.Standbys != replicas-1 {
					return fmt.Errorf("status.leader is %+v, want %d replicas", got, replicas)
				}
				return nil
			})
			w.WaitReady(t)
			requireUnharmed()
		}
	}
}

func survivesLeaseDeletion(t *testing.T, mode v1alpha1.ElectionBackend, replicas int32) {
	// Longer than either mode would take to give up its term, or a standby to claim the Lease.
	const leaseDuration = 11 * time.Second
	w := newGuardedBackend(t, "lease", mode, replicas).StartWorkload(t)
	requireUnharmed, before := markLeader(t, w), leaseTransitions(t, w.Backend)

	if err := env.Kube.CoordinationV1().Leases(harness.StoreNamespace).Delete(t.Context(), base.LeaderName(w.Name), metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	holdsItsTerm(t, w.WaitServing(t), leaseDuration)
	requireUnharmed()
	if after := leaseTransitions(t, w.Backend); after != before {
		t.Errorf("leaseTransitions went from %d to %d", before, after)
	}
	w.WaitCondition(t, v1alpha1.ConditionElectionObserved, metav1.ConditionTrue, "")
	w.WaitReady(t)
}

func leaseTransitions(t *testing.T, b *harness.Backend) int32 {
	t.Helper()
	lease, err := b.Lease()
	if err != nil || lease.Spec.LeaseTransitions == nil {
		t.Fatalf("reading the transitions of %s: %v in %v", b.Name, err, lease)
	}
	return *lease.Spec.LeaseTransitions
}
