package leader

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/rollout"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// plan is the rollout's next step, with the state that it rests on and the Deployment that takes it.
type plan struct {
	rollout.Plan

	state   rollout.State
	desired *appsv1.Deployment
	// hold is active if the step would replace Pods, and may not yet.
	hold base.Hold
}

func (s *Observer) plan(o observation) plan {
	p := plan{state: o.state(), desired: leaderrender.Deployment(s.renderConfig(o), o.backend)}
	if o.deployment != nil {
		p.state.Deployment.Outdated = !leaderrender.SameTemplate(o.deployment, p.desired) || s.editedByHand(p)
	}
	leader := o.backend.Leader()
	p.Plan = rollout.Decide(rollout.Want{Mode: leader.Election(), Replicas: leader.ReplicaCount()}, p.state)
	p.desired.Spec.Replicas = new(p.Replicas)
	p.desired.Spec.Strategy = leaderrender.RollingUpdate(p.MaxUnavailable)
	if p.Recreate {
		p.desired.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	}
	p.hold = o.holdOf(p, s.Clock.Now())
	return p
}

// editedByHand spots drift in an unelected leader's template, whose repair replaces the Pod as any change does.
func (s *Observer) editedByHand(p plan) bool {
	live := p.state.Deployment
	return !rollout.Elected(live.Mode) && live.Replicas == 1 && live.Recreate && s.Children.Deployments.Differs(p.desired)
}

// renderConfig keeps the serving leader's supervisor and template revision, so that undoing an edit restarts nothing.
// Failing that it keeps the Deployment's, unless its supervisor has never started: then the operator's flags may have been corrected.
func (s *Observer) renderConfig(o observation) base.Config {
	if o.deployment == nil {
		return s.Config
	}
	if serving := o.servingSet(); serving != nil && serving != o.currentSet() {
		if kept, unchanged := leaderrender.KeepLeader(s.Config, o.backend, serving); unchanged {
			return kept
		}
	}
	stuck := o.find(func(pod *corev1.Pod) bool { return cannotPullSupervisor(pod) && o.current(pod) }) != nil
	if stuck && o.find(func(pod *corev1.Pod) bool { return o.current(pod) && running(pod) }) == nil {
		return s.Config
	}
	return leaderrender.KeepSupervisor(s.Config, o.backend, o.deployment)
}

func cannotPullSupervisor(pod *corev1.Pod) bool {
	problem, _ := diagnose.Pod(pod, nil)
	return problem.Reason == diagnose.ReasonImagePullFailed && slices.ContainsFunc(pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.Name == leaderrender.SupervisorInitContainer && c.State.Waiting != nil
	})
}

// state describes an observation to the rollout decision.
func (o observation) state() rollout.State {
	var state rollout.State
	if d := o.deployment; d != nil {
		state.Deployment = &rollout.Deployment{
			Mode: election.Mode(d.Spec.Template.Labels), Replicas: ptr.Deref(d.Spec.Replicas, 1),
			Recreate: d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType, Observed: d.Status.ObservedGeneration >= d.Generation,
		}
	}
	current := o.currentSet()
	for _, set := range o.sets {
		state.ReplicaSets = append(state.ReplicaSets, rollout.ReplicaSet{
			Name: set.Name, Mode: election.Mode(set.Spec.Template.Labels), Current: set == current,
			Replicas: ptr.Deref(set.Spec.Replicas, 1), Pods: set.Status.Replicas, Observed: set.Status.ObservedGeneration >= set.Generation,
		})
	}
	for _, pod := range o.pods {
		state.Pods = append(state.Pods, rollout.Pod{
			Name: pod.Name, Mode: election.Mode(pod.Labels), Current: current != nil && metav1.IsControlledBy(pod, current),
			Terminating: terminating(pod), Running: running(pod), Ready: diagnose.Ready(pod), Holder: o.holds(pod), Standby: o.isHealthyStandby(pod),
		})
	}
	return state
}

// findCurrentSet returns the ReplicaSet that has the Deployment's template, or nil. Like the Deployment
// controller it compares the templates themselves, so a `kubectl rollout restart` counts as a change.
func (o observation) findCurrentSet() *appsv1.ReplicaSet {
	for _, set := range o.sets {
		if o.deployment == nil || !metav1.IsControlledBy(set, o.deployment) {
			continue
		}
		template := set.Spec.Template
		template.Labels = maps.Clone(template.Labels)
		delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		if equality.Semantic.DeepEqual(&template, &o.deployment.Spec.Template) {
			return set
		}
	}
	return nil
}

// hasTemplate reports whether a Pod has the Deployment's template.
func (o observation) hasTemplate(pod *corev1.Pod) bool {
	set := o.currentSet()
	return set != nil && metav1.IsControlledBy(pod, set)
}

// current is hasTemplate for a Pod that is not on its way out.
func (o observation) current(pod *corev1.Pod) bool { return o.hasTemplate(pod) && !terminating(pod) }
