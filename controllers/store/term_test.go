package store

import (
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

var (
	podsStarted = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	aElected    = podsStarted.Add(5 * time.Second)
	later       = podsStarted.Add(time.Hour)
	now         = later.Add(time.Minute)
)

// scene has Pod a leading and Pod b standing by, as the status records. Nothing dials their addresses.
type scene struct {
	backend v1alpha1.KVCacheBackend
	pods    []*corev1.Pod
	lease   *coordinationv1.Lease
	answers map[string]Master
	foreign bool
}

func newScene() *scene {
	s := &scene{answers: map[string]Master{"a": says(true), "b": says(false)}}
	s.backend.Status.Leader = &v1alpha1.LeaderStatus{Pod: "a", Since: new(metav1.NewTime(aElected)), Transitions: 1}
	for i, name := range []string{"a", "b"} {
		s.pods = append(s.pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.PodStatus{PodIP: "fd00::" + name}})
		s.start(i, podsStarted, 0)
	}
	s.win("a", aElected, 1)
	return s
}

func says(serving bool) Master {
	return Master{Reachable: true, Health: mooncake.Health{Serving: serving}}
}

func (s *scene) start(pod int, at time.Time, restarts int32) {
	s.pods[pod].Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: leaderrender.Container, RestartCount: restarts,
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(at)}},
	}}
}

func (s *scene) win(pod string, at time.Time, transitions int32) {
	s.lease = &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("fd00::" + pod + ":50051"), AcquireTime: new(metav1.NewMicroTime(at)), LeaseTransitions: &transitions,
	}}
}

func (s *scene) poll(seen *terms) Tenure {
	found := targetOf(&s.backend, s.pods, s.lease, func(*corev1.Pod) bool { return !s.foreign })
	var masters []Master
	for _, process := range found.masters {
		master := s.answers[process.pod]
		master.Pod, master.Address = process.pod, process.address
		masters = append(masters, master)
	}
	seen.leader(found, masters, now)
	return seen.tenure()
}

func TestATermEndsExactlyWhenTheMasterLosesItsMemoryWhetherOrNotAnOperatorWatches(t *testing.T) {
	kept := Tenure{"a", aElected}
	for name, test := range map[string]struct {
		change func(*scene)
		want   Tenure
	}{
		"nothing happens":         {func(*scene) {}, kept},
		"the Lease is deleted":    {func(s *scene) { s.lease = nil }, kept},
		"the Lease is made again": {func(s *scene) { s.win("a", later, 0) }, kept},
		"the master is busy":      {func(s *scene) { s.answers["a"] = Master{} }, kept},
		"a firewall refuses":      {func(s *scene) { s.answers["a"] = Master{Err: syscall.ECONNREFUSED} }, kept},
		"its Pod has no owner":    {func(s *scene) { s.foreign = true }, kept},
		"the master stands down":  {func(s *scene) { s.answers["a"] = says(false) }, Tenure{}},
		"its Pod is gone":         {func(s *scene) { s.pods = s.pods[1:] }, Tenure{}},
		"its successor warms up":  {func(s *scene) { s.win("b", later, 2) }, Tenure{}},
		"its successor serves":    {func(s *scene) { s.win("b", later, 2); s.answers["b"] = says(true) }, Tenure{"b", later}},
		"only the kubelet reaches its successor": {func(s *scene) {
			s.win("b", later, 2)
			s.answers["b"] = Master{}
			s.pods[1].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}, Tenure{"b", later}},
		"it restarted unseen":    {func(s *scene) { s.start(0, later, 1) }, Tenure{"a", later}},
		"it lost and won unseen": {func(s *scene) { s.win("a", later, 3) }, Tenure{"a", later}},
	} {
		var watching, restarted terms
		s := newScene()
		s.poll(&watching)
		test.change(s)
		for range 2 {
			if first, second := s.poll(&watching), s.poll(&restarted); first != test.want || second != test.want {
				t.Errorf("%s: got %v, and after a restart %v; want %v", name, first, second, test.want)
			}
		}
	}
}

// Mooncake's own election does this in an API-server stall, and neither the Pod nor the Lease need show it.
func TestAMasterThatStandsDownAndServesAgainHasANewTerm(t *testing.T) {
	var seen terms
	s := newScene()
	s.answers["a"] = says(false)
	s.poll(&seen)
	s.answers["a"] = says(true)
	if got := s.poll(&seen); got != (Tenure{"a", now}) {
		t.Errorf("got %v", got)
	}
}

func TestACountThatTheOperatorRaisesEndsNoTerm(t *testing.T) {
	var seen terms
	s := newScene()
	before := s.poll(&seen)
	s.win("a", aElected, 8)
	if got := s.poll(&seen); got != before {
		t.Errorf("got %v", got)
	}
}

// A change of mode makes the Lease while the unelected master still serves.
func TestALeaseEndsNoTermOfAnUnelectedMaster(t *testing.T) {
	s, seen := newScene(), new(terms)
	s.pods, s.lease = s.pods[:1], nil
	s.pods[0].Labels = map[string]string{leaderrender.LabelElection: string(v1alpha1.ElectionNone)}
	before := s.poll(seen)
	s.lease = &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{LeaseTransitions: new(int32(2))}}
	if after := s.poll(seen); after != before || after.Pod != "a" {
		t.Errorf("the tenure went from %v to %v", before, after)
	}
}
