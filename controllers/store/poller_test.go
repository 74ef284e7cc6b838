package store

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func TestAnOlderPollDoesNotUndoARefresh(t *testing.T) {
	p, now := &poller{changed: func() {}}, time.Now()
	listing := func(term uint64, bytes int64) Snapshot {
		return Snapshot{Leader: &Leader{Term: term}, Quotas: Reading[map[string]mooncake.Quota]{Value: map[string]mooncake.Quota{"a": {RequestedBytes: bytes}}}}
	}
	p.publish(listing(1, 2), now)
	p.publish(listing(1, 1), now.Add(-time.Second))
	if s, _ := p.snapshot(); s.Quotas.Value["a"].RequestedBytes != 2 {
		t.Error("the older listing won")
	}
	p.publish(listing(2, 3), now.Add(-time.Second))
	if s, _ := p.snapshot(); s.Quotas.Value["a"].RequestedBytes != 3 {
		t.Error("a new leader shows the old one's listing")
	}
}

func TestPollsAreFastAfterAChangeAndOtherwiseSpreadOut(t *testing.T) {
	now, seconds := time.Unix(1_700_000_000, 0), map[time.Duration]int{}
	for i := range 200 {
		p := &poller{name: fmt.Sprint("backend-", i), pace: defaultPace}
		if !p.pace.pollsFast(time.Second, false) || !p.pace.pollsFast(30*time.Second, true) || p.pace.pollsFast(30*time.Second, false) {
			t.Fatal("a poll after a change is not fast")
		}
		first := p.idleSlot(now)
		if period := p.idleSlot(first).Sub(first); period != 10*time.Second || first.Sub(now) > period || !first.After(now) {
			t.Fatalf("the first idle poll is after %s, and the period %s", first.Sub(now), period)
		}
		seconds[first.Sub(now).Truncate(time.Second)]++
	}
	for second, polls := range seconds {
		if polls > 50 {
			t.Errorf("%d of 200 backends poll at %s", polls, second)
		}
	}
}

func TestEachSignOfLostMemoryStartsATerm(t *testing.T) {
	process := candidate{uid: "1", address: "127.0.0.1:9003"}
	answer := Master{UID: "1", Address: process.address, Reachable: true, Health: mooncake.Health{Serving: true}}
	for name, sign := range map[string]func(*target, *Master){
		"another Pod":       func(t *target, m *Master) { t.masters[0].uid, m.UID = "2", "2" },
		"a restart":         func(t *target, _ *Master) { t.masters[0].restarts++ },
		"a Lease taken":     func(t *target, _ *Master) { t.transitions++ },
		"another view":      func(_ *target, m *Master) { m.View++ },
		"a turn as standby": func(_ *target, m *Master) { m.Serving = false },
		"a closed port":     func(_ *target, m *Master) { m.Serving, m.Reachable, m.Err = false, false, syscall.ECONNREFUSED },
	} {
		var seen terms
		first := seen.leader(target{masters: []candidate{process}}, []Master{answer}, time.Now())
		changed, master := target{masters: []candidate{process}}, answer
		sign(&changed, &master)
		next := seen.leader(changed, []Master{master}, time.Now())
		if next == nil {
			next = seen.leader(changed, []Master{answer}, time.Now())
		}
		if next.Term == first.Term {
			t.Errorf("%s kept the term", name)
		}
	}
}

func TestOnlyRunningMastersAreDialled(t *testing.T) {
	pod := func(ip string, phase corev1.PodPhase, state corev1.ContainerState) *corev1.Pod {
		return &corev1.Pod{Status: corev1.PodStatus{
			PodIP: ip, Phase: phase, ContainerStatuses: []corev1.ContainerStatus{{Name: leaderrender.Container, State: state}},
		}}
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	got := targetOf(&v1alpha1.KVCacheBackend{}, []*corev1.Pod{
		pod("", corev1.PodPending, running),
		pod("127.0.0.2", corev1.PodFailed, running),
		pod("127.0.0.3", corev1.PodRunning, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}),
		pod("127.0.0.4", corev1.PodRunning, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}),
		pod("fd00::5", corev1.PodRunning, running),
	}, &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("fd00::5:50051")}}, func(*corev1.Pod) bool { return true })
	if len(got.masters) != 1 || got.masters[0].address != "[fd00::5]:9003" || got.holder != mooncake.Host(got.masters[0].address) {
		t.Errorf("got %+v", got)
	}
}

func TestFastPollsSlowDownOnlyWhenManyStoresChangeAtOnce(t *testing.T) {
	for stores, want := range map[int64]time.Duration{1: 500 * time.Millisecond, 20: 500 * time.Millisecond, 200: 5 * time.Second, 5000: 10 * time.Second} {
		if got := defaultPace.fastPeriod(stores); got != want {
			t.Errorf("%d stores are polled every %s, want %s", stores, got, want)
		}
	}
}
