package leadership

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/rollout"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// Plan is the rollout's next step, with the state that it rests on and the Deployment that takes it.
type Plan struct {
	rollout.Plan

	State   rollout.State
	Desired *appsv1.Deployment
	// Record is that of Desired's template.
	Record *leaderrender.Record
	// Hold is active if the step would replace Pods, and may not yet.
	Hold base.Hold
}

// Plan works out the next step, and writes nothing.
func (s *Observer) Plan(o Observation) Plan {
	p := Plan{State: o.state(), Record: s.wanted(o)}
	p.Desired = leaderrender.Deployment(s.Config, o.Backend, p.Record)
	if o.Deployment != nil {
		p.State.Deployment.Outdated = leaderrender.StampOf(o.Deployment) != p.Record.Stamp || s.editedByHand(p)
	}
	p.Plan = rollout.Decide(rollout.Want{Mode: p.Record.Inputs.Leader.Election(), Replicas: o.Backend.Leader().ReplicaCount()}, p.State)
	p.Desired.Spec.Replicas = new(p.Replicas)
	p.Desired.Spec.Strategy = leaderrender.RollingUpdate(p.MaxUnavailable)
	if p.Recreate {
		p.Desired.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	}
	p.Hold = o.holdOf(p, s.Clock.Now())
	return p
}

// editedByHand spots drift in an unelected leader's template, whose repair replaces the Pod as any change does.
func (s *Observer) editedByHand(p Plan) bool {
	live := p.State.Deployment
	return !live.Mode.Mode().Elected && live.Replicas == 1 && live.Recreate && s.Children.Deployments.Differs(p.Desired) && !s.Children.Deployments.Covers(p.Desired)
}

// wanted returns the record that the Deployment is to have. One that was deleted under a hold comes back as it was.
func (s *Observer) wanted(o Observation) *leaderrender.Record {
	last := o.Running.Current
	if o.Deployment == nil && last != nil && o.Recorded().Since != nil && base.UpdatesHold(o.Backend, s.Clock.Now()).Active() {
		return last
	}
	// A supervisor that has never started is not kept, since the operator's flags may have been corrected.
	stuck := o.Find(func(pod *corev1.Pod) bool { return cannotPullSupervisor(pod) && o.Current(pod) }) != nil
	if stuck && o.Find(func(pod *corev1.Pod) bool { return o.Current(pod) && Running(pod) }) == nil {
		o.Running.Current = nil
	}
	if trial := s.trial(o); trial != nil {
		return trial
	}
	return o.Running.Wanted(s.Config, o.Backend)
}

func cannotPullSupervisor(pod *corev1.Pod) bool {
	problem, _ := diagnose.Pod(pod, nil)
	return problem.Reason == diagnose.ReasonImagePullFailed && slices.ContainsFunc(pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.Name == leaderrender.SupervisorInitContainer && c.State.Waiting != nil
	})
}

// state describes an observation to the rollout decision.
func (o Observation) state() rollout.State {
	var state rollout.State
	if d := o.Deployment; d != nil {
		state.Deployment = &rollout.Deployment{
			Mode: leaderrender.ElectionOf(d.Spec.Template.Labels), Replicas: ptr.Deref(d.Spec.Replicas, 1),
			Recreate: d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType, Observed: d.Status.ObservedGeneration >= d.Generation,
		}
	}
	current := o.CurrentSet()
	for _, set := range o.Sets {
		state.ReplicaSets = append(state.ReplicaSets, rollout.ReplicaSet{
			Name: set.Name, Mode: leaderrender.ElectionOf(set.Spec.Template.Labels), Current: set == current,
			Replicas: ptr.Deref(set.Spec.Replicas, 1), Pods: set.Status.Replicas, Observed: set.Status.ObservedGeneration >= set.Generation,
		})
	}
	for _, pod := range o.Pods {
		state.Pods = append(state.Pods, rollout.Pod{
			Name: pod.Name, Mode: leaderrender.ElectionOf(pod.Labels), Current: current != nil && metav1.IsControlledBy(pod, current),
			Terminating: Terminating(pod), Running: Running(pod), Ready: objects.PodReady(pod), Holder: o.Holds(pod), Standby: o.IsHealthyStandby(pod),
		})
	}
	return state
}

// findCurrentSet returns the ReplicaSet that has the Deployment's template, or nil. Like the Deployment
// controller it compares the templates themselves, so a `kubectl rollout restart` counts as a change.
func (o Observation) findCurrentSet() *appsv1.ReplicaSet {
	for _, set := range o.Sets {
		if o.Deployment == nil || !metav1.IsControlledBy(set, o.Deployment) {
			continue
		}
		template := set.Spec.Template
		template.Labels = maps.Clone(template.Labels)
		delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		if equality.Semantic.DeepEqual(&template, &o.Deployment.Spec.Template) {
			return set
		}
	}
	return nil
}

// HasTemplate reports whether a Pod has the Deployment's template.
func (o Observation) HasTemplate(pod *corev1.Pod) bool {
	set := o.CurrentSet()
	return set != nil && metav1.IsControlledBy(pod, set)
}

// Current is HasTemplate for a Pod that is not on its way out.
func (o Observation) Current(pod *corev1.Pod) bool { return o.HasTemplate(pod) && !Terminating(pod) }
