package leader

import (
	"context"
	"errors"
	"fmt"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/rollout"
	"github.com/kvcache-operator/kvcache-operator/controllers/queue"
	"github.com/kvcache-operator/kvcache-operator/render"
)

// policyPatience is how long a new backend waits for the ledger to make its policy before status names the wait.
const policyPatience = 3 * time.Second

// workloadHandler keeps the leader's children as the backend's spec asks, one safe step at a time.
type workloadHandler struct {
	*shared

	queue *queue.Queue[string]
}

func newWorkloadHandler(s *shared, queues *queue.Factory) *workloadHandler {
	h := &workloadHandler{shared: s}
	h.queue = queue.New(queues, "leader", h.reconcile)
	return h
}

func (h *workloadHandler) enqueue(backend string) { h.queue.Add(backend) }

func (h *workloadHandler) forget(backend string) { h.workloadFaults.Forget(backend) }

func (h *workloadHandler) reconcile(ctx context.Context, name string) error {
	backend, found := h.managedBackend(name)
	if !found {
		return nil
	}
	err := h.Children.Adopt(ctx, backend, render.ComponentLeader)
	if err == nil {
		err = errors.Join(h.ensureWorkload(ctx, h.cached(backend)), h.resumeRecreate(ctx, h.cached(backend)))
	}
	h.workloadFaults.Record(backend, err)
	return err
}

// ensureWorkload takes the rollout's next step. The caches say only whether there is one to take.
func (h *workloadHandler) ensureWorkload(ctx context.Context, v view) error {
	if err := h.Children.Ensure(ctx, render.LeaderService(h.Config, v.backend)); err != nil {
		return err
	}
	// The admin port has no authentication. The network handler's fault says why the policy is missing.
	if h.Caches.LacksNetworkPolicy(v.backend, v.name()) {
		return nil
	}
	if h.lacksPolicy(v) {
		return h.awaitPolicy(ctx, v)
	}
	p := h.plan(v)
	switch {
	case v.isNew():
	case p.hold.Active() && v.wantsNoOtherCount():
		p.Postponed = true
	case h.callsForWrite(v, p):
		err := h.Children.ConfirmSpec(ctx, v.backend)
		if err == nil {
			v, err = h.live(ctx, v)
		}
		if err != nil {
			return err
		}
		p = h.plan(v)
	default:
		// The caches move on meanwhile, and that must not lead to a write which no live read has confirmed.
		p.Postponed = true
	}
	if !p.hold.Ends.IsZero() {
		h.queue.AddAfter(v.backend.Name, p.hold.Ends.Sub(h.Clock.Now()))
	}
	if p.Rights == rollout.Grant {
		if err := h.grantRights(ctx, v); err != nil {
			return err
		}
	}
	if err := h.applyDeployment(ctx, v, p); err != nil {
		return err
	}
	if p.Rights == rollout.Withdraw && !p.Postponed {
		return h.Children.Remove(ctx, v.backend, h.electionChildren(v)...)
	}
	return nil
}

func (h *workloadHandler) callsForWrite(v view, p plan) bool {
	changesDeployment := !p.Postponed && h.Children.Deployments.Differs(p.desired)
	createsLease := p.Rights == rollout.Grant && v.mayCreateLease()
	removesRBAC := p.Rights == rollout.Withdraw && h.Children.OwnsAny(v.backend, h.electionChildren(v)...)
	return changesDeployment || createsLease || removesRBAC
}

// wouldRestartForAScale reports whether a write that is to change only the count would change the template,
// through a mutating webhook that was installed after the leader started.
func (h *workloadHandler) wouldRestartForAScale(ctx context.Context, v view, p plan) (bool, error) {
	if p.Step != rollout.Settled && p.Step != rollout.Scaling || !h.Children.Deployments.Differs(p.desired) {
		return false, nil
	}
	unscaled := p.desired.DeepCopy()
	unscaled.Spec.Replicas, unscaled.Spec.Strategy = v.deployment.Spec.Replicas, v.deployment.Spec.Strategy
	if !h.Children.Deployments.Covers(unscaled) {
		return false, nil
	}
	trial, err := h.Children.Deployments.DryRun(ctx, p.desired)
	return err == nil && !equality.Semantic.DeepEqual(trial.Spec.Template, v.deployment.Spec.Template), err
}

// scale uses the subresource, which such a webhook does not see.
func (h *workloadHandler) scale(ctx context.Context, v view, replicas int32) error {
	if replicas == ptr.Deref(v.deployment.Spec.Replicas, 1) {
		return nil
	}
	scale := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Name: v.name(), Namespace: v.deployment.Namespace, ResourceVersion: v.deployment.ResourceVersion},
		Spec:       autoscalingv1.ScaleSpec{Replicas: replicas},
	}
	if _, err := h.Kube.AppsV1().Deployments(scale.Namespace).UpdateScale(ctx, scale.Name, scale, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("scaling Deployment %s: %w", scale.Name, err)
	}
	h.Log.Info("scaled the leader's Deployment", "backend", v.backend.Name, "replicas", replicas)
	_, _, err := h.Children.Deployments.Live(ctx, scale.Name)
	return err
}

func (h *workloadHandler) applyDeployment(ctx context.Context, v view, p plan) error {
	if p.Postponed {
		return nil
	}
	if p.hold.Active() {
		return h.scaleWhileHeld(ctx, v, p)
	}
	if restarts, err := h.wouldRestartForAScale(ctx, v, p); err != nil {
		return err
	} else if restarts {
		return h.scale(ctx, v, p.Replicas)
	}
	if v.deployment != nil {
		p.desired.ResourceVersion = v.deployment.ResourceVersion
	}
	applied, err := h.Children.Deployments.Ensure(ctx, p.desired)
	if err == nil && v.deployment != nil && applied.Generation != v.deployment.Generation {
		h.Log.Info("changed the leader's Deployment", "backend", v.backend.Name, "step", p.Step, "replicas", p.Replicas)
	}
	return err
}

// lacksPolicy holds the Deployment back, since a master without its policy file crashes only once it has won.
func (s *shared) lacksPolicy(v view) bool {
	return v.backend.MultiTenancyEnabled() && !s.Children.ConfigMaps.Owned(v.backend, render.PolicyName(v.backend.Name))
}

func (s *shared) justCreated(v view) bool {
	return v.isNew() && s.Clock.Since(v.backend.CreationTimestamp.Time) < policyPatience
}

// awaitPolicy looks for a foreign ConfigMap, which would keep the wait from ever ending.
func (h *workloadHandler) awaitPolicy(ctx context.Context, v view) error {
	h.queue.AddAfter(v.backend.Name, policyPatience)
	if h.justCreated(v) {
		return nil
	}
	policy, found, err := h.Children.ConfigMaps.Live(ctx, render.PolicyName(v.backend.Name))
	if found && !metav1.IsControlledBy(policy, v.backend) {
		return &children.ForeignError{Kind: "ConfigMap", Namespace: policy.Namespace, Name: policy.Name}
	}
	return err
}

func (h *workloadHandler) grantRights(ctx context.Context, v view) error {
	if err := h.ensureLease(ctx, v); err != nil {
		return err
	}
	return h.Children.Ensure(ctx, render.LeaderRBAC(h.Config, v.backend)...)
}

// electionChildren returns the children that only an elected leader has.
func (h *workloadHandler) electionChildren(v view) []render.Object {
	return append([]render.Object{render.LeaderLease(h.Config, v.backend)}, render.LeaderRBAC(h.Config, v.backend)...)
}
