package handover

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/leasetest"
)

// world runs real Records against one Lease. It takes from the election only that a replica starts to
// serve while no other does. Every snapshot that was ever taken is offered to every winner.
type world struct {
	random   *rand.Rand
	accepts  func(manifest, election.Term) bool
	server   leasetest.Server
	plain    coordinationclient.LeaseInterface
	loseNext bool
	backup   *coordinationv1.Lease
	replicas [3]*modelReplica
	serving  *modelReplica

	// masters counts those that have served, and snapshots has that count at each fence.
	masters     int
	snapshots   map[manifest]int
	kept, stale int
}

type modelReplica struct {
	record *election.Record
	client coordinationclient.LeaseInterface
	read   *coordinationv1.Lease
}

func (w *world) RoundTrip(request *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	w.server.ServeHTTP(answer, request)
	if w.loseNext {
		w.loseNext = false
		return nil, errors.New("the answer was lost")
	}
	return answer.Result(), nil
}

func (w *world) restart(i int) {
	record := &election.Record{Address: fmt.Sprint("replica-", i), Annotate: func(map[string]string, bool) {}}
	w.replicas[i] = &modelReplica{record: record, client: record.Begin(w.plain).Leases("")}
}

func (w *world) look(r *modelReplica) {
	lease, err := r.client.Get(context.Background(), "leader", metav1.GetOptions{})
	if r.read = lease; apierrors.IsNotFound(err) {
		r.read = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "leader"}}
	}
}

// claim writes over the Lease as the replica last read it, which may be long ago.
func (w *world) claim(r *modelReplica) bool {
	if r.read == nil {
		return false
	}
	lease := r.read
	lease.Spec.RenewTime, w.loseNext, r.read = new(metav1.NowMicro()), w.random.IntN(5) == 0, nil
	var err error
	if lease.ResourceVersion == "" {
		_, err = r.client.Create(context.Background(), lease, metav1.CreateOptions{})
	} else {
		_, err = r.client.Update(context.Background(), lease, metav1.UpdateOptions{})
	}
	w.loseNext = false
	return err == nil
}

func (w *world) serve(r *modelReplica) {
	_, replaced := r.record.Won()
	for snapshot, masters := range w.snapshots {
		if !w.accepts(snapshot, replaced) {
			continue
		}
		if masters == w.masters {
			w.kept++
		} else {
			w.stale++
		}
	}
	w.masters, w.serving = w.masters+1, r
}

func (w *world) step() {
	time.Sleep(time.Second)
	i := w.random.IntN(len(w.replicas))
	r := w.replicas[i]
	switch action := w.random.IntN(20); {
	case action < 5:
		w.look(r)
	case action < 11:
		if w.random.IntN(3) > 0 {
			w.look(r)
		}
		if w.serving == r {
			w.claim(r)
		} else if w.serving == nil && w.claim(r) {
			w.serve(r)
		}
	case action < 15 && w.serving != nil:
		term, _ := w.serving.record.Won()
		w.snapshots[manifest{Term: term}] = w.masters
		w.serving.client, w.serving = w.serving.record.Begin(w.plain).Leases(""), nil
	case action == 15:
		if w.restart(i); w.serving == r {
			w.serving = nil
		}
	default:
		w.meddle()
	}
}

// meddle is everyone else who writes to a Lease.
func (w *world) meddle() {
	lease := w.server.Lease()
	switch action := w.random.IntN(6); {
	case action == 0:
		w.server.Delete()
	case action == 1 && w.backup != nil:
		w.server.Recreate(w.backup)
	case lease == nil:
	case action < 4:
		w.backup = lease
	case action == 4:
		lease.Spec.HolderIdentity = new("")
		_, _ = w.plain.Update(context.Background(), lease, metav1.UpdateOptions{})
	case w.serving == nil:
		// A holder that knows nothing of terms serves for a while.
		lease.Spec.RenewTime, w.masters = new(metav1.NowMicro()), w.masters+1
		_, _ = w.plain.Update(context.Background(), lease, metav1.UpdateOptions{})
	}
}

// simulate returns how many restores the rule allowed, and how many of those were of a stale snapshot.
func simulate(t *testing.T, accepts func(manifest, election.Term) bool) (kept, stale int) {
	synctest.Test(t, func(t *testing.T) {
		for seed := range uint64(30) {
			w := &world{random: rand.New(rand.NewPCG(seed, 0)), accepts: accepts, snapshots: map[manifest]int{}}
			w.plain = coordinationclient.NewForConfigOrDie(&rest.Config{Host: "127.0.0.1", Transport: w, QPS: -1}).Leases("store")
			for i := range w.replicas {
				w.restart(i)
			}
			for range 200 {
				w.step()
			}
			if kept, stale = kept+w.kept, stale+w.stale; w.stale > 0 {
				t.Logf("seed %d restored a stale snapshot", seed)
				return
			}
		}
	})
	return kept, stale
}

func valid(m manifest, replaced election.Term) bool { return m.validAfter(replaced, settings{}) == nil }

func TestNoSnapshotIsValidOnceAnotherMasterHasServed(t *testing.T) {
	if kept, stale := simulate(t, valid); stale > 0 || kept < 100 {
		t.Errorf("%d restores were fresh and %d stale", kept, stale)
	}
}

func TestTheSimulationFindsAStaleRestoreWithoutEitherHalfOfTheRule(t *testing.T) {
	for name, weakened := range map[string]func(manifest, election.Term) bool{
		"term": func(m manifest, replaced election.Term) bool { replaced.ID = m.Term.ID; return valid(m, replaced) },
		"Lease": func(m manifest, replaced election.Term) bool {
			replaced.Lease = m.Term.Lease
			return valid(m, replaced)
		},
	} {
		if _, stale := simulate(t, weakened); stale == 0 {
			t.Errorf("nothing goes wrong without the check of the %s", name)
		}
	}
}
