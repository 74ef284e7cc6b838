// Package leader keeps the Deployment of a backend's masters, with their Service, Lease and RBAC.
package leader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"go.uber.org/fx"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/rollout"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/workloads"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// Module runs the handler.
var Module = fx.Module("leader", fx.Invoke(register))

type dependencies struct {
	fx.In
	leadership.Observer

	Keeper *workloads.Keeper
	Status *status.Writer
	Log    *slog.Logger
}

// handler keeps the leader's children as the backend's spec asks, one safe step at a time.
type handler struct {
	dependencies
	queue *queue.Queue[string]
}

func register(deps dependencies, queues *queue.Factory) {
	h := &handler{dependencies: deps}
	h.queue = queue.New(queues, "leader", h.reconcile)
	h.Watch(leadership.Listener{Enqueue: h.queue.Add})
	for _, watch := range []func(func(string)){
		h.Caches.Services.WatchBackend, h.Caches.ServiceAccounts.WatchBackend, h.Caches.Roles.WatchBackend,
		h.Caches.RoleBindings.WatchBackend, h.Caches.NetworkPolicies.WatchBackend, h.Caches.ConfigMaps.WatchBackend,
	} {
		watch(h.queue.Add)
	}
}

func (h *handler) reconcile(ctx context.Context, name string) error {
	backend, found := h.Caches.ManagedBackend(name)
	if !found {
		return nil
	}
	err := h.Children.Adopt(ctx, backend, base.ComponentLeader)
	if err == nil {
		err = errors.Join(h.ensureWorkload(ctx, h.Cached(backend)), h.resumeRecreate(ctx, h.Cached(backend)))
	}
	return h.Status.Outcome(ctx, backend, base.ComponentLeader, err)
}

// ensureWorkload takes the rollout's next step. The caches say only whether there is one to take.
func (h *handler) ensureWorkload(ctx context.Context, o leadership.Observation) error {
	if err := h.Children.Ensure(ctx, leaderrender.Service(h.Config, o.Backend)); err != nil {
		return err
	}
	// The admin port has no authentication. The network handler's fault says why the policy is missing.
	if h.Caches.LacksNetworkPolicy(o.Backend, o.Name()) {
		return nil
	}
	if h.LacksPolicy(o) {
		return h.awaitPolicy(ctx, o)
	}
	o, err := h.recoverRecord(ctx, o)
	if err != nil {
		return err
	}
	p := h.Plan(o)
	switch {
	case o.IsNew():
	case p.Hold.Active() && wantsNoOtherCount(o):
		p.Postponed = true
	case h.callsForWrite(o, p):
		err := h.Children.ConfirmSpec(ctx, o.Backend)
		if err == nil {
			o, err = h.Live(ctx, o)
		}
		if err != nil {
			return err
		}
		p = h.Plan(o)
	default:
		// The caches move on meanwhile, and that must not lead to a write which no live read has confirmed.
		p.Postponed = true
	}
	if !p.Hold.Ends.IsZero() {
		h.queue.AddAfter(o.Backend.Name, p.Hold.Ends.Sub(h.Clock.Now()))
	}
	if p.Hold.Active() && o.Snapshot.Leader == nil {
		// No event says that the leader has been down for long enough to count as broken.
		h.queue.AddAfter(o.Backend.Name, leadership.NotServingTimeout/4)
	}
	if err := h.keepRecords(ctx, o, p); err != nil {
		return err
	}
	if p.Rights == rollout.Grant {
		if err := h.grantRBAC(ctx, o); err != nil {
			return err
		}
	}
	if err := h.applyDeployment(ctx, o, p); err != nil {
		return err
	}
	if p.Rights == rollout.Withdraw && !p.Postponed {
		return h.Children.Remove(ctx, o.Backend, h.electionChildren(o)...)
	}
	return nil
}

func (h *handler) callsForWrite(o leadership.Observation, p leadership.Plan) bool {
	changesDeployment := !p.Postponed && h.Children.Deployments.Differs(p.Desired)
	createsLease := p.Rights == rollout.Grant && mayCreateLease(o)
	removesRBAC := p.Rights == rollout.Withdraw && h.Children.OwnsAny(o.Backend, h.electionChildren(o)...)
	return changesDeployment || createsLease || removesRBAC
}

// wouldRestartForAScale reports whether a write that is to change only the count would change the template,
// through a mutating webhook that was installed after the leader started.
func (h *handler) wouldRestartForAScale(ctx context.Context, o leadership.Observation, p leadership.Plan) (bool, error) {
	keepsTemplate := p.Step == rollout.Settled || p.Step == rollout.Scaling
	if !keepsTemplate || !h.Children.Deployments.Differs(p.Desired) {
		return false, nil
	}
	unscaled := p.Desired.DeepCopy()
	unscaled.Spec.Replicas, unscaled.Spec.Strategy = o.Deployment.Spec.Replicas, o.Deployment.Spec.Strategy
	if !h.Children.Deployments.Covers(unscaled) {
		return false, nil
	}
	trial, err := h.Children.Deployments.DryRun(ctx, p.Desired)
	return err == nil && !equality.Semantic.DeepEqual(trial.Spec.Template, o.Deployment.Spec.Template), err
}

// scale uses the subresource, which such a webhook does not see.
func (h *handler) scale(ctx context.Context, o leadership.Observation, replicas int32) error {
	if replicas == ptr.Deref(o.Deployment.Spec.Replicas, 1) {
		return nil
	}
	scale := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Name: o.Name(), Namespace: o.Deployment.Namespace, ResourceVersion: o.Deployment.ResourceVersion},
		Spec:       autoscalingv1.ScaleSpec{Replicas: replicas},
	}
	if _, err := h.Kube.AppsV1().Deployments(scale.Namespace).UpdateScale(ctx, scale.Name, scale, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("scaling Deployment %s: %w", scale.Name, err)
	}
	h.Log.Info("scaled the leader's Deployment", "backend", o.Backend.Name, "replicas", replicas)
	_, _, err := h.Children.Deployments.Live(ctx, scale.Name)
	return err
}

func (h *handler) applyDeployment(ctx context.Context, o leadership.Observation, p leadership.Plan) error {
	if p.Postponed {
		return nil
	}
	if p.Hold.Active() {
		return h.scaleWhileHeld(ctx, o, p)
	}
	if err := h.tryReplacements(ctx, o, p); err != nil {
		return err
	}
	if restarts, err := h.wouldRestartForAScale(ctx, o, p); err != nil {
		return err
	} else if restarts {
		return h.scale(ctx, o, p.Replicas)
	}
	if o.Deployment != nil {
		p.Desired.ResourceVersion = o.Deployment.ResourceVersion
	}
	applied, err := h.Children.Deployments.Ensure(ctx, p.Desired)
	if err == nil && o.Deployment != nil && applied.Generation != o.Deployment.Generation {
		h.Log.Info("changed the leader's Deployment", "backend", o.Backend.Name, "step", p.Step, "replicas", p.Replicas)
	}
	return err
}

// awaitPolicy looks for a foreign ConfigMap, which would keep the wait from ever ending.
func (h *handler) awaitPolicy(ctx context.Context, o leadership.Observation) error {
	h.queue.AddAfter(o.Backend.Name, leadership.PolicyTimeout)
	if h.JustCreated(o) {
		return nil
	}
	policy, found, err := h.Children.ConfigMaps.Live(ctx, base.PolicyName(o.Backend.Name))
	if found && !metav1.IsControlledBy(policy, o.Backend) {
		return &children.ForeignError{Kind: "ConfigMap", Namespace: policy.Namespace, Name: policy.Name}
	}
	return err
}

func (h *handler) grantRBAC(ctx context.Context, o leadership.Observation) error {
	if err := h.ensureLease(ctx, o); err != nil {
		return err
	}
	return h.Children.Ensure(ctx, leaderrender.RBAC(h.Config, o.Backend)...)
}

// electionChildren returns the children that only an elected leader has.
func (h *handler) electionChildren(o leadership.Observation) []base.Object {
	return append([]base.Object{leaderrender.Lease(h.Config, o.Backend)}, leaderrender.RBAC(h.Config, o.Backend)...)
}
