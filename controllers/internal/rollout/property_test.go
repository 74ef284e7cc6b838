package rollout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	none       = v1alpha1.ElectionNone
	kubernetes = v1alpha1.ElectionKubernetes
	supervisor = v1alpha1.ElectionSupervisor

	seeds = 200
)

type spec struct {
	template template
	replicas int32
}

// pass is one reconcile of the modelled operator. Like the handler, it decides from its caches, and if
// that calls for a write it reads each kind again, one step at a time, and decides anew.
type pass struct {
	spec  spec
	reads []cluster
}

type world struct {
	cluster
	t       *testing.T
	random  *rand.Rand
	spec    spec
	history []cluster
	pass    *pass
	steps   map[Step]bool
}

func forEachSeed(t *testing.T, run func(*world)) map[Step]bool {
	steps := map[Step]bool{}
	for seed := range uint64(seeds) {
		if !t.Run("seed "+strconv.FormatUint(seed, 10), func(t *testing.T) {
			run(&world{t: t, random: rand.New(rand.NewPCG(seed, 0)), steps: steps})
		}) {
			t.FailNow()
		}
	}
	return steps
}

func (w *world) decide(wanted spec, deployments, sets, pods cluster) (Plan, deploymentSpec) {
	var state State
	live := deployments.deployment
	if live.uid != 0 {
		state.Deployment = &Deployment{
			Mode: live.template.mode, Replicas: live.replicas, Recreate: live.recreate,
			Outdated: live.template != wanted.template, Observed: live.observed == live.generation,
		}
	}
	current := map[int]bool{}
	for _, set := range sets.sets {
		current[set.id] = set.owner == live.uid && set.template == live.template
		state.ReplicaSets = append(state.ReplicaSets, ReplicaSet{
			Name: strconv.Itoa(set.id), Mode: set.template.mode, Current: current[set.id],
			Replicas: set.replicas, Pods: set.pods, Observed: set.observed == set.generation,
		})
	}
	for _, p := range pods.pods {
		state.Pods = append(state.Pods, Pod{
			Name: strconv.Itoa(p.id), Mode: p.template.mode, Current: current[p.owner], Terminating: p.terminating,
			Running: p.running, Ready: p.ready,
			Holder: p.id == pods.holder, Standby: p.running && pods.holder != 0 && p.id != pods.holder,
		})
	}
	plan := Decide(Want{Mode: wanted.template.mode, Replicas: wanted.replicas}, state)
	w.steps[plan.Step] = true
	return plan, deploymentSpec{wanted.template, plan.Replicas, plan.Recreate, plan.MaxUnavailable}
}

// cached returns the cluster as it was a while ago, maybe before the operator's own last write.
func (w *world) cached() cluster {
	if lag := w.random.IntN(60); lag < len(w.history) && lag%2 == 1 {
		return w.history[len(w.history)-1-lag]
	}
	return w.clone()
}

func (w *world) operate() {
	if w.pass == nil {
		deployments := w.cached()
		plan, next := w.decide(w.spec, deployments, w.cached(), w.cached())
		if !plan.Postponed && next != deployments.deployment.deploymentSpec || plan.Rights != Keep && (plan.Rights == Grant) != w.rights {
			w.pass = &pass{spec: w.spec}
		}
		return
	}
	if len(w.pass.reads) < 3 {
		w.pass.reads = append(w.pass.reads, w.clone())
		return
	}
	reads := w.pass.reads
	plan, next := w.decide(w.pass.spec, reads[0], reads[1], reads[2])
	if plan.Rights == Grant && !w.rights {
		w.rights = true
		return
	}
	if reads[0].deployment == w.deployment && !plan.Postponed {
		w.apply(next)
	}
	w.rights = w.rights && plan.Rights != Withdraw
	w.pass = nil
}

// step lets one actor move, and checks what must hold at every moment.
func (w *world) step() {
	switch n := w.random.IntN(16); {
	case n < 6:
		w.operate()
	case n < 7:
		w.refreshControllerCache()
	case n < 9:
		w.syncDeployment()
	case n < 10:
		w.collectGarbage()
	case n < 13 && len(w.sets) > 0:
		w.syncReplicaSet(w.random.IntN(len(w.sets)))
	case len(w.pods) > 0:
		w.advancePod(w.random.IntN(len(w.pods)))
	}
	w.history = append(w.history[max(0, len(w.history)-60):], w.clone())
	for _, p := range w.pods {
		w.require(elects(p.template.mode) || len(w.pods) == 1, "an unelected master is beside another")
		w.require(p.template.mode == w.pods[0].template.mode, "Pods of two modes coexist")
		w.require(!elects(p.template.mode) || w.rights, "an elected Pod has no rights")
	}
}

func (w *world) require(holds bool, fault string) {
	if !holds {
		w.t.Fatalf("%s\nspec %+v\n%s", fault, w.spec, &w.cluster)
	}
}

func (w *world) settle() {
	for range 20000 {
		if w.settled() {
			return
		}
		w.step()
	}
	w.require(false, "the rollout never ends")
}

func (w *world) settled() bool {
	want := deploymentSpec{w.spec.template, w.spec.replicas, false, w.spec.replicas - 1}
	if !elects(w.spec.template.mode) {
		want = deploymentSpec{w.spec.template, 1, true, 0}
	}
	if w.deployment.deploymentSpec != want || len(w.pods) != int(want.replicas) || w.rights != elects(want.template.mode) {
		return false
	}
	plan, _ := w.decide(w.spec, w.cluster, w.cluster, w.cluster)
	return plan.Step == Settled && w.pass == nil &&
		!slices.ContainsFunc(w.pods, func(p pod) bool { return p.template != want.template || p.terminating || !p.running }) &&
		slices.ContainsFunc(w.pods, func(p pod) bool { return p.ready }) &&
		slices.ContainsFunc(w.sets, func(set replicaSet) bool { return set.template == want.template && set.available == 1 })
}

func (w *world) replicas() int32 { return 1 + w.random.Int32N(5) }

func (w *world) mode(modes ...v1alpha1.ElectionBackend) v1alpha1.ElectionBackend {
	return modes[w.random.IntN(len(modes))]
}

func (w *world) disturb() {
	switch w.random.IntN(10) {
	case 0, 1, 2:
		w.spec = spec{template{w.mode(none, kubernetes, supervisor), w.random.IntN(3)}, w.replicas()}
	case 3, 4:
		w.spec.template.revision = w.random.IntN(3)
	case 5, 6:
		w.spec.replicas = w.replicas()
	case 7:
		w.pass, w.history = nil, nil // The operator restarts.
	case 8:
		w.depose()
	case 9:
		w.deleteDeployment()
	}
}

func TestAnUnelectedMasterIsNeverBesideAnotherAndEveryRolloutEnds(t *testing.T) {
	steps := forEachSeed(t, func(w *world) {
		w.spec = spec{template{w.mode(none, kubernetes, supervisor), 0}, w.replicas()}
		for range 20 {
			for range w.random.IntN(150) {
				w.step()
			}
			w.disturb()
		}
		w.spec.template.revision %= brokenRevision
		w.settle()
	})
	for _, step := range []Step{Settled, Starting, Clearing, Switching, Replacing, RollingStandbys, RetiringLeader, Scaling} {
		if !steps[step] {
			t.Errorf("no seed reached the step %s", step)
		}
	}
}

func TestScalingAndBrokenTemplatesLeaveTheLeaderServing(t *testing.T) {
	forEachSeed(t, func(w *world) {
		w.spec = spec{template{w.mode(kubernetes, supervisor), 0}, w.replicas()}
		w.settle()
		for range 12 {
			w.spec.replicas, w.spec.template.revision = w.replicas(), brokenRevision*w.random.IntN(2)
			for range w.random.IntN(150) {
				w.step()
			}
		}
		w.spec.template.revision = 0
		w.settle()
		w.require(w.elections == 1, fmt.Sprintf("the leader changed %d times", w.elections-1))
	})
}

func TestATemplateChangeChangesLeaderOnce(t *testing.T) {
	forEachSeed(t, func(w *world) {
		w.spec = spec{template{w.mode(kubernetes, supervisor), 0}, w.replicas()}
		w.settle()
		w.spec.template.revision = brokenRevision
		for range w.random.IntN(200) {
			w.step()
		}
		w.spec.replicas, w.spec.template.revision = w.replicas(), 1
		w.settle()
		w.require(w.elections == 2, fmt.Sprintf("the leader changed %d times", w.elections-1))
	})
}
