package membership

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

func inZone(zone string) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}},
		}}},
	}}}
}

func TestOnlyAnEditThatCouldTakeAMemberOffItsNodeIsHeld(t *testing.T) {
	live := corev1.PodSpec{NodeSelector: map[string]string{"cache": "true"}, Affinity: inZone("a"), Tolerations: []corev1.Toleration{
		{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}, {Key: "spot", Effect: corev1.TaintEffectNoExecute},
	}}
	for name, c := range map[string]struct {
		edit func(*corev1.PodSpec)
		held bool
	}{
		"nothing":                  {func(*corev1.PodSpec) {}, false},
		"another zone":             {func(s *corev1.PodSpec) { s.Affinity = inZone("b") }, true},
		"any zone":                 {func(s *corev1.PodSpec) { s.Affinity = nil }, false},
		"a Pod affinity":           {func(s *corev1.PodSpec) { s.Affinity.PodAffinity = &corev1.PodAffinity{} }, false},
		"a narrower selector":      {func(s *corev1.PodSpec) { s.NodeSelector["disk"] = "ssd" }, true},
		"no NoSchedule toleration": {func(s *corev1.PodSpec) { s.Tolerations = s.Tolerations[1:] }, false},
		"no NoExecute toleration":  {func(s *corev1.PodSpec) { s.Tolerations = s.Tolerations[:1] }, true},
		"a toleration of all":      {func(s *corev1.PodSpec) { s.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} }, false},
		"a wider selector":         {func(s *corev1.PodSpec) { s.NodeSelector = nil }, false},
	} {
		wanted := live.DeepCopy()
		c.edit(wanted)
		if got := memberrender.MayDeselect(&v1alpha1.MemberGroup{Affinity: wanted.Affinity, PodSettings: v1alpha1.PodSettings{
			NodeSelector: wanted.NodeSelector, Tolerations: wanted.Tolerations,
		}}, &live); got != c.held {
			t.Errorf("%s: held is %t", name, got)
		}
	}
}
