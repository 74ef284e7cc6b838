package moves

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

func TestKeysGoFirstToMembersThatStayAndNeverToOneThatLeaves(t *testing.T) {
	backend := &v1alpha1.KVCacheBackend{}
	backend.Spec.Connection.Managed = &v1alpha1.Managed{Members: []v1alpha1.MemberGroup{{}}}
	group := running.Settled(base.DefaultConfig(), backend).Groups[0]
	p := &pass{now: time.Now(), drained: sets.New("drained"), past: &history{draining: sets.New("cordoned", "drained")}}
	for i, name := range []string{"source", "stays", "outdated", "cordoned", "drained", "deleted", "old", "foreign"} {
		m := &member{Pod: group.Pods[0].DeepCopy(), inputs: new(group.Current.Inputs), outdated: name == "outdated"}
		m.Spec.NodeName, m.Status.PodIP = name, fmt.Sprint("127.0.0.", i+1)
		p.segments = append(p.segments, mooncake.Segment{Name: name, Endpoint: m.Status.PodIP + ":1", Status: mooncake.SegmentOK})
		switch name {
		case "source", "deleted":
			m.DeletionTimestamp = &metav1.Time{}
		case "old":
			m.inputs.Image = "mooncake:0.3.12.post1"
		case "foreign":
			continue
		}
		p.members = append(p.members, m)
	}
	want := []mooncake.Target{{Segment: "stays"}, {Segment: "outdated", Rank: rankLeavesLater}, {Segment: "cordoned", Rank: rankLeavesLater}}
	if got, coming := p.targets(p.members[0]); !slices.Equal(got, want) || coming {
		t.Errorf("the targets are %+v, and more are coming: %t", got, coming)
	}
	p.members = append(p.members, &member{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(p.now)}}})
	if _, coming := p.targets(p.members[0]); !coming {
		t.Error("a new member does not count as coming")
	}
}

func TestAMemberThatHasLeftCountsAsComingUntilItsReplacementExists(t *testing.T) {
	deleted := func(ip string) *member {
		return &member{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}, Status: corev1.PodStatus{PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}}}}}
	}
	source, other := deleted("127.0.0.1"), deleted("127.0.0.2")
	own := mooncake.Segment{Endpoint: "127.0.0.1:1", Status: mooncake.SegmentOK}
	for name, c := range map[string]struct {
		pass
		want bool
	}{
		"it still holds keys": {pass{desired: 2, members: []*member{source, other}, segments: []mooncake.Segment{own, {Endpoint: "127.0.0.2:1", Status: mooncake.SegmentOK}}}, false},
		"it has drained":      {pass{desired: 2, members: []*member{source, other}, segments: []mooncake.Segment{own, {Endpoint: "127.0.0.2:1", Status: mooncake.SegmentDrained}}}, true},
		"it has unmounted":    {pass{desired: 2, members: []*member{source, other}, segments: []mooncake.Segment{own}}, true},
		"its Pod is gone":     {pass{desired: 2, members: []*member{source}, segments: []mooncake.Segment{own}}, true},
		"it is not wanted":    {pass{desired: 1, members: []*member{source, other}, segments: []mooncake.Segment{own}}, false},
	} {
		if got := c.replacing(); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
