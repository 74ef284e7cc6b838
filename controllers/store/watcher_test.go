package store

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/stubstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a Watcher whose requests never time out, so that a test which passes has waited for none.
type rig struct {
	*Watcher
	t       *testing.T
	targets sync.Map
	events  atomic.Int64
}

var (
	briskPace = pace{idle: 5 * time.Millisecond, fast: 5 * time.Millisecond, healthWait: 20 * time.Millisecond, healthTimeout: time.Hour, readTimeout: time.Hour, pressedFor: time.Hour}
	stillPace = pace{idle: 10000 * time.Hour, fast: 5 * time.Millisecond, healthWait: time.Hour, healthTimeout: time.Hour, readTimeout: time.Hour}
)

func newRig(t *testing.T, pace pace) *rig {
	r := &rig{t: t}
	r.Watcher = newWatcher(mooncake.NewClient(prometheus.NewRegistry()), pace, func(backend string) (target, bool) {
		value, _ := r.targets.Load(backend)
		found, ok := value.(target)
		return found, ok
	})
	r.Watch(func(string) { r.events.Add(1) })
	return r
}

func (r *rig) start() *rig {
	var running sync.WaitGroup
	running.Go(func() { r.run(r.t.Context()) })
	r.t.Cleanup(running.Wait)
	return r
}

func (r *rig) add(backend string, masters ...*stubstore.Store) {
	found := target{uid: types.UID(backend), ledger: true}
	for _, master := range masters {
		found.masters = append(found.masters, candidate{uid: types.UID(master.Address()), address: master.Address()})
	}
	r.targets.Store(backend, found)
	r.track(backend)
}

func (r *rig) until(what string, done func() bool) {
	r.t.Helper()
	if err := wait.PollUntilContextTimeout(r.t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil }); err != nil {
		r.t.Fatalf("waiting for %s: %v", what, err)
	}
}

func (r *rig) await(backend, what string, accept func(Snapshot) bool) (snapshot Snapshot) {
	r.t.Helper()
	r.until(what, func() (ok bool) {
		snapshot, ok = r.Snapshot(backend)
		return ok && accept(snapshot)
	})
	return snapshot
}

// polls waits for that many more polls to reach a master.
func (r *rig) polls(master *stubstore.Store, count int) {
	r.t.Helper()
	goal := master.Requests(stubstore.Health) + count
	r.until("more polls", func() bool { return master.Requests(stubstore.Health) >= goal })
}

func standby(t *testing.T, address string, version stubstore.Version) *stubstore.Store {
	t.Helper()
	master, err := stubstore.Start(address, stubstore.Options{MultiTenancy: true, Version: version})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(master.Close)
	master.SetSegments(stubstore.Segment{Name: "127.0.0.1:12300", SizeBytes: 1000})
	return master
}

func promote(t *testing.T, master *stubstore.Store, identity string) *stubstore.Store {
	t.Helper()
	if err := master.Promote(identity); err != nil {
		t.Fatal(err)
	}
	return master
}

func leader(t *testing.T) *stubstore.Store {
	t.Helper()
	return promote(t, standby(t, "127.0.0.1:0", stubstore.Current), "")
}

func complete(s Snapshot) bool { return s.Segments.Fresh() && s.Capacity.Fresh() && s.Quotas.Fresh() }

func TestASnapshotHasEveryMasterAndTheLeadersAnswers(t *testing.T) {
	r, serving, waiting := newRig(t, briskPace).start(), leader(t), standby(t, "127.0.0.1:0", stubstore.Current)
	waiting.Standby("127.0.0.1:50051")
	serving.SetQuota("a", 4000)
	r.add("x", waiting, serving)
	s := r.await("x", "all readings", complete)
	if s.Leader.Address != serving.Address() || s.Segments.Value[0].SizeBytes != 1000 || s.Capacity.Value.TotalBytes != 1000 || s.Quotas.Value["a"].EffectiveBytes != 1000 {
		t.Errorf("got %+v", s)
	}
	if m, _ := s.Master(types.UID(waiting.Address())); !m.Reachable || m.Serving || m.LeaderAddress != "127.0.0.1:50051" {
		t.Errorf("the standby is %+v", m)
	}
	if waiting.Requests(stubstore.Segments)+waiting.Requests(stubstore.Metrics)+waiting.Requests(stubstore.ListQuotas) > 0 {
		t.Error("a standby was asked for more than its health")
	}
}

func TestAMasterOnAnIPv6AddressIsPolled(t *testing.T) {
	// The mapped form is IPv6 in a URL, and needs no IPv6 on the machine.
	r, master := newRig(t, briskPace).start(), leader(t)
	_, port, _ := net.SplitHostPort(master.Address())
	r.targets.Store("x", target{ledger: true, masters: []candidate{{address: net.JoinHostPort("::ffff:127.0.0.1", port)}}})
	r.track("x")
	r.await("x", "all readings", complete)
}

func TestOnlyADifferenceRaisesAnEvent(t *testing.T) {
	r, master := newRig(t, briskPace).start(), leader(t)
	r.add("x", master)
	r.polls(master, 10)
	if events := r.events.Load(); events != 1 {
		t.Errorf("%d events for a settled store", events)
	}
	master.SetQuota("by-hand", 5)
	r.until("an event", func() bool { return r.events.Load() == 2 })
}

func TestNothingIsPolledWithoutTheLeaseOrAfterDeletion(t *testing.T) {
	idle, unpolled := newRig(t, briskPace), leader(t)
	idle.add("x", unpolled)
	idle.Poke("x")

	r, kept, deleted := newRig(t, briskPace).start(), leader(t), leader(t)
	r.add("kept", kept)
	r.add("deleted", deleted)
	r.await("deleted", "all readings", complete)
	r.forget("deleted")
	before := deleted.Requests(stubstore.AnyRoute)
	r.polls(kept, 20)
	if _, ok := r.Snapshot("deleted"); ok || deleted.Requests(stubstore.AnyRoute) > before+1 || unpolled.Requests(stubstore.AnyRoute) > 0 {
		t.Error("a store was polled that should not be")
	}
	idle.start().await("x", "a poll under the Lease", complete)
}

func TestSilentStoresDelayNoOther(t *testing.T) {
	r, silent := newRig(t, briskPace).start(), leader(t)
	silent.Inject(stubstore.AnyRoute, stubstore.Fault{Hang: true})
	for name := range 50 {
		r.add(string(rune('A'+name)), silent)
	}
	r.until("all to hang", func() bool { return silent.Requests(stubstore.Health) == 50 })
	r.add("healthy", leader(t))
	r.await("healthy", "all readings", complete)
}

func TestALostLeaderDoesNotHideItsSuccessor(t *testing.T) {
	r, lost, successor := newRig(t, briskPace).start(), leader(t), standby(t, "127.0.0.2:0", stubstore.Current)
	r.add("x", lost, successor)
	before := r.await("x", "all readings", complete)
	lost.Inject(stubstore.Health, stubstore.Fault{Hang: true})
	r.polls(successor, 3)

	found, _ := r.locate("x")
	found.holder = "127.0.0.2"
	r.targets.Store("x", found)
	promote(t, successor, "127.0.0.2:50051")
	after := r.await("x", "the successor", func(s Snapshot) bool { return complete(s) && s.Leader.Address == successor.Address() })
	if after.Leader.Term == before.Leader.Term || after.Quotas.Term != after.Leader.Term {
		t.Errorf("terms: %+v, then %+v", before.Leader, after)
	}
}

func TestAFailedReadingKeepsItsLastValueAndTheTerm(t *testing.T) {
	r, master := newRig(t, briskPace).start(), leader(t)
	r.add("x", master)
	before := r.await("x", "all readings", complete)

	master.Inject(stubstore.Segments, stubstore.Fault{Status: http.StatusOK, Body: "<html>"})
	s := r.await("x", "a stale listing", func(s Snapshot) bool { return s.Segments.Stale() })
	if len(s.Segments.Value) != 1 || !s.Quotas.Fresh() || !errors.Is(s.Err, mooncake.ErrMalformed) {
		t.Errorf("got %+v", s)
	}
	master.Inject(stubstore.Health, stubstore.Fault{})
	r.await("x", "no leader", func(s Snapshot) bool { return s.Leader == nil && s.Quotas.Stale() && s.Err != nil })
	master.Heal()
	if after := r.await("x", "recovery", complete); after.Leader.Term != before.Leader.Term {
		t.Error("a master that was only out of reach got a new term")
	}
}

func TestARestartBetweenTwoPollsStartsATerm(t *testing.T) {
	r, master := newRig(t, briskPace).start(), leader(t)
	master.SetWrites(stubstore.Writes{Started: 100})
	r.add("x", master)
	before := r.await("x", "all readings", complete)
	master.SetWrites(stubstore.Writes{Started: 1})
	r.await("x", "a new term", func(s Snapshot) bool { return complete(s) && s.Leader.Term != before.Leader.Term })
}

func TestALeaderWithoutTheRoutesIsNoFault(t *testing.T) {
	r := newRig(t, briskPace).start()
	r.add("x", promote(t, standby(t, "127.0.0.1:0", stubstore.V0311), ""))
	s := r.await("x", "the capacity", func(s Snapshot) bool { return s.Capacity.Fresh() })
	if !s.Segments.Unsupported() || !s.Quotas.Unsupported() || s.Segments.Stale() || s.Err != nil {
		t.Errorf("got %+v", s)
	}
}

func TestAnEvictionMarksItsTenantAsPressed(t *testing.T) {
	r, master := newRig(t, briskPace).start(), leader(t)
	master.SetQuota("earlier", 10)
	master.SetQuota("now", 10)
	overfill := func(tenant string) {
		if err := errors.Join(master.Write(tenant, 6), master.Write(tenant, 6)); err != nil {
			t.Fatal(err)
		}
	}
	overfill("earlier")
	r.add("x", master)
	r.await("x", "all readings", complete)
	overfill("now")
	if s := r.await("x", "pressure", func(s Snapshot) bool { return s.Pressed["now"] }); s.Pressed["earlier"] {
		t.Error("an eviction of unknown age counts as recent")
	}
}

func TestAPokeOrARefreshNeedsNoTimer(t *testing.T) {
	r, master := newRig(t, stillPace).start(), leader(t)
	r.add("x", master)
	r.await("x", "all readings", complete)
	master.SetQuota("a", 1)
	if s, _ := r.RefreshQuotas(t.Context(), "x"); s.Quotas.Value["a"].RequestedBytes != 1 {
		t.Errorf("after a refresh: %+v", s.Quotas)
	}
	master.SetQuota("a", 2)
	r.Poke("x")
	r.await("x", "the poked poll", func(s Snapshot) bool { return s.Quotas.Value["a"].RequestedBytes == 2 })
}

func TestFastPollsLeaveTheLargeAnswersAlone(t *testing.T) {
	fast := stillPace
	fast.fastFor = time.Hour
	r, master := newRig(t, fast).start(), leader(t)
	r.add("x", master)
	r.polls(master, 10)
	if large := master.Requests(stubstore.Metrics) + master.Requests(stubstore.ListQuotas); large != 2 {
		t.Errorf("%d large answers were read", large)
	}
	master.SetSegments()
	r.await("x", "the capacity to follow the segments", func(s Snapshot) bool { return s.Capacity.Value.TotalBytes == 0 })
}

func TestASlowStoreIsNotPolledAgainForItsOwnLateAnswers(t *testing.T) {
	var asked atomic.Int64
	slow := func(delay time.Duration) candidate {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			asked.Add(1)
			time.Sleep(delay)
			w.WriteHeader(http.StatusServiceUnavailable)
		}))
		t.Cleanup(server.Close)
		return candidate{uid: types.UID(server.URL), address: server.Listener.Addr().String()}
	}
	pace := stillPace
	pace.healthWait = 10 * time.Millisecond
	r := newRig(t, pace).start()
	r.targets.Store("x", target{masters: []candidate{slow(7 * time.Millisecond), slow(30 * time.Millisecond), slow(50 * time.Millisecond)}})
	r.track("x")
	r.await("x", "a poll", func(Snapshot) bool { return true })
	r.Poke("x")
	r.until("the polls to stop", func() bool {
		before := asked.Load()
		time.Sleep(300 * time.Millisecond)
		return asked.Load() == before
	})
}

func TestAPanicCostsOnePoll(t *testing.T) {
	r, master := newRig(t, briskPace), leader(t)
	var once sync.Once
	r.Watch(func(string) { once.Do(func() { panic("a bug") }) })
	r.start().add("x", master)
	r.polls(master, 3)
}
