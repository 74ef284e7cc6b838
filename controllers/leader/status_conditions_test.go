package leader

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func assess(o observation) assessment {
	h := &Observer{Config: base.DefaultConfig(), Clock: clocktesting.NewFakeClock(later)}
	return assessment{observation: o, plan: h.plan(o), tenure: o.tenure(), now: later, warnings: func(metav1.Object) []*corev1.Event { return nil }}
}

func unavailable(o *observation, span time.Duration) {
	o.serve(0, false)
	o.snapshot.Tenure = store.Tenure{}
	o.backend.Status.Conditions = []metav1.Condition{
		{Type: v1alpha1.ConditionLeaderAvailable, Status: metav1.ConditionFalse, LastTransitionTime: metav1.NewTime(later.Add(-span))},
	}
}

func TestConditionsTellProgressFromFaults(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*observation)
		// reasons are those of LeaderAvailable, RolloutComplete and ElectionObserved.
		reasons string
	}{
		"settled": {func(*observation) {}, "Serving Complete Elected"},
		"after a failover": {func(o *observation) {
			o.win(identityB, later, 2)
			o.serve(1, true)
			o.snapshot.Tenure = store.Tenure{Pod: "b", Began: later}
		}, "Serving Complete LeaderChanged"},
		"a restart under the same name":   {func(o *observation) { restart(o.pods[0], later); o.snapshot.Tenure.Began = later }, "Serving Complete LeaderChanged"},
		"a slow failover":                 {func(o *observation) { unavailable(o, 20*time.Second) }, "FailingOver Complete FailingOver"},
		"a crashed leader with a standby": {func(o *observation) { crash(o.pods[0], "Error", "") }, "FailingOver Crashing FailingOver"},
		"a crashing standby":              {func(o *observation) { crash(o.pods[1], "Error", "") }, "Serving Crashing Elected"},
		"all crashing":                    {func(o *observation) { crash(o.pods[0], "Error", ""); crash(o.pods[1], "Error", "") }, "Crashing Crashing Crashing"},
		"a winner that never serves":      {func(o *observation) { unavailable(o, notServingTimeout) }, "NotServing Complete NotServing"},
		"nobody takes the Lease":          {func(o *observation) { unavailable(o, notServingTimeout); o.win("", later, 1) }, "LeaseAccessDenied Complete LeaseAccessDenied"},
		"a changed template":              {func(o *observation) { o.backend.Spec.Image = "other" }, "Serving RollingOut Elected"},
		"a paused rollout":                {func(o *observation) { o.backend.Spec.Image, o.deployment.Spec.Paused = "other", true }, "Serving Paused Elected"},
		"a first start after a slow pull": {func(o *observation) {
			unavailable(o, time.Hour)
			restart(o.pods[0], later)
			restart(o.pods[1], later)
			o.backend.Status.Leader = nil
		}, "Starting Complete Starting"},
		"a standby that recovered from an OOM kill": {func(o *observation) {
			o.pods[1].Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "OOMKilled"}
		}, "Serving Complete Elected"},
		"Pods that a quota refuses": {func(o *observation) {
			o.pods = nil
			o.sets[0].Status.Conditions = []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue}}
		}, "PodRefused PodRefused PodRefused"},
	} {
		o := settledObservation()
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
		pod := settledObservation().pods[0]
		crash(pod, "Error", output)
		got := startFailure(pod).Message
		if !strings.Contains(got, field) || (got == "") != (field == "") || strings.Contains(got, "00:00:01") {
			t.Errorf("%q gives %q", output, got)
		}
	}
}

func TestASupervisorThatCannotBePulledIsNotKept(t *testing.T) {
	o := settledObservation()
	o.backend.Leader().ElectionBackend = v1alpha1.ElectionSupervisor
	o.deployment.Annotations = leaderrender.Deployment(base.Config{SupervisorImage: "mistyped"}, o.backend).Annotations
	h := &Observer{Config: base.Config{SupervisorImage: "corrected"}}
	for i, want := range []string{"mistyped", "corrected"} {
		o.pods[i].Status = corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{
			Name: leaderrender.SupervisorInitContainer, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}},
		}}}
		if got := h.renderConfig(o).SupervisorImage; got != want {
			t.Errorf("with %d of 2 Pods stuck the supervisor is %s", i+1, got)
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
		{store.Master{Reachable: true}, notServingTimeout, reasonNotServing},
		{store.Master{Reachable: true, Health: mooncake.Health{Serving: true}}, notServingTimeout, reasonServing},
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
		o := settledObservation()
		o.backend.Spec.IPFamily, o.backend.Leader().ExtraArgs, o.pods[0].Status.PodIP = c.family, c.args, c.address
		if got := ipFamilyMismatch(o.backend, o.pods[0]).Message; (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
