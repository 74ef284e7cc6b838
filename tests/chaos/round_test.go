//go:build chaos

package chaos

import (
	"cmp"
	"slices"
	"testing"
	"time"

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
	for name, until := range s.aftermath {
		r.excused[name] = time.Now().Before(until)
	}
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

// leaseAftermath is how long after a fault its Lease may still be lost, while the store looks whole.
const leaseAftermath = 12 * time.Second

// excuseWhoeverServes allows for the operator's removal of a deposed leader.
// After an earlier fault of the round, any replica may be the one.
func (r *round) excuseWhoeverServes() {
	for _, pod := range r.leaders {
		if pod.Name == r.serving.Name || r.faults > 0 {
			r.excuse(pod)
			r.aftermath[pod.Name] = time.Now().Add(leaseAftermath)
		}
	}
}

func (r *round) requireNoOtherRestart() {
	r.t.Helper()
	spared := slices.DeleteFunc(slices.Clone(r.before), func(pod corev1.Pod) bool { return r.excused[pod.Name] })
	if len(spared) > 0 {
		r.env.RequireUndisturbed(r.t, spared...)
	}
}
