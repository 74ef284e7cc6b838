package leaderstatus

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership/fixture"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

func assess(o leadership.Observation) assessment {
	h := &leadership.Observer{Config: base.DefaultConfig(), Clock: clocktesting.NewFakeClock(fixture.Later)}
	return assessment{Observation: o, plan: h.Plan(o), tenure: tenureOf(o), now: fixture.Later, warnings: func(metav1.Object) []*corev1.Event { return nil }}
}

func unavailable(o *leadership.Observation, span time.Duration) {
	fixture.Serve(o, 0, false)
	o.Snapshot.Tenure = store.Tenure{}
	o.Backend.Status.Conditions = []metav1.Condition{
		{Type: v1alpha1.ConditionLeaderAvailable, Status: metav1.ConditionFalse, LastTransitionTime: metav1.NewTime(fixture.Later.Add(-span))},
	}
}

func TestConditionsTellProgressFromFaults(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*leadership.Observation)
		// reasons are those of LeaderAvailable, RolloutComplete and ElectionObserved.
		reasons string
	}{
		"settled": {func(*leadership.Observation) {}, "Serving Complete Elected"},
		"after a failover": {func(o *leadership.Observation) {
			fixture.Win(o, fixture.IdentityB, fixture.Later, 2)
			fixture.Serve(o, 1, true)
			o.Snapshot.Tenure = store.Tenure{Pod: "b", Began: fixture.Later}
		}, "Serving Complete LeaderChanged"},
		"a restart under the same name": {func(o *leadership.Observation) {
			fixture.Restart(o.Pods[0], fixture.Later)
			o.Snapshot.Tenure.Began = fixture.Later
		}, "Serving Complete LeaderChanged"},
		"a slow failover":                 {func(o *leadership.Observation) { unavailable(o, 20*time.Second) }, "FailingOver Complete FailingOver"},
		"a crashed leader with a standby": {func(o *leadership.Observation) { fixture.Crash(o.Pods[0], "Error", "") }, "FailingOver Crashing FailingOver"},
		"a crashing standby":              {func(o *leadership.Observation) { fixture.Crash(o.Pods[1], "Error", "") }, "Serving Crashing Elected"},
		"all crashing": {func(o *leadership.Observation) {
			fixture.Crash(o.Pods[0], "Error", "")
			fixture.Crash(o.Pods[1], "Error", "")
		}, "Crashing Crashing Crashing"},
		"a winner that never serves": {func(o *leadership.Observation) { unavailable(o, leadership.NotServingTimeout) }, "NotServing Complete NotServing"},
		"nobody takes the Lease": {func(o *leadership.Observation) {
			unavailable(o, leadership.NotServingTimeout)
			fixture.Win(o, "", fixture.Later, 1)
		}, "LeaseAccessDenied Complete LeaseAccessDenied"},
		"a changed template": {func(o *leadership.Observation) { o.Backend.Spec.Image = "other" }, "Serving RollingOut Elected"},
		"a paused rollout":   {func(o *leadership.Observation) { o.Backend.Spec.Image, o.Deployment.Spec.Paused = "other", true }, "Serving Paused Elected"},
		"a first start after a slow pull": {func(o *leadership.Observation) {
			unavailable(o, time.Hour)
			fixture.Restart(o.Pods[0], fixture.Later)
			fixture.Restart(o.Pods[1], fixture.Later)
			o.Backend.Status.Leader = nil
		}, "Starting Complete Starting"},
		"a standby that recovered from an OOM kill": {func(o *leadership.Observation) {
			o.Pods[1].Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "OOMKilled"}
		}, "Serving Complete Elected"},
		"Pods that a quota refuses": {func(o *leadership.Observation) {
			o.Pods = nil
			o.Sets[0].Status.Conditions = []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue}}
		}, "PodRefused PodRefused PodRefused"},
	} {
		o := fixture.Settled()
		test.change(&o)
		var reasons []string
		for _, condition := range assess(o).conditions() {
			reasons = append(reasons, condition.Reason)
		}
		if got := strings.Join(reasons, " "); got != test.reasons {
			t.Errorf("%s: got %s, want %s", name, got, test.reasons)
		}
	}
}

func TestAMastersLastWordsNameTheFieldToSet(t *testing.T) {
	const logged = "E0101 00:00:01.000000 7 master.cpp:1] "
	for output, field := range map[string]string{
		"ERROR: unknown command line flag 'a'\nERROR: unknown command line flag 'enable_multi_tenants'\n": "leader.multiTenancy: false",
		logged + "Failed to parse HA backend config: UNAVAILABLE_IN_CURRENT_MODE, backend_type=k8s":       "leader.electionBackend",
		logged + "Failed to create leader coordinator: UNAVAILABLE_IN_CURRENT_MODE":                       "leader.electionBackend",
		"ERROR: unknown command line flag 'offload_on_evict'":                                             "localDisks",
		"ERROR: unknown command line flag 'clint_ttl'":                                                    "leader.extraArgs",
		"ERROR: illegal value 'x' specified for int64 flag 'client_ttl'":                                  "leader.extraArgs",
		logged + "refused a quota request: UNAVAILABLE_IN_CURRENT_MODE":                                   "",
	} {
		pod := fixture.Settled().Pods[0]
		fixture.Crash(pod, "Error", output)
		got := startFailure(pod).Message
		if !strings.Contains(got, field) || (got == "") != (field == "") || strings.Contains(got, "00:00:01") {
			t.Errorf("%q gives %q", output, got)
		}
	}
}

func TestAnExternalMasterIsAFaultIfSilentOrAStandbyForLong(t *testing.T) {
	for _, test := range []struct {
		master store.Master
		waited time.Duration
		reason string
	}{
		{store.Master{Err: mooncake.ErrUnreachable}, 0, reasonUnreachable},
		{store.Master{Reachable: true}, 0, v1alpha1.ReasonFailingOver},
		{store.Master{Reachable: true}, leadership.NotServingTimeout, reasonNotServing},
		{store.Master{Reachable: true, Health: mooncake.Health{Serving: true}}, leadership.NotServingTimeout, reasonServing},
	} {
		if got := externalAvailable(test.master, test.waited).Reason; got != test.reason {
			t.Errorf("%+v after %s: got %s", test.master, test.waited, got)
		}
	}
}

func TestAPodOfAnotherIPFamilyNamesTheFieldToSet(t *testing.T) {
	for _, c := range []struct {
		family        v1alpha1.IPFamily
		address, want string
		args          []string
	}{
		{"", "::1", "ipFamily: IPv6", nil},
		{v1alpha1.IPv6, "127.0.0.1", "ipFamily: IPv4", nil},
		{"", "::1", "", []string{"-metrics_host=::"}},
		{"", "127.0.0.1", "", nil},
		{v1alpha1.IPv6, "", "", nil},
	} {
		o := fixture.Settled()
		o.Backend.Spec.IPFamily, o.Backend.Leader().ExtraArgs, o.Pods[0].Status.PodIP = c.family, c.args, c.address
		if got := ipFamilyMismatch(o.Backend, o.Pods[0]).Message; (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
