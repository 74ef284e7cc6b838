package failover

import (
	"slices"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

const leaseName = "dram-leader"

var exitTime = time.Date(2026, 1, 1, 0, 0, 10, 0, time.UTC)

func heldLease(holder string, renewed time.Time) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: leaseName},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: new(metav1.NewMicroTime(renewed)), LeaseDurationSeconds: new(int32(5))},
	}
}

func podWith(uid types.UID, mode v1alpha1.ElectionBackend, ip string, state, last corev1.ContainerState) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: uid, Labels: map[string]string{leaderrender.LabelElection: string(mode)}},
		Status: corev1.PodStatus{PodIP: ip, ContainerStatuses: []corev1.ContainerStatus{
			{Name: leaderrender.Container, State: state, LastTerminationState: last},
		}},
	}
}

func runningSince(start time.Time) corev1.ContainerState {
	return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(start)}}
}

func endedAt(end time.Time) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(end)}}
}

func TestAnIdentityNamesItsPodInEitherAddressFamily(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{PodIP: "127.0.0.2", PodIPs: []corev1.PodIP{{IP: "127.0.0.2"}, {IP: "fd00::1:2"}}}}
	for identity, want := range map[string]bool{
		"127.0.0.2:50051":          true,
		"fd00::1:2:50051":          true,
		"[fd00::1:2]:50051":        true,
		"fd00:0:0:0:0:0:1:2:50051": true,
		"127.0.0.20:50051":         false,
		"fd00::1:50051":            false,
		"0.0.0.0:50051":            false,
		"":                         false,
	} {
		if got := leadership.NamedBy(identity, pod); got != want {
			t.Errorf("NamedBy(%q) = %t", identity, got)
		}
	}
	if leadership.NamedBy("", &corev1.Pod{}) {
		t.Error("a blank Lease names a Pod that has no address")
	}
}

func TestAHolderIsDeadOnlyIfItEndedAfterItsLastRenewal(t *testing.T) {
	const mooncake, supervisor = v1alpha1.ElectionKubernetes, v1alpha1.ElectionSupervisor
	var never corev1.ContainerState
	ended, before, within, after := endedAt(exitTime), -time.Millisecond, 400*time.Millisecond, time.Second
	tests := map[string]struct {
		mode        v1alpha1.ElectionBackend
		state, last corev1.ContainerState
		renewed     time.Duration
		want        Cause
	}{
		"still running":                             {mooncake, runningSince(exitTime), never, before, Alive},
		"ended":                                     {mooncake, ended, never, before, Ended},
		"ended at an unknown time":                  {mooncake, endedAt(time.Time{}), never, before, Alive},
		"renewed in its last second":                {mooncake, ended, never, within, Ended},
		"restarted and silent":                      {mooncake, runningSince(exitTime), ended, before, Ended},
		"restarted and renewing":                    {mooncake, runningSince(exitTime), ended, after, Alive},
		"a supervisor that may have restarted":      {supervisor, ended, never, within, Alive},
		"a supervisor restarted in the same second": {supervisor, runningSince(exitTime), ended, within, Alive},
		"a supervisor restarted a second later":     {supervisor, runningSince(exitTime.Add(time.Second)), ended, within, Ended},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			witness := NewWitness(clocktesting.NewFakeClock(exitTime), func(string) {})
			pod := podWith("a", test.mode, "fd00::2", test.state, test.last)
			witness.SawPod(leaseName, nil, pod)
			if got := witness.Judge(heldLease("fd00::2:50051", exitTime.Add(test.renewed)), []*corev1.Pod{pod}); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestAPodsLastEventIsEvidenceButItsAbsenceIsNot(t *testing.T) {
	var never corev1.ContainerState
	witness := NewWitness(clocktesting.NewFakeClock(exitTime), func(string) {})
	lease := heldLease("127.0.0.2:50051", exitTime)
	running := podWith("a", v1alpha1.ElectionKubernetes, "127.0.0.2", runningSince(exitTime.Add(-time.Hour)), never)

	witness.SawPod(leaseName, nil, running)
	if got := witness.Judge(lease, nil); got != Alive {
		t.Errorf("a Pod that vanished while running is %q", got)
	}
	witness.SawPod(leaseName, running, podWith("a", v1alpha1.ElectionKubernetes, "", endedAt(exitTime), never))
	if got := witness.Judge(lease, nil); got != Ended {
		t.Errorf("a Pod that ended, lost its address and vanished is %q", got)
	}
	heir := podWith("b", v1alpha1.ElectionKubernetes, "127.0.0.2", runningSince(exitTime), never)
	if got := witness.Judge(lease, []*corev1.Pod{heir}); got != Alive {
		t.Errorf("another Pod with the same address is %q", got)
	}
}

func TestALeaseExpiresByTheWitnesssOwnClock(t *testing.T) {
	clock := clocktesting.NewFakeClock(exitTime)
	var expired []string
	witness := NewWitness(clock, func(lease string) { expired = append(expired, lease) })
	skewed := exitTime.Add(-time.Hour)

	witness.SawLease(heldLease("127.0.0.2:50051", skewed))
	clock.Step(4 * time.Second)
	renewed := heldLease("127.0.0.2:50051", skewed.Add(time.Second))
	witness.SawLease(renewed)
	clock.Step(4 * time.Second)
	witness.SawLease(renewed)
	if got := witness.Judge(renewed, nil); got != Alive || len(expired) > 0 {
		t.Fatalf("4 s after a renewal the holder is %q, with expiries %v", got, expired)
	}
	clock.Step(time.Second)
	if got := witness.Judge(renewed, nil); got != Expired || !slices.Equal(expired, []string{leaseName}) {
		t.Errorf("5 s after a renewal the holder is %q, with expiries %v", got, expired)
	}
	if got := witness.Judge(heldLease("127.0.0.2:50051", skewed.Add(2*time.Second)), nil); got != Alive {
		t.Errorf("a renewal that the watch missed leaves the holder %q", got)
	}
}
