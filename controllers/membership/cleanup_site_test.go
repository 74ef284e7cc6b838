package membership

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func TestACleanupWaitsForItsMemberAndAlwaysEnds(t *testing.T) {
	now := metav1.Time{Time: epoch}
	cleaner := func(phase corev1.PodPhase) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: now}, Status: corev1.PodStatus{Phase: phase, Message: "its own words"}}
	}
	for name, c := range map[string]struct {
		site        site
		nodeDown    bool
		now, inTime step
		why         string
	}{
		"free":               {now: stepStart, inTime: stepStart},
		"DaemonSet left":     {site: site{hasSet: true}, now: stepWait, inTime: stepGiveUp, why: "still running"},
		"member running":     {site: site{member: &corev1.Pod{}}, now: stepWait, inTime: stepGiveUp, why: "still running"},
		"member terminating": {site: site{member: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &now}}}, now: stepWait, inTime: stepGiveUp, why: "did not stop"},
		"node down":          {nodeDown: true, now: stepWait, inTime: stepGiveUp, why: "unreachable"},
		"cleaner pending":    {site: site{cleaner: cleaner(corev1.PodPending)}, now: stepWait, inTime: stepGiveUp, why: "did not start"},
		"cleaner at work":    {site: site{cleaner: cleaner(corev1.PodRunning)}, now: stepWait, inTime: stepWait},
		"cleaner failed":     {site: site{cleaner: cleaner(corev1.PodFailed)}, now: stepGiveUp, inTime: stepGiveUp, why: "its own words"},
		"cleaned, then down": {site: site{cleaner: cleaner(corev1.PodSucceeded)}, nodeDown: true, now: stepDone, inTime: stepDone},
		"no directory": {
			site: site{cleaner: cleaner(corev1.PodPending), warnings: []*corev1.Event{{Reason: "FailedMount", Message: "not a directory"}}},
			now:  stepGiveUp, inTime: stepGiveUp, why: "not a directory",
		},
	} {
		ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: now}
		if c.nodeDown {
			ready.Status = corev1.ConditionUnknown
		}
		c.site.node = &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{ready}}}
		first, last := c.site.nextStep(epoch, epoch), c.site.nextStep(epoch, epoch.Add(10*time.Minute))
		if first.step != c.now || last.step != c.inTime || !strings.Contains(last.why, c.why) {
			t.Errorf("%s: %+v, and later %+v", name, first, last)
		}
	}
}

func TestOnlyNodesWhereAMemberCouldRunAreCleaned(t *testing.T) {
	backend := diskScene(0).backend
	group := &backend.Groups()[0]
	group.Tolerations = []corev1.Toleration{{Key: "tolerated", Operator: corev1.TolerationOpExists}}
	backend.Status.Members = []v1alpha1.MemberStatus{{NodeName: "tainted-later", Group: "m"}, {NodeName: "foreign", Group: "other"}}
	var nodes []corev1.Node
	for _, key := range []string{"tolerated", "foreign", "tainted-later", corev1.TaintNodeUnschedulable} {
		nodes = append(nodes, corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: key},
			Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}},
		})
	}
	var got []string
	for _, s := range sitesOf(backend, group, nodes, nil) {
		got = append(got, s.node.Name)
	}
	if want := []string{"tolerated", "tainted-later", corev1.TaintNodeUnschedulable}; !slices.Equal(got, want) {
		t.Errorf("cleans %v, want %v", got, want)
	}
}

func TestANodeOutsideAGroupsAffinityIsCleanedOnlyIfAMemberRanThere(t *testing.T) {
	backend := diskScene(0).backend
	group := &backend.Groups()[0]
	group.Affinity = inZone("a")
	backend.Status.Members = []v1alpha1.MemberStatus{{NodeName: "b", Group: "m"}}
	var nodes []corev1.Node
	for _, zone := range []string{"a", "b", "c"} {
		nodes = append(nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: zone, Labels: map[string]string{corev1.LabelTopologyZone: zone}}})
	}
	var got []string
	for _, s := range sitesOf(backend, group, nodes, nil) {
		got = append(got, s.node.Name)
	}
	if want := []string{"a", "b"}; !slices.Equal(got, want) {
		t.Errorf("cleans %v, want %v", got, want)
	}
}
