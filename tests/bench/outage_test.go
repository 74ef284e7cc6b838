//go:build bench

package bench

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

const outageTrials = 5

// outageSeries is one backend that loses its leader in one way, again and again.
type outageSeries struct {
	*harness.Workload
	leader corev1.Pod
	// gaps are between good puts, and readGaps between hits.
	gaps, readGaps []float64
}

var outageFaults = [3]string{"", "_killed", "_cut_off"}

// outageFleet has a series for each fault. Only the last has its leaders on nodes that can be cut off.
type outageFleet struct{ deleted, killed, cut *outageSeries }

// TestOutage measures the longest gap between good puts after a leader with a standby is lost. The
// baseline is electionBackend: Kubernetes with the operator stopped.
func TestOutage(t *testing.T) {
	env := harness.Connect(t)
	kubernetes := newOutageFleet(t, env, v1alpha1.ElectionKubernetes)
	var withKubernetes, withSupervisor, baseline [3]float64

	measured := t.Run("operator up", func(t *testing.T) {
		supervisor := newOutageFleet(t, env, v1alpha1.ElectionSupervisor)
		for range outageTrials {
			// These two wait on no timer, so other failovers would take the processor from them.
			outageTrial(t, func() { env.DeletePod(t, supervisor.deleted.leader) }, supervisor.deleted)
			outageTrial(t, func() { env.KillContainer(t, supervisor.killed.leader) }, supervisor.killed)
			supervisor.killed.replaceKilledPod(t, env)
			kubernetes.trialOfEachFault(t, env, supervisor.cut)
		}
		withKubernetes, withSupervisor = kubernetes.takeMedians(t, "kubernetes"), supervisor.takeMedians(t, "supervisor")
	}) && t.Run("operator stopped", func(t *testing.T) {
		env.StopOperator(t)
		for range outageTrials {
			kubernetes.trialOfEachFault(t, env)
		}
		baseline = kubernetes.takeMedians(t, "baseline")
	})
	if !measured {
		return
	}

	for i, fault := range outageFaults {
		figures.Record(t, "outage_seconds_baseline"+fault, baseline[i])
		figures.Record(t, "outage_seconds_kubernetes"+fault, withKubernetes[i])
		figures.Record(t, "outage_seconds_supervisor"+fault, withSupervisor[i])
		figures.Record(t, "outage_ratio_kubernetes"+fault, withKubernetes[i]/baseline[i])
		figures.Record(t, "outage_ratio_supervisor"+fault, withSupervisor[i]/baseline[i])
	}
}

func newOutageFleet(t *testing.T, env *harness.Env, mode v1alpha1.ElectionBackend) outageFleet {
	t.Helper()
	deleted := env.NewBackend(t, "deleted", harness.Election(mode, 2), harness.LeaderOn(env.StableNode))
	killed := env.NewBackend(t, "killed", harness.Election(mode, 2), harness.LeaderOn(env.StableNode))
	cut := env.NewBackend(t, "cut", harness.Election(mode, 3))
	return outageFleet{startSeries(t, deleted), startSeries(t, killed), startSeries(t, cut)}
}

func startSeries(t *testing.T, backend *harness.Backend) *outageSeries {
	series := &outageSeries{Workload: backend.StartWorkload(t)}
	series.Writer.Read(t)
	return series
}

// trialOfEachFault applies all three faults at once. The other series share the lost node.
func (f outageFleet) trialOfEachFault(t *testing.T, env *harness.Env, alsoCut ...*outageSeries) {
	t.Helper()
	node := f.cut.WaitServing(t).Spec.NodeName
	cut := append(alsoCut, f.cut)
	for _, series := range cut {
		series.PrepareNodeLoss(t, node)
	}
	var heal func()
	outageTrial(t, func() {
		heal = env.CutNode(t, node)
		env.KillContainer(t, f.killed.leader)
		env.DeletePod(t, f.deleted.leader)
	}, append(cut, f.deleted, f.killed)...)
	heal()
	f.killed.replaceKilledPod(t, env)
}

func outageTrial(t *testing.T, fault func(), all ...*outageSeries) {
	t.Helper()
	for _, series := range all {
		series.leader = series.WaitSettled(t)
	}
	for _, series := range all {
		series.Writer.Reset(t)
	}
	fault()
	for _, series := range all {
		series.WaitServing(t, series.leader)
		series.gaps = append(series.gaps, series.Writer.WaitWriting(t).LongestGap.Seconds())
		series.readGaps = append(series.readGaps, series.Writer.WaitWriting(t).LongestReadGap.Seconds())
	}
}

// replaceKilledPod keeps the kubelet's growing back-off out of later trials.
func (s *outageSeries) replaceKilledPod(t *testing.T, env *harness.Env) {
	t.Helper()
	env.DeletePod(t, s.leader)
	harness.Eventually(t, s.leader.Name+" to stop", func() error {
		if env.Health(s.leader).Reachable {
			return errors.New("it still answers")
		}
		return nil
	})
	s.WaitSettled(t)
}

// takeMedians records the gaps in reads, returns those in writes, and starts anew.
func (f outageFleet) takeMedians(t *testing.T, column string) (medians [3]float64) {
	t.Helper()
	for i, series := range []*outageSeries{f.deleted, f.killed, f.cut} {
		figures.Record(t, "read_outage_seconds_"+column+outageFaults[i], median(series.readGaps))
		medians[i] = series.takeMedian(t)
	}
	return medians
}

func (s *outageSeries) takeMedian(t *testing.T) float64 {
	t.Helper()
	t.Logf("%s: gaps of %.1f s", s.Name, s.gaps)
	defer func() { s.gaps, s.readGaps = nil, nil }()
	return median(s.gaps)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
