//go:build bench

package scale

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/stubstore"
)

// ledger is a Ready managed backend with one pool of the same name.
type ledger struct {
	t               *testing.T
	env             *harness.Env
	name, namespace string
	master          *stubstore.Store
}

func newLedger(t *testing.T, env *harness.Env) *ledger {
	l := &ledger{t: t, env: env, name: harness.Name("ledger"), namespace: env.CreateNamespace(t)}
	env.Backends(t).Create(harness.NewBackend(l.name))
	env.Pools(t).Create(harness.NewPool(l.name, l.name, "3Gi"))
	env.Backends(t).AwaitReady(l.name)
	env.Pools(t).AwaitReady(l.name)
	_, l.master = env.AwaitMaster(t, l.name)
	return l
}

func (l *ledger) create(name, pool string) error {
	bindings := l.env.KV.KVCacheV1alpha1().KVCachePoolBindings(l.namespace)
	_, err := bindings.Create(l.t.Context(), harness.NewBinding(l.namespace, name, pool, "1Mi"), metav1.CreateOptions{})
	return err
}

func middle(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

// The baseline creates a Binding with the webhooks off, and sends the stub one PUT. Rounds
// alternate, so that a machine whose load drifts slows both sides alike.
func TestBindingLatency(t *testing.T) {
	const rounds, perRound = 5, 20
	env := startCluster(t, harness.Options{})
	l, bare := newLedger(t, env), newLedger(t, env)
	inForce := make(chan time.Time, 1)
	l.master.OnQuota(func(string, int64) { inForce <- time.Now() })

	var baseline, latency []time.Duration
	var timed []span
	for range rounds {
		env.WithoutWebhooks(t, func() {
			for range perRound {
				baseline = append(baseline, bare.createAndPut(nameOf("bare", len(baseline))))
			}
		})
		for range perRound {
			name, start := nameOf("timed", len(latency)), time.Now()
			harness.Must(t, l.create(name, l.name))
			created := time.Now()
			select {
			case at := <-inForce:
				latency, timed = append(latency, at.Sub(start)), append(timed, span{start, created, at})
			case <-time.After(harness.Timeout):
				t.Fatalf("the quota of %s never arrived", name)
			}
			env.Bindings(t, l.namespace).AwaitReady(name)
		}
	}
	t.Logf("medians of %d: %s from creation to the quota, %s for a bare create and PUT", len(latency), middle(latency), middle(baseline))
	figures.Record(t, "binding_latency_ratio", middle(latency).Seconds()/middle(baseline).Seconds())
	for stage, samples := range stagesOf(timed, env.Requests(t, timed[0].start)) {
		figures.Record(t, "binding_stage_ratio_"+stage, middle(samples).Seconds()/middle(baseline).Seconds())
	}
}

// span is one Binding's way from its creation to the store.
type span struct{ start, created, inForce time.Time }

// stagesOf returns how long after each start a stage had ended. The operator's stages come from the audit log.
func stagesOf(spans []span, requests []harness.Request) map[string][]time.Duration {
	stages := map[string][]time.Duration{}
	for _, s := range spans {
		stages["created"] = append(stages["created"], s.created.Sub(s.start))
		for _, r := range requests {
			switch {
			case r.Received.Before(s.start) || r.Received.After(s.inForce):
			case r.Object.Resource == "configmaps" && r.IsWrite():
				stages["seen"] = append(stages["seen"], r.Received.Sub(s.start))
				stages["recorded"] = append(stages["recorded"], r.Answered.Sub(s.start))
			case r.Object.Resource == "pods":
				stages["confirmed"] = append(stages["confirmed"], r.Answered.Sub(s.start))
			}
		}
	}
	return stages
}

// createAndPut names a pool that does not exist, so that the operator has nothing to do with the store.
func (l *ledger) createAndPut(name string) time.Duration {
	put, err := http.NewRequestWithContext(l.t.Context(), http.MethodPut,
		"http://"+l.master.Address()+"/api/v1/tenant_quotas?tenant_id="+name, bytes.NewBufferString(`{"requested_quota_bytes":1048576}`))
	harness.Must(l.t, err)

	start := time.Now()
	harness.Must(l.t, l.create(name, "none"))
	answer, err := http.DefaultClient.Do(put)
	harness.Must(l.t, err)
	_, err = io.Copy(io.Discard, answer.Body)
	took := time.Since(start)
	_ = answer.Body.Close()
	if err != nil || answer.StatusCode != http.StatusOK {
		l.t.Fatalf("the bare PUT gave %d: %v", answer.StatusCode, err)
	}
	l.env.Bindings(l.t, l.namespace).AwaitCondition(name, v1alpha1.ConditionReady, metav1.ConditionFalse, "PoolNotFound")
	return took
}

func TestBindingGrowth(t *testing.T) {
	env := startCluster(t, harness.Options{})
	newLedger(t, env).fill(20) // The first requests of each kind cost more.
	var small []float64
	for range 3 {
		small = append(small, newLedger(t, env).fill(100))
	}
	l := newLedger(t, env)
	large := l.fill(1000)
	t.Logf("operator CPU: %.2f s for 100 Bindings (three runs), %.2f s for 1,000", small, large)
	slices.Sort(small)
	figures.Record(t, "binding_growth_ratio", large/small[1])

	puts, statuses := l.edit(nameOf("domain", 500))
	figures.Record(t, "binding_edit_puts", float64(puts))
	figures.Record(t, "binding_edit_status_writes", float64(statuses))
}

// fill creates Bindings one after another, as kubectl apply does, and returns the operator's CPU
// seconds until all are Ready.
func (l *ledger) fill(count int) float64 {
	watch, err := l.env.KV.KVCacheV1alpha1().KVCachePoolBindings(l.namespace).Watch(l.t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	harness.Must(l.t, err)
	defer watch.Stop()
	allReady := make(chan bool, 1)
	go func() {
		ready := sets.New[string]()
		for event := range watch.ResultChan() {
			if b, ok := event.Object.(*v1alpha1.KVCachePoolBinding); ok && b.Status.Phase == v1alpha1.PhaseReady && ready.Insert(b.Name).Len() == count {
				break
			}
		}
		allReady <- ready.Len() == count
	}()

	before := cpuSeconds(l.t, l.env)
	for i := range count {
		harness.Must(l.t, l.create(nameOf("domain", i), l.name))
	}
	select {
	case ok := <-allReady:
		if !ok {
			l.t.Fatal("the watch on the Bindings ended early")
		}
	case <-time.After(patience):
		l.t.Fatalf("%d Bindings did not become Ready", count)
	}
	return cpuSeconds(l.t, l.env) - before
}

// edit changes one ceiling, and counts the PUTs and status writes from then until two full polls of the store have passed.
func (l *ledger) edit(name string) (puts, statuses int) {
	l.awaitPolls(1)
	since, before := time.Now(), l.master.Requests(stubstore.PutQuota)
	l.env.Bindings(l.t, l.namespace).Update(name, func(b *v1alpha1.KVCachePoolBinding) { b.Spec.Quota.Ceiling = resource.MustParse("2Mi") })
	l.env.Bindings(l.t, l.namespace).AwaitReady(name)
	l.awaitPolls(2)
	for _, write := range l.env.Writes(l.t, since, "") {
		if write.Object.Subresource == "status" {
			statuses++
		}
	}
	return l.master.Requests(stubstore.PutQuota) - before, statuses
}

func (l *ledger) awaitPolls(count int) {
	goal := l.master.Requests(stubstore.Metrics) + count
	harness.Eventually(l.t, "the store to be polled", func() error {
		if polls := l.master.Requests(stubstore.Metrics); polls < goal {
			return fmt.Errorf("%d polls of %d", polls, goal)
		}
		return nil
	})
}
