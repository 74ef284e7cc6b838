//go:build chaos

package chaos

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// store is the backend under test, and what the faults have made its desired state.
type store struct {
	env      *harness.Env
	dice     *rand.Rand
	backend  *harness.Backend
	bindings []*harness.Binding
	clients  []*harness.Client
	writers  []*harness.Writer

	mode     v1alpha1.ElectionBackend
	replicas int32
	ceilings map[string]int64
	edits    int
	// settled are the Pods as the last recovery left them.
	settled []corev1.Pod
	// aftermath extends a Pod's excuse to the rounds that begin before the given time.
	aftermath map[string]time.Time
}

// None is left out, since it promises no fencing.
var modes = []v1alpha1.ElectionBackend{v1alpha1.ElectionSupervisor, v1alpha1.ElectionKubernetes}

func pick[T any](dice *rand.Rand, from []T) T { return from[dice.Uint64()%uint64(len(from))] }

func newStore(t *testing.T, env *harness.Env, dice *rand.Rand) *store {
	s := &store{env: env, dice: dice, mode: pick(dice, modes), replicas: 2, ceilings: map[string]int64{}, aftermath: map[string]time.Time{}}
	s.backend = env.NewBackend(t, "chaos", harness.Election(s.mode, s.replicas), harness.Image(env.Images.Lease),
		func(b *v1alpha1.KVCacheBackend) {
			b.Managed().Members = append(b.Managed().Members, harness.Group("spare", harness.OnNode(env.SpareNodes[0])))
		})
	s.backend.ForbidTwoMasters(t)
	pool := s.backend.NewPool(t, "64Mi")
	for _, tenant := range []string{"red", "blue"} {
		s.bindings, s.ceilings[tenant] = append(s.bindings, pool.NewBinding(t, tenant, "16Mi")), 16<<20
	}
	s.backend.WaitReady(t)
	for _, binding := range s.bindings {
		client := binding.NewClient(t)
		s.clients, s.writers = append(s.clients, client), append(s.writers, client.StartWriter(t))
	}
	s.awaitRecovery(t)
	t.Logf("starting under %s", s.mode)
	return s
}

// awaitRecovery waits until status, the masters and the writers all show a whole store, and go on showing it.
// The second look is there because status takes a moment to notice a fault.
func (s *store) awaitRecovery(t *testing.T) {
	t.Helper()
	harness.Within(t, 2*harness.Patience, "the Pods to stay the same", func() error {
		first := s.awaitWhole(t)
		s.settled = s.awaitWhole(t)
		if !maps.Equal(harness.Lives(first...), harness.Lives(s.settled...)) {
			return fmt.Errorf("they went from %v to %v", harness.Lives(first...), harness.Lives(s.settled...))
		}
		return nil
	})
}

func (s *store) awaitWhole(t *testing.T) []corev1.Pod {
	t.Helper()
	s.backend.WaitCondition(t, v1alpha1.ConditionRolloutComplete, metav1.ConditionTrue, "")
	s.backend.WaitCondition(t, v1alpha1.ConditionMembersUpdated, metav1.ConditionTrue, "")
	s.backend.WaitStandbys(t, int(s.replicas)-1)
	s.backend.Wait(t, "status to name the serving leader and two members", func(b *v1alpha1.KVCacheBackend) error { return s.agrees(t, b.Status) })
	s.backend.WaitReady(t)
	harness.Eventually(t, "the right ledger", func() error {
		if ledger := s.backend.Quotas(t); !maps.Equal(ledger, s.ceilings) {
			return fmt.Errorf("it is %v, want %v", ledger, s.ceilings)
		}
		return nil
	})
	for i, binding := range s.bindings {
		binding.Pool.WaitReady(t)
		binding.WaitReady(t)
		if report := s.writers[i].WaitWriting(t); report.Wrong > 0 {
			t.Fatalf("%s read wrong bytes %d times", binding.Domain, report.Wrong)
		}
	}
	return s.backend.Pods(t)
}

func (s *store) agrees(t *testing.T, status v1alpha1.BackendStatus) error {
	if serving := s.backend.WaitServing(t); status.Leader == nil || status.Leader.Pod != serving.Name || serving.DeletionTimestamp != nil {
		return fmt.Errorf("it has %+v, and %s serves", status.Leader, serving.Name)
	}
	members := s.backend.MemberPods(t)
	if len(members) != 2 || len(status.Members) != 2 {
		return fmt.Errorf("there are %d member Pods and %d segments", len(members), len(status.Members))
	}
	for _, member := range members {
		if err := harness.PodReady(member); err != nil {
			return err
		}
	}
	return nil
}

// requireQuiet ends the run: nothing restarts late, and the reads that found nothing wrong did find something.
func (s *store) requireQuiet(t *testing.T) {
	quiet := s.newRound(t)
	time.Sleep(leaseAftermath)
	s.awaitRecovery(t)
	quiet.requireNoOtherRestart()
	for i, writer := range s.writers {
		report := writer.Report(t)
		t.Logf("%s: %d good puts, %d failed, %d verified reads, %d wrong, longest gap %s",
			s.bindings[i].Domain, report.Good, report.Failed, report.Hits, report.Wrong, report.LongestGap.Round(time.Second))
		if report.Hits == 0 {
			t.Errorf("%s verified no read", s.bindings[i].Domain)
		}
	}
}
