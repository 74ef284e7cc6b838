//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func TestTeamsUnderFairLoseNothingToIdleNeighboursAndStayWithinTheirPool(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "fair")
	busy, client := backend.NewTenant(t, "busy")
	keys := harness.Keys{Prefix: "busy", Count: 200, Bytes: 64 << 10}
	client.Fill(t, keys)

	research, namespace := backend.NewPool(t, "24Mi"), env.NewNamespace(t, "research")
	var neighbours []*harness.Binding
	for i := range 12 {
		neighbours = append(neighbours, research.NewBinding(t, fmt.Sprint("model-", i), "24Mi", func(b *v1alpha1.KVCachePoolBinding) { b.Namespace = namespace }))
	}
	for _, neighbour := range neighbours {
		neighbour.WaitReady(t)
	}
	client.Fill(t, harness.Keys{Prefix: "more", Count: 10, Bytes: 64 << 10})
	client.RequireKeys(t, keys)

	// One of them wakes up, and gets all of its pool but what the others need to start.
	neighbours[0].NewClient(t).StartWriter(t).Churn(t)
	harness.Eventually(t, "the memory to follow demand", func() error {
		var granted int64
		for tenant, quota := range backend.Quotas(t) {
			if tenant != busy.Domain {
				granted += quota
			}
		}
		if granted > 24<<20 {
			t.Fatalf("the pool is granted %d", granted)
		}
		if charged := neighbours[0].Charged(t); charged < 16<<20 {
			return fmt.Errorf("it holds %d", charged)
		}
		return nil
	})
	client.RequireKeys(t, keys)
	busy.WaitCondition(t, v1alpha1.ConditionQuotaGranted, metav1.ConditionTrue, "")
}

func TestTeamsFlushEmptiesOneDomainButNoKeyThatIsBeingRead(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "flush", func(b *v1alpha1.KVCacheBackend) { b.Leader().ExtraArgs = []string{"-default_kv_lease_ttl=3000"} })
	binding, client := backend.NewInjectedClient(t, "16Mi")
	_, neighbour := backend.NewTenant(t, "neighbour")
	keys := harness.Keys{Prefix: "old", Count: 50, Bytes: 4096}
	client.Fill(t, keys)
	neighbour.Fill(t, keys)
	flush := []string{"flush", binding.Name, "-n", binding.Namespace}

	if _, err := harness.Run("kubectl-kvcache", flush...); err == nil || !strings.Contains(err.Error(), "--yes") {
		t.Errorf("with no answer it gave %v", err)
	}
	client.RequireKeys(t, keys)

	refused := make(chan error)
	go func() {
		_, err := harness.Run("kubectl-kvcache", append(flush, "--yes")...)
		refused <- err
	}()
	hot := harness.Keys{Prefix: keys.Prefix, Count: 1, Bytes: keys.Bytes}
	for reading := true; reading; {
		select {
		case err := <-refused:
			requireMentions(t, "a flush under a reader", fmt.Sprint(err), "keep reading")
			reading = false
		case <-time.After(200 * time.Millisecond):
			client.Readable(t, hot)
		}
	}
	if left := client.Readable(t, keys); left != 1 {
		t.Errorf("%d keys are left", left)
	}

	harness.MustRun(t, "kubectl-kvcache", append(flush, "--yes")...)
	if left := client.Readable(t, keys); left > 0 {
		t.Errorf("%d keys are left", left)
	}
	neighbour.RequireKeys(t, keys)
	client.Fill(t, keys)
}

func TestTeamsMeetNoOldKeysOnADiskTier(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "heir", membersDisk(membersWritable(t, env.StableNode, membersDirectory(t, env.StableNode)), true))
	first, client := backend.NewTenant(t, "chat")
	membersWrite(t, client, 0, membersSpill)
	harness.MustRun(t, "kubectl-kvcache", "flush", first.Name, "-n", first.Namespace, "--yes")
	flushed := first.NewInjectedClient(t)
	flushed.RequireMissing(t, "key-0")
	membersWrite(t, flushed, 0, membersSpill)

	env.DeletePod(t, flushed.Pod)
	first.Delete(t)
	first.WaitGone(t)
	heir := first.Pool.NewBinding(t, "chat", "32Mi").NewInjectedClient(t)
	for i := range membersSpill {
		heir.RequireMissing(t, fmt.Sprint("key-", i))
	}
	heir.Put(t, "own", []byte("value"))
	if ledger := backend.Get(t).Status.Ledger; len(ledger.Retired) != 2 || len(ledger.Releases) != 2 || ledger.Releases[1].Binding != first.Namespace+"/"+first.Name {
		t.Errorf("the ledger is %+v", ledger)
	}
}

func TestTeamsWithoutTheLedgerFollowEachOtherOnAnEmptyStore(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "sole", func(b *v1alpha1.KVCacheBackend) { b.Leader().MultiTenancy = new(false) })
	first, client := backend.NewTenant(t, "first")
	client.Fill(t, teamKeys)
	first.Delete(t)
	first.WaitGone(t)
	if _, next := backend.NewTenant(t, "next"); next.Readable(t, teamKeys) > 0 {
		t.Error("the next team reads the first one's keys")
	}
}

func TestTeamsAreNotHeldUpByAWriterThatWasKilled(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "killed", harness.Capacity("128Mi"))
	binding, writer := backend.NewInjectedClient(t, "64Mi")
	writer.Put(t, "warm", []byte("value"))
	member := backend.MemberPods(t)[0]
	signal := func(pod corev1.Pod, name string) {
		if err := env.SignalContainer(pod, name); err != nil {
			t.Fatal(err)
		}
	}
	signal(member, "STOP")
	go func() {
		_, _ = env.Request(t.Context(), writer.Pod, 8000, http.MethodPost, "/put?key=unfinished", make([]byte, 12<<20))
	}()
	harness.Eventually(t, "the put to begin", func() error {
		if charged := binding.Charged(t); charged < 12<<20 {
			return fmt.Errorf("%d bytes are charged", charged)
		}
		return nil
	})
	signal(writer.Pod, "KILL")
	signal(member, "CONT")
	env.DeletePod(t, writer.Pod)

	requireMentions(t, "flush", harness.MustRun(t, "kubectl-kvcache", "flush", binding.Name, "-n", binding.Namespace, "--yes"), "unfinished write", "up to 20 minutes")
	if charged := binding.Charged(t); charged > 0 {
		t.Errorf("%d bytes stay charged", charged)
	}
	binding.Delete(t)
	binding.WaitGone(t)
	again := binding.Pool.NewBinding(t, binding.Domain, "64Mi", func(b *v1alpha1.KVCachePoolBinding) { b.Namespace = binding.Namespace })
	again.NewInjectedClient(t).Fill(t, teamKeys)
}
