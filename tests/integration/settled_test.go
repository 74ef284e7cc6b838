package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/stubstore"
)

// settledStore makes a backend, a pool and a Binding of one name, and waits until the operator is done with them.
func settledStore(t *testing.T, name string, election v1alpha1.ElectionBackend) (namespace string) {
	t.Helper()
	namespace = env.CreateNamespace(t)
	backend := harness.NewBackend(name)
	backend.Leader().ElectionBackend = election
	if election != v1alpha1.ElectionNone {
		backend.Leader().Replicas = new(int32(2))
	}
	env.Backends(t).Create(backend)
	env.Pools(t).Create(harness.NewPool(name, name, "1Gi"))
	env.Bindings(t, namespace).Create(harness.NewBinding(namespace, name, name, "512Mi"))

	env.Bindings(t, namespace).AwaitReady(name)
	env.Pools(t).AwaitReady(name)
	env.Backends(t).Await(name, "it to be Ready with its standbys", func(b *v1alpha1.KVCacheBackend) error {
		if b.Status.Phase != v1alpha1.PhaseReady || b.Status.Leader.Standbys != b.Leader().ReplicaCount()-1 {
			return fmt.Errorf("it is %s with leader %+v", b.Status.Phase, b.Status.Leader)
		}
		return nil
	})
	return namespace
}

// settledPolls waits until the operator has listed a backend's segments some more times.
func settledPolls(t *testing.T, backend string, polls int) {
	t.Helper()
	_, master := env.AwaitMaster(t, backend)
	want := master.Requests(stubstore.Segments) + polls
	harness.Eventually(t, "the operator to poll the store", func() error {
		if got := master.Requests(stubstore.Segments); got < want {
			return fmt.Errorf("%d polls to go", want-got)
		}
		return nil
	})
}

func TestASettledStoreCausesNoWrites(t *testing.T) {
	t.Parallel()
	name := harness.Name("settled")
	settledStore(t, name, v1alpha1.ElectionKubernetes)
	env.AwaitQuiet(t, name, 10*time.Second)
	if len(env.Writes(t, time.Time{}, name)) == 0 {
		t.Fatal("the audit log shows none of the writes that made the store")
	}

	since := time.Now()
	settledPolls(t, name, 3)
	if writes := env.Writes(t, since, name); len(writes) > 0 {
		t.Errorf("the operator sent %v", writes)
	}
}

func TestARestartOfTheOperatorWithANewImageCausesNoWrites(t *testing.T) {
	prefix := harness.Name("restart")
	for i, election := range []v1alpha1.ElectionBackend{v1alpha1.ElectionKubernetes, v1alpha1.ElectionSupervisor, v1alpha1.ElectionNone} {
		settledStore(t, fmt.Sprint(prefix, i), election)
	}
	env.AwaitQuiet(t, prefix, 5*time.Second)
	_, master := env.AwaitMaster(t, prefix+"0")
	puts := master.Requests(stubstore.PutQuota)

	since := time.Now()
	env.Operator.Restart(t, "--supervisor-image=localhost/kvcache-operator:next", "--default-store-image=localhost/mooncake:next")
	env.Operator.AwaitActive(t)
	settledPolls(t, prefix+"0", 1)

	harness.Consistently(t, 5*time.Second, "no writes", func() error {
		if writes := append(env.Writes(t, since, prefix), env.Writes(t, since, harness.OperatorName)...); len(writes) > 0 {
			return fmt.Errorf("the operator sent %v", writes)
		}
		return nil
	})
	if again := master.Requests(stubstore.PutQuota) - puts; again > 0 {
		t.Errorf("the operator sent %d quotas that the store already had", again)
	}
}
