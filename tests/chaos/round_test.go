//go:build chaos

package chaos

import (
	"cmp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// round is one or two faults in quick succession, and the Pods that they give cause to restart.
type round struct {
	*store
	t                *testing.T
	before           []corev1.Pod
	serving          corev1.Pod
	leaders, members []corev1.Pod
	// faults counts those already injected.
	faults  int
	excused map[string]bool
}

func (s *store) newRound(t *testing.T) *round {
	r := &round{store: s, t: t, before: s.settled, serving: s.backend.WaitServing(t), excused: map[string]bool{}}
	s.env.RequireUndisturbed(t, s.settled...)
	for _, pod := range s.settled {
		if pod.Labels[v1alpha1.LabelComponent] == "leader" {
			r.leaders = append(r.leaders, pod)
		} else {
			r.members = append(r.members, pod)
		}
	}
	// Names are random, so a seed picks the same member only by its node.
	slices.SortFunc(r.members, func(a, b corev1.Pod) int { return cmp.Compare(a.Spec.NodeName, b.Spec.NodeName) })
	return r
}

func (r *round) excuse(pods ...corev1.Pod) {
	for _, pod := range pods {
		r.excused[pod.Name] = true
	}
}

// excuseWhoeverServes allows for the operator's removal of a deposed leader.
// After an earlier fault of the round, any replica may be the one.
func (r *round) excuseWhoeverServes() {
	r.excuse(r.serving)
	if r.faults > 0 {
		r.excuse(r.leaders...)
	}
}

func (r *round) requireNoOtherRestart() {
	r.t.Helper()
	spared := slices.DeleteFunc(slices.Clone(r.before), func(pod corev1.Pod) bool { return r.excused[pod.Name] })
	if len(spared) > 0 {
		r.env.RequireUndisturbed(r.t, spared...)
	}
}
